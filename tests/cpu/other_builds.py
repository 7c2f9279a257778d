"""Holds builds of the kernels that this process cannot load to the reference, on the op suite and random shapes.

    PYTHONPATH=tests python -m cpu.other_builds [sanitized] [races] [clang] [arm]

`arm` needs aarch64-linux-gnu-gcc and qemu-aarch64 (Debian: gcc-aarch64-linux-gnu and qemu-user).
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cpu.random_shapes import KINDS, random_case

from singa.engine.devices import cpu
from singa.engine.devices.cpu.library import runnable_variants
from singa.engine.devices.cpu.variants import NEON, Variant, variants
from singa.engine.home import usable_cores
from support.compare import assert_matches_reference
from support.op_cases import CASES

KERNELS = Path(cpu.__file__).with_name("kernels")
RANDOM_CASES = 10 * len(KINDS)
SANITIZERS = (
    "-O1",
    "-g1",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    "-fno-sanitize-address-use-after-scope",
    "-DSANITIZED",
)


class Build(NamedTuple):
    variant: Variant
    compiler: str
    flags: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()


def builds_for(purpose):
    native = [variant for variant in variants() if variant.name in runnable_variants()]
    # The tile sizes of AVX-512, in whatever instructions this machine has.
    if native[-1].lanes < 16:
        native.append(native[-1]._replace(name="16-lanes", lanes=16, tile_vectors=4))
    return {
        "sanitized": [Build(variant, "gcc", SANITIZERS) for variant in native],
        "races": [Build(native[0], "clang", ("-O1", "-g1", "-fsanitize=thread", "-DSANITIZED"))],
        "clang": [Build(variant, "clang") for variant in native],
        "arm": [Build(NEON, "aarch64-linux-gnu-gcc", (), ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"))],
    }[purpose]


class RemoteLibrary:
    """Stands in for a `Library`, and sends each call to runner.c."""

    def __init__(self, variant, process):
        self.variant, self.panel_width, self._process = variant.name, variant.lanes * variant.tile_vectors, process

    def scratch_bytes(self, call, threads):
        return 0

    def bind(self, calls, memory, scratch, threads):
        def launch():
            for call in calls:
                self._run(call, memory, threads)

        return launch

    def _run(self, call, memory, threads):
        # Values that the plan put in one place stay in one place.
        tensors = {array.ctypes.data: array.view(np.uint8) for array in memory.values()}
        words = call.words(lambda value: 0, base=0)
        bases = call.words(lambda value: 2 + list(tensors).index(memory[value].ctypes.data), base=1) - words
        name, counts = f"singa_{call.kernel}\0".encode(), np.array([threads, len(tensors)], np.int64)
        for part in map(bytes, (name, counts, *tensors.values(), words, bases)):
            self._process.stdin.write(len(part).to_bytes(8, sys.byteorder) + part)
        self._process.stdin.flush()
        for tensor in tensors.values():
            assert self._process.stdout.readinto(tensor) == tensor.size, f"{call.kernel} stopped the runner"


def check(build):
    started = time.monotonic()
    cases = CASES | {f"random case {seed}": random_case(seed) for seed in range(RANDOM_CASES)}
    with tempfile.TemporaryDirectory() as folder:
        runner, sources = Path(folder, "runner"), [*KERNELS.glob("*.c"), Path(__file__).with_name("runner.c")]
        flags = [*build.variant.flags, *build.flags, "-Wall", "-Werror", "-Wno-psabi", f"-I{KERNELS}", "-rdynamic"]
        subprocess.run([build.compiler, *flags, *sources, "-lm", "-ldl", "-o", runner], check=True)
        environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}
        with subprocess.Popen(
            [*build.emulator, runner], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        ) as process:
            library = RemoteLibrary(build.variant, process)
            for number, (name, case) in enumerate(cases.items()):
                try:
                    assert_matches_reference(case, cpu.CpuDevice(library, threads=(1, 2, 3, 7)[number % 4]))
                except AssertionError as error:
                    raise AssertionError(f"{build.variant.name}, {name}: {error}") from None
    return f"{build.variant.name}: {len(cases)} cases agree ({time.monotonic() - started:.0f} s)"


if __name__ == "__main__":
    with ProcessPoolExecutor(usable_cores()) as pool:
        for line in pool.map(check, [build for purpose in sys.argv[1:] for build in builds_for(purpose)][::-1]):
            print(line, flush=True)

"""Runs every check and benchmark that needs an NVIDIA GPU, and says which targets are met.

    python benchmarks/gpu_checks.py [tests] [sanitizer] [start] [pytorch] [cifar10] [ops]

Without names it runs them all. It needs the cuda and test extras, PyTorch for CUDA, and compute-sanitizer from the
CUDA toolkit. The speed targets are for one Hopper GPU in bfloat16.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PYTHON = [sys.executable, "-P"]
SINGA = [*PYTHON, "-m", "singa_cli"]
PYTEST = [*PYTHON, "-m", "pytest", "-q"]
ON_CUDA = ["--device", "cuda", "--precision", "bfloat16"]
PEER_SETTINGS = ["cuda", "compile-graph", "bfloat16"]
PAIRS = 3
"""Of runs, ours and then PyTorch's. The median ratio counts."""

SPEED_TARGETS = {("cnn", 64): 1.3, ("resnet18-cifar", 128): 1.3, ("resnet50", 32): 1.25, ("resnet50", 256): 1.15}
"""Our samples/s over those of PyTorch, compiled and in a CUDA graph."""
MOST_FIRST_STEP_SECONDS = 8
LEAST_ACCURACY = 0.945
LEAST_SHARE_OF_BENCHMARK = 0.9

Findings = Iterator[tuple[bool, str]]
"""Whether a target was met, and what was found."""


def succeeds(command: list[str], **environment: str) -> bool:
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode == 0


def result_of(command: list[str], **environment: str) -> Any:
    finished = subprocess.run(command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    return json.loads(finished.stdout)


def benchmark(model: str, batch: int, **environment: str) -> Any:
    return result_of([*SINGA, "benchmark", model, "--batch-size", str(batch), *ON_CUDA, "--json"], **environment)


def tests() -> Findings:
    # Without a CUDA build of PyTorch the comparison of gradients would skip, and so seem to pass.
    yield succeeds([*PYTHON, "-c", "import torch; assert torch.cuda.is_available()"]), "PyTorch finds the GPU"
    passed = succeeds([*PYTEST, "-rsP", "tests/ops", "tests/gpu"], SINGA_TEST_DEVICES="cuda", SINGA_TEST_EXHAUSTIVE="1")
    yield passed, "ops, whole steps, ResNet gradients and deterministic reruns"


def sanitizer() -> Findings:
    folders = os.pathsep.join([os.environ.get("PATH", ""), f"{os.environ.get('CUDA_PATH', '/usr/local/cuda')}/bin"])
    program = shutil.which("compute-sanitizer", path=folders)
    if program is None:
        yield False, "compute-sanitizer was not found. Install the CUDA toolkit, or set CUDA_PATH"
        return
    suite = [*PYTEST, "tests/ops", "tests/gpu/test_kernels.py", "tests/gpu/test_steps.py", "-k", "cuda"]
    for tool in ("memcheck", "racecheck", "synccheck", "initcheck"):
        yield succeeds([program, "--tool", tool, "--error-exitcode", "1", *suite], SINGA_TEST_DEVICES="cuda"), tool


def start() -> Findings:
    benchmark("cnn", 64)  # Reads NVIDIA's libraries from disk once.
    for model, batch in SPEED_TARGETS:
        with tempfile.TemporaryDirectory() as empty:
            seconds = benchmark(model, batch, SINGA_HOME=empty)["first_step_seconds"]
        finding = f"{model} b{batch}: first step after {seconds:.1f} s (at most {MOST_FIRST_STEP_SECONDS})"
        yield seconds <= MOST_FIRST_STEP_SECONDS, finding


def pytorch() -> Findings:
    for (model, batch), target in SPEED_TARGETS.items():
        peer = [sys.executable, "benchmarks/torch_peer.py", model, str(batch), *PEER_SETTINGS]
        pairs = [(benchmark(model, batch), result_of(peer)) for _ in range(PAIRS)]
        speed, memory = (
            statistics.median(ours[key] / theirs[key] for ours, theirs in pairs)
            for key in ("samples_per_second", "peak_memory_bytes")
        )
        rate = statistics.median(ours["samples_per_second"] for ours, _ in pairs)
        yield speed >= target, f"{model} b{batch}: {rate:,.0f} samples/s, {speed:.2f} times PyTorch (at least {target})"
        yield memory <= 1, f"{model} b{batch}: {memory:.2f} of PyTorch's peak memory (at most 1)"


def cifar10() -> Findings:
    with tempfile.TemporaryDirectory() as folder:
        run = result_of([*SINGA, "train", "cifar10-resnet18", "--device", "cuda", "--out", f"{folder}/run", "--json"])
    accuracy = run["metrics"]["accuracy"]
    share = run["samples_per_second"] / benchmark("resnet18-cifar", 128)["samples_per_second"]
    yield accuracy >= LEAST_ACCURACY, f"accuracy {accuracy:.2%} (at least {LEAST_ACCURACY:.1%})"
    yield (
        share >= LEAST_SHARE_OF_BENCHMARK,
        f"{share:.0%} of the benchmark's rate (at least {LEAST_SHARE_OF_BENCHMARK:.0%})",
    )


def ops() -> Findings:
    yield succeeds([*SINGA, "benchmark", "resnet50", "--ops", *ON_CUDA]), "each op's time, printed above"


CHECKS: dict[str, Callable[[], Findings]] = {
    check.__name__: check for check in (tests, sanitizer, start, pytorch, cifar10, ops)
}


def findings_of(name: str) -> Findings:
    """A command that fails ends its own check, but not the others."""
    try:
        yield from CHECKS[name]()
    except subprocess.CalledProcessError as error:
        yield False, f"exit status {error.returncode} from {' '.join(error.cmd)}"


def main() -> int:
    from singa.engine.devices.gpu.cuda import report

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    names = parser.parse_args().names or list(CHECKS)
    if unknown := [name for name in names if name not in CHECKS]:
        parser.error(f"there is no check '{unknown[0]}'")
    gpu = report()[0]
    if not gpu.usable:
        parser.exit(2, f"{gpu.detail}\n")
    findings = [(met, f"{name}: {finding}") for name in names for met, finding in findings_of(name)]
    print(f"\n{gpu.detail}")
    for met, finding in findings:
        print(f"{'met   ' if met else 'MISSED'} {finding}")
    return 0 if all(met for met, _ in findings) else 1


if __name__ == "__main__":
    sys.exit(main())

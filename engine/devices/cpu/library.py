"""Finding, loading and calling a build of the kernels."""

import ctypes
import functools
import os
from collections.abc import Mapping, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.cpu.calls import Call
from singa.engine.devices.cpu.variants import variants
from singa.engine.errors import RunError, UserError
from singa.engine.graph.core import Value

_NOT_BUILT = (
    "The CPU kernels were not built. Install a C compiler (gcc or clang; on macOS, xcode-select --install), "
    "then install singa again: pip install --force-reinstall --no-deps --no-cache-dir ."
)


class Library:
    def __init__(self, variant: str, path: Path) -> None:
        self.variant = variant
        self._functions = functions = ctypes.CDLL(str(path))
        pointer, index = ctypes.c_void_p, ctypes.c_int64
        functions.singa_can_run.restype = ctypes.c_bool
        functions.singa_panel_width.restype = functions.singa_scratch_bytes.restype = index
        functions.singa_scratch_bytes.argtypes = [pointer, pointer, index]
        functions.singa_run.restype, functions.singa_run.argtypes = ctypes.c_char_p, [pointer, index, index]
        self.run = functions.singa_run
        self.panel_width: int = functions.singa_panel_width()

    def can_run(self, variant: str) -> bool:
        return bool(self._functions.singa_can_run(variant.encode()))

    def address(self, kernel: str) -> int:
        return ctypes.cast(getattr(self._functions, f"singa_{kernel}"), ctypes.c_void_p).value or 0

    def scratch_bytes(self, call: Call, threads: int) -> int:
        # A dry run asks only whether a tensor is there.
        words = call.words(lambda value: 4096)
        return int(self._functions.singa_scratch_bytes(self.address(call.kernel), words.ctypes.data, threads))

    def bind(self, calls: Sequence[Call], memory: Mapping[Value, Array], scratch: Array, threads: int) -> "Launches":
        arguments = [call.words(lambda value: memory[value].ctypes.data) for call in calls]
        rows = [
            (self.address(call.kernel), words.ctypes.data, scratch.ctypes.data)
            for call, words in zip(calls, arguments, strict=True)
        ]
        return Launches(self, threads, rows, (arguments, memory, scratch))


class Launches:
    """Kernels bound to their memory. They run in one foreign call, which releases the GIL."""

    def __init__(self, library: Library, threads: int, rows: Sequence[tuple[int, int, int]], owners: object) -> None:
        """`owners` keep alive whatever the rows point to."""
        self._library, self._threads, self._rows, self._owners = library, threads, rows, owners
        self._table = np.array(rows, np.int64)
        self._run = functools.partial(library.run, self._table.ctypes.data, len(rows), threads)

    def __call__(self) -> None:
        if failure := self._run():
            raise RunError(f"The CPU kernels stopped: {failure.decode()}. This is a fault in singa; please report it.")

    @staticmethod
    def joined(parts: Sequence["Launches"]) -> "Launches":
        return Launches(parts[0]._library, parts[0]._threads, [row for part in parts for row in part._rows], parts)


def _built(variant: str) -> Path | None:
    paths = (Path(__file__).with_name(f"_{variant}{suffix}") for suffix in EXTENSION_SUFFIXES)
    return next(filter(Path.exists, paths), None)


@functools.cache
def _load(variant: str) -> Library:
    path = _built(variant)
    if path is None:
        raise UserError(_NOT_BUILT)
    try:
        return Library(variant, path)
    except OSError as error:
        raise UserError(f"{error}. {_NOT_BUILT.replace('were not built', 'do not load')}") from error


def runnable_variants() -> list[str]:
    """Those that were built and that this processor can run, the fastest last."""
    names = [variant.name for variant in variants()]
    return [name for name in names if _load(names[0]).can_run(name) and _built(name)]


def load_library(variant: str | None = None) -> Library:
    """The variant that is named here or by `SINGA_CPU_VARIANT`, else the fastest."""
    runnable = runnable_variants()
    chosen = variant or os.environ.get("SINGA_CPU_VARIANT", "").strip().lower() or runnable[-1]
    if chosen not in runnable:
        raise UserError(
            f"SINGA_CPU_VARIANT is {chosen!r}, but this machine runs only {', '.join(runnable)}. "
            "Set it to one of those, or unset it."
        )
    return _load(chosen)

"""The calls to NVIDIA's driver that CuPy does not offer."""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from singa.engine.devices.gpu.source import THREADS
from singa.engine.errors import RunError

_PROGRAMMATIC_STREAM_SERIALIZATION = 6


class _Attribute(ctypes.Structure):
    _fields_ = [("id", ctypes.c_int), ("padding", ctypes.c_int), ("value", ctypes.c_int * 16)]


class _Configuration(ctypes.Structure):
    _fields_ = [
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    ]


def open_library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


class Driver:
    def __init__(self) -> None:
        """Raises `OSError` where there is none."""
        self._library, version = open_library(), ctypes.c_int()
        self._library.cuDriverGetVersion(ctypes.pointer(version))
        self.version = version.value
        """The newest CUDA that it runs, such as 12040 for 12.4."""

    def launch(self, function: Any, groups: int, arguments: Sequence[np.generic], stream: Any, early: bool) -> None:
        """An `early` kernel may start before those that it follows have ended. It has to wait for them itself."""
        attribute = _Attribute(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, (1,))
        configuration = _Configuration((groups, 1, 1), (THREADS, 1, 1), 0, stream.ptr, ctypes.pointer(attribute), early)
        slots = [ctypes.create_string_buffer(argument.tobytes(), 8) for argument in arguments]
        addresses = (ctypes.c_void_p * len(slots))(*map(ctypes.addressof, slots))
        handle = ctypes.c_void_p(function.ptr)
        if status := self._library.cuLaunchKernelEx(ctypes.pointer(configuration), handle, addresses, None):
            raise RunError(f"A kernel could not be launched: CUDA error {status}.")

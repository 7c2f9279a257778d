"""Copies to and from the GPU that keep their place among the launches, while the host waits for neither."""

import ctypes
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Reading
from singa.engine.devices.gpu.cuda.streams import mark

SMALLEST_SLOT = 64 << 10
LARGEST_SLOT = 16 << 20
MOST_PINNED_BYTES = 256 << 20
LEAST_STAGED_BYTES = 256 << 10
"""A smaller copy takes no longer from the host than from the GPU's own memory."""


@dataclass(eq=False)
class _Slot:
    size: int
    pinned: Any
    staging: Any = None
    """As much memory on the GPU, once it is needed."""
    emptied: Any = None
    """The event after which both may be used again."""


class Copies:
    """Bytes go through pinned slots. While steps run, a second stream brings uploads to staging memory on the GPU,
    so that only a quick copy within the GPU has to wait for those steps."""

    def __init__(self, cuda: Any, stream: Any) -> None:
        self._cuda, self._stream, self._copy_stream = cuda, stream, cuda.Stream(non_blocking=True)
        self._slots: list[_Slot] = []
        """Those that will be free soonest come first."""

    def send(self, target: int, content: Array, has_steps: bool) -> None:
        runtime, stream = self._cuda.runtime, self._stream
        is_staged = has_steps and content.nbytes >= LEAST_STAGED_BYTES and not stream.done
        for start in range(0, content.nbytes, LARGEST_SLOT):
            piece = content[start : start + LARGEST_SLOT]
            slot, size = self._free_slot(piece.nbytes), piece.nbytes
            ctypes.memmove(slot.pinned.ptr, piece.ctypes.data, size)
            if is_staged and self._has_staging(slot):
                staging = slot.staging.ptr
                runtime.memcpyAsync(staging, slot.pinned.ptr, size, runtime.memcpyHostToDevice, self._copy_stream.ptr)
                stream.wait_event(mark(self._cuda, self._copy_stream))
                runtime.memcpyAsync(target + start, staging, size, runtime.memcpyDeviceToDevice, stream.ptr)
            else:
                runtime.memcpyAsync(target + start, slot.pinned.ptr, size, runtime.memcpyHostToDevice, stream.ptr)
            slot.emptied = mark(self._cuda, stream)
            self._slots.append(slot)

    def fetch(self, source: int, size: int) -> Reading:
        """More than a slot holds is waited for at once."""
        runtime, stream, content = self._cuda.runtime, self._stream, np.empty(size, np.uint8)
        if size > LARGEST_SLOT:
            runtime.memcpyAsync(content.ctypes.data, source, size, runtime.memcpyDeviceToHost, stream.ptr)
            stream.synchronize()
            return Reading(lambda: True, lambda: content)
        slot = self._free_slot(size)
        runtime.memcpyAsync(slot.pinned.ptr, source, size, runtime.memcpyDeviceToHost, stream.ptr)
        slot.emptied = arrival = mark(self._cuda, stream)

        def result() -> Array:
            arrival.synchronize()
            ctypes.memmove(content.ctypes.data, slot.pinned.ptr, size)
            self._slots.insert(0, slot)
            return content

        return Reading(lambda: bool(arrival.done), result)

    def _free_slot(self, needed: int) -> _Slot:
        """Takes one from the list, or pins another. The host waits only when it is far ahead of the GPU."""
        size = max(SMALLEST_SLOT, 1 << (needed - 1).bit_length())
        oldest = next((slot for slot in self._slots if slot.size == size), None)
        has_room = sum(slot.size for slot in self._slots) + size <= MOST_PINNED_BYTES
        if oldest is None or (has_room and not oldest.emptied.done):
            return _Slot(size, self._cuda.PinnedMemory(size))
        oldest.emptied.synchronize()
        self._slots.remove(oldest)
        return oldest

    def _has_staging(self, slot: _Slot) -> bool:
        if slot.staging is None:
            with suppress(self._cuda.runtime.CUDARuntimeError):  # A full GPU takes the direct way.
                slot.staging = self._cuda.Memory(slot.size)
        return slot.staging is not None

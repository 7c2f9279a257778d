"""Copies to and from the GPU that keep their place among the launches, while the host waits for neither."""

import ctypes
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import cupy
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
    pinned: cupy.cuda.PinnedMemory
    emptied: cupy.cuda.Event
    """After it, the slot may be used again."""
    staging: cupy.cuda.Memory | None = None
    """As much memory on the GPU, once it is needed."""


class Copies:
    """Bytes go through pinned slots. While steps run, a second stream brings uploads to staging memory on the GPU,
    so that only a quick copy within the GPU has to wait for those steps."""

    def __init__(self, stream: cupy.cuda.Stream) -> None:
        self._stream = stream
        self._slots: list[_Slot] = []
        """Those that will be free soonest come first."""

    @cached_property
    def _copy_stream(self) -> cupy.cuda.Stream:
        return cupy.cuda.Stream(non_blocking=True)

    def send(self, target: int, content: Array, may_stage: bool) -> None:
        runtime, stream = cupy.cuda.runtime, self._stream
        is_staged = may_stage and content.nbytes >= LEAST_STAGED_BYTES
        for start in range(0, content.nbytes, LARGEST_SLOT):
            piece = content[start : start + LARGEST_SLOT]
            slot, size = self._free_slot(piece.nbytes), piece.nbytes
            ctypes.memmove(slot.pinned.ptr, piece.ctypes.data, size)
            if is_staged and (staging := _staging_address(slot)):
                runtime.memcpyAsync(staging, slot.pinned.ptr, size, runtime.memcpyHostToDevice, self._copy_stream.ptr)
                stream.wait_event(mark(self._copy_stream))
                runtime.memcpyAsync(target + start, staging, size, runtime.memcpyDeviceToDevice, stream.ptr)
            else:
                runtime.memcpyAsync(target + start, slot.pinned.ptr, size, runtime.memcpyHostToDevice, stream.ptr)
            slot.emptied = mark(stream)
            self._slots.append(slot)

    def fetch(self, source: int, size: int) -> Reading:
        """More than a slot holds is waited for at once."""
        runtime, stream, content = cupy.cuda.runtime, self._stream, np.empty(size, np.uint8)
        if size > LARGEST_SLOT:
            runtime.memcpyAsync(content.ctypes.data, source, size, runtime.memcpyDeviceToHost, stream.ptr)
            stream.synchronize()
            return Reading(lambda: True, lambda: content)
        slot = self._free_slot(size)
        runtime.memcpyAsync(slot.pinned.ptr, source, size, runtime.memcpyDeviceToHost, stream.ptr)
        slot.emptied = arrival = mark(stream)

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
            return _Slot(size, cupy.cuda.PinnedMemory(size), mark(self._stream))
        oldest.emptied.synchronize()
        self._slots.remove(oldest)
        return oldest


def _staging_address(slot: _Slot) -> int | None:
    if slot.staging is None:
        with suppress(cupy.cuda.runtime.CUDARuntimeError):  # A full GPU takes the direct way.
            slot.staging = cupy.cuda.Memory(slot.size)
    return None if slot.staging is None else int(slot.staging.ptr)

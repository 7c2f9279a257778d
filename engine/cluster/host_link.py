"""Sums over MPI, through host memory. One thread carries out the transfers that overlap the step."""

import itertools
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from mpi4py import MPI

from singa.engine.arrays import Array
from singa.engine.cluster.polls import SHORTEST_NAP, wait_for
from singa.engine.cluster.sparse import take_entries
from singa.engine.cluster.transfers import Link, Transfer, all_reduce_bytes
from singa.engine.devices.base import Buffer, Device, Launch

LARGE_BYTES = 64 << 10
_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""Looking a float16 up by its bits is several times as fast as NumPy's conversion."""


class _Parcel:
    """A transfer's tensors, end to end in one array."""

    def __init__(self, device: Device, buffers: Sequence[Buffer], same_layout: bool) -> None:
        self._device = device
        # A sum does not care for the order of the elements, so host memory is copied as it lies.
        self._is_direct = same_layout and isinstance(buffers[0].block, np.ndarray)
        lengths = [buffer.value.size for buffer in buffers]
        self._spans = [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(lengths)])]
        self.content = np.empty(sum(lengths), buffers[0].value.dtype)
        self.sums = self.content
        self.pending: Future[None] | None = None

    def fill(self, buffers: Sequence[Buffer]) -> None:
        for buffer, span in zip(buffers, self._spans, strict=True):
            self.content[span] = _view(buffer) if self._is_direct else self._device.read(buffer).reshape(-1)

    def spread(self, array: Array, buffers: Sequence[Buffer]) -> None:
        for buffer, span in zip(buffers, self._spans, strict=False):
            if self._is_direct:
                _view(buffer)[:] = array[span]
            else:
                self._device.write(buffer, array[span].reshape(buffer.value.shape))


def _view(buffer: Buffer) -> Array:
    view: Array = np.frombuffer(buffer.block, buffer.value.dtype, buffer.value.size, buffer.offset)
    return view


class HostLink(Link):
    name = "MPI"

    def __init__(self, communicator: Any, device: Device, same_layout: bool) -> None:
        """`same_layout` says that all workers' devices store a tensor in the same order."""
        self._same_layout = same_layout
        self._communicator, self._device, self._size = communicator, device, communicator.Get_size()
        self._thread = ThreadPoolExecutor(1, "singa-exchange")
        self._unreceived: dict[Transfer, _Parcel] = {}
        self._latest: Future[None] | None = None

    def send(self, transfer: Transfer, sources: Sequence[Buffer], sums: Sequence[Buffer]) -> Launch:
        parcel = self._unreceived[transfer] = _Parcel(self._device, sources, self._same_layout)

        def launch() -> None:
            parcel.fill(sources)
            if transfer.overlaps:
                parcel.pending = self._latest = self._thread.submit(self._sum, transfer, parcel)

        return launch

    def receive(self, transfer: Transfer, sums: Sequence[Buffer], unsent: Sequence[Buffer]) -> Launch:
        parcel = self._unreceived.pop(transfer)

        def launch() -> None:
            started = time.perf_counter()
            # Every worker must start its transfers in the same order, so one that is not queued awaits the queue.
            if earlier := parcel.pending or self._latest:
                earlier.result()
            if not transfer.overlaps:
                self._sum(transfer, parcel)
            self.waited_seconds += time.perf_counter() - started
            parcel.spread(parcel.sums, sums)
            parcel.spread(parcel.content, unsent)

        return launch

    def settle(self, seconds: float) -> None:
        """Raises `TimeoutError` if a transfer is still under way after that long."""
        if self._latest is not None and wait([self._latest], seconds).not_done:
            raise TimeoutError

    def _sum(self, transfer: Transfer, parcel: _Parcel) -> None:
        # A diverged run is reported by its loss, and a float16 overflow by the loss scale.
        with np.errstate(all="ignore"):
            if transfer.sparsity is not None:
                entries = take_entries(parcel.content, transfer.sparsity)
                parcel.sums = self._sum_entries(entries, len(parcel.content))
                return
            if parcel.content.nbytes >= LARGE_BYTES:  # Wait for a late worker at leisure, and only then hurry.
                wait_for(self._communicator.Ibarrier())
            (self._sum_halves if parcel.content.dtype == np.float16 else self._sum_singles)(parcel.content)

    def _sum_singles(self, content: Array) -> None:
        wait_for(self._communicator.Iallreduce(MPI.IN_PLACE, content), SHORTEST_NAP)
        self.sent_bytes += all_reduce_bytes(content.nbytes, self._size)

    def _sum_halves(self, content: Array) -> None:
        """MPI has no float16 sum. Each worker collects one part from all, sums it in float32, and hands it round."""
        parts = np.zeros((self._size, math.ceil(len(content) / self._size)), np.float16)
        parts.reshape(-1)[: len(content)] = content
        collected = np.empty_like(parts)
        wait_for(self._communicator.Ialltoall(parts.view(np.uint16), collected.view(np.uint16)), SHORTEST_NAP)
        own = _WIDENED.take(collected.view(np.uint16), mode="wrap").sum(axis=0).astype(np.float16)
        wait_for(self._communicator.Iallgather(own.view(np.uint16), parts.view(np.uint16)), SHORTEST_NAP)
        content[:] = parts.reshape(-1)[: len(content)]
        self.sent_bytes += all_reduce_bytes(parts.nbytes, self._size)

    def _sum_entries(self, entries: Array, length: int) -> Array:
        own_size, sizes = np.array([entries.nbytes], np.int64), np.empty(self._size, np.int64)
        wait_for(self._communicator.Iallgather(own_size, sizes))
        everyones = np.empty(sizes.sum(), np.uint8)
        # All have arrived by now, so blocking costs little. For why not Iallgatherv, see `wait_for`.
        self._communicator.Allgatherv(entries.view(np.uint8), [everyones, sizes.tolist()])
        self.sent_bytes += (own_size.nbytes + entries.nbytes) * (self._size - 1)
        sums, pairs = np.zeros(length, np.float32), everyones.view(entries.dtype)
        np.add.at(sums, pairs["index"], pairs["value"])
        return sums

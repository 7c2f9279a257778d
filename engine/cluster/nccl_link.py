"""Sums between GPUs over NCCL. They run on a stream of their own, and are captured with the rest of the step."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import cupy

from singa.engine.cluster.transfers import Link, Send, Transfer, all_reduce_bytes
from singa.engine.cluster.workers import Workers
from singa.engine.devices.base import Buffer, Launch
from singa.engine.devices.gpu.cuda.device import CudaDevice, StreamLaunch
from singa.engine.devices.gpu.cuda.streams import mark
from singa.engine.errors import RunError
from singa.engine.graph.core import ITEM_BYTES, Node, Value

WARM_UP_ELEMENTS = (8, 1 << 22)
"""NCCL connects on first use, by a method that depends on the size. That is better done before any capture."""


def has_nccl() -> bool:
    try:
        from cupy.cuda import nccl

        return bool(nccl.available and nccl.get_version())
    except (ImportError, RuntimeError):
        return False


class NcclLink(Link):
    """It needs `has_nccl`. Sparse transfers vary in length, which a captured step cannot, so `host` carries those."""

    name = "NCCL"

    def __init__(self, workers: Workers, device: CudaDevice, host: Link) -> None:
        self._device, self._host, self._size = device, host, workers.size
        self._arrivals: dict[Transfer, cupy.cuda.Event] = {}
        with self._calling():
            identity = workers.lead(cupy.cuda.nccl.get_unique_id)
            self._communicator = cupy.cuda.nccl.NcclCommunicator(workers.size, identity, workers.rank)
            self._stream = cupy.cuda.Stream(non_blocking=True) if device.uses("queueing") else device.stream
        # Destroying it waits for every graph that captured it, and Python frees them in no set order.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._communicator))
        self._warm_up()

    @property
    def sent_bytes(self) -> float:  # type: ignore[override]
        return self._host.sent_bytes

    @property
    def waited_seconds(self) -> float:  # type: ignore[override]
        return self._host.waited_seconds

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with self._device.current():
                yield
        except cupy.cuda.nccl.NcclError as error:
            raise RunError(f"NCCL failed on {self._device.name}: {error}\nNCCL_DEBUG=WARN shows why.") from error

    def _warm_up(self) -> None:
        for count in WARM_UP_ELEMENTS:
            transfer, zeros = Transfer(self), [Buffer(self._device.allocate(4 * count), 0, 4 * count, Value((count,)))]
            self.send(transfer, zeros, zeros)()
            self.receive(transfer, zeros, [])()
            self._device.synchronize()

    def send(self, transfer: Transfer, sources: Sequence[Buffer], sums: Sequence[Buffer]) -> Launch:
        if transfer.sparsity is not None:
            return self._host.send(transfer, sources, sums)
        nccl, device = cupy.cuda.nccl, self._device
        kind = nccl.NCCL_FLOAT16 if sources[0].value.dtype == "float16" else nccl.NCCL_FLOAT32

        def start() -> None:
            with self._calling():
                self._stream.wait_event(mark(device.stream))
                nccl.groupStart()  # A group's sums are launched as one.
                for source, result in zip(sources, sums, strict=True):
                    count = source.size // ITEM_BYTES[source.value.dtype]
                    ends = device.pointer(source), device.pointer(result)
                    self._communicator.allReduce(*ends, count, kind, nccl.NCCL_SUM, self._stream.ptr)
                nccl.groupEnd()
                self._arrivals[transfer] = mark(self._stream)

        return StreamLaunch(start)

    def receive(self, transfer: Transfer, sums: Sequence[Buffer], unsent: Sequence[Buffer]) -> Launch:
        if transfer.sparsity is not None:
            return self._host.receive(transfer, sums, unsent)

        def join() -> None:
            with self._calling():
                self._device.stream.wait_event(self._arrivals.pop(transfer))

        return StreamLaunch(join)

    def unseen_bytes(self, nodes: Iterable[Node]) -> float:
        dense = (node for node in nodes if isinstance(node.op, Send) and node.op.transfer.sparsity is None)
        size = sum(self._device.storage_bytes(value) for node in dense for value in node.reads)
        return all_reduce_bytes(size, self._size)

"""Several workers, joined by MPI. Importing this module starts MPI."""

import logging
import math
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from singa.engine.arrays import Array
from singa.engine.cluster.failures import Failure
from singa.engine.cluster.heartbeat import Heartbeat
from singa.engine.cluster.host_link import HostLink
from singa.engine.cluster.polls import wait_for
from singa.engine.cluster.transfers import Link
from singa.engine.cluster.workers import Item, Workers
from singa.engine.devices.base import Device
from singa.engine.errors import SingaError, UserError

logger = logging.getLogger(__name__)

GRACE_SECONDS = 3
"""How long a worker that has failed waits for the others to hear of it, before it ends the job by force."""
ABORT_SECONDS = 3


class Place(NamedTuple):
    """Where a worker runs."""

    host: str
    cores: frozenset[int]


class MpiWorkers(Workers):
    """`last_words` tells the user why this worker is about to end the job by force."""

    def __init__(self, timeout_seconds: int, last_words: Callable[[Failure | None], None]) -> None:
        if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
            raise UserError("This MPI library does not support threads (MPI_THREAD_MULTIPLE). Use one that does.")
        self._control, self._transfers, beats = (MPI.COMM_WORLD.Dup() for _ in range(3))
        self._bulk = pkl5.Intracomm(self._control)  # It has no limit of 2 GiB.
        self.rank, self.size = self._control.Get_rank(), self._control.Get_size()
        self._last_words, self._timeout_seconds = last_words, timeout_seconds
        self._host_link: HostLink | None = None
        self._shared_error: SingaError | None = None
        cores = frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else [0])
        self._places = self.all_gather(Place(socket.gethostname(), cores))
        self._neighbours = [rank for rank, place in enumerate(self._places) if place.host == socket.gethostname()]
        self.local_rank = self._neighbours.index(self.rank)
        self.on_cores = sum(not cores.isdisjoint(self._places[rank].cores) for rank in self._neighbours)
        """How many workers may run on this one's cores."""
        self._heartbeat = Heartbeat(beats, timeout_seconds, self._give_up_on)

    def name(self, rank: int) -> str:
        return f"Worker {rank} on {self._places[rank].host}"

    def connect(self, device: Device) -> None:
        kinds = self.all_gather(f"{device.name.partition(':')[0]} in {device.precision}")
        for rank, kind in enumerate(kinds):
            if kind != kinds[0]:
                raise UserError(
                    f"{self.name(rank)} has {kind}, but worker 0 has {kinds[0]}. Set device and precision.", ("device",)
                )
        self._host_link = HostLink(self._transfers, device, len(set(self.all_gather(device.description))) == 1)
        if device.name.startswith("cuda"):
            self.link = self._gpu_link(device, self._host_link)
        else:
            self.link, self.on_device = self._host_link, self._count_sharers(device.name)

    def _count_sharers(self, address: str) -> int:
        addresses = self.all_gather(address)
        return sum(addresses[rank] == address for rank in self._neighbours)

    def _gpu_link(self, device: Any, host: HostLink) -> Link:
        from singa.engine.cluster.nccl_link import NcclLink, has_nccl

        self.on_device = self._count_sharers(device.card.bus_address)
        if max(self.all_gather(self.on_device)) > 1:
            logger.info("Some workers share a GPU, so gradients go through host memory.")
        elif not all(self.all_gather(has_nccl())):
            logger.warning("CuPy could not load NCCL, so gradients go through host memory, which is slower.")
        else:
            return NcclLink(self, device, host)
        return host

    def all_gather(self, item: Item) -> list[Item]:
        """Every other method starts with this one, in which a worker that has failed takes part with its failure."""
        items = self._round(item)
        if any(isinstance(each, Failure) for each in items):
            raise self._agree_on_error(items)
        return items

    def _round(self, item: object, deadline: float = math.inf) -> list[Any]:
        own = MPI.pickle.dumps(item)
        own_size, sizes = np.array([len(own)], np.int64), np.empty(self.size, np.int64)
        wait_for(self._control.Iallgather(own_size, sizes), deadline=deadline)
        # Padding spares us Iallgatherv: see `wait_for`.
        own, padded = own.ljust(sizes.max()), np.empty((self.size, sizes.max()), np.uint8)
        wait_for(self._control.Iallgather([own, MPI.BYTE], [padded, MPI.BYTE]))
        return [MPI.pickle.loads(row[:size]) for row, size in zip(padded, sizes, strict=True)]

    def _meet(self) -> None:
        """Lets the early wait at leisure, before one of MPI's calls that spin."""
        self.all_gather(None)

    def gather(self, item: Item) -> list[Item]:
        self._meet()
        return self._bulk.gather(item) or []

    def scatter(self, items: Sequence[Item]) -> Item:
        self._meet()
        own: Item = self._bulk.scatter(items)
        return own

    def lead(self, work: Callable[[], Item]) -> Item:
        result = work() if self.leads else None
        self._meet()
        shared: Item = self._bulk.bcast(result)
        return shared

    def total(self, array: Array) -> Array:
        self._meet()
        result = np.array(array, order="C")
        self._control.Allreduce(MPI.IN_PLACE, result)
        return result

    @contextmanager
    def first_on_each_machine(self) -> Iterator[None]:
        if self.local_rank:
            self._meet()
        yield
        if not self.local_rank:
            self._meet()

    @contextmanager
    def loading(self) -> Iterator[None]:
        with self._heartbeat.excused():
            yield

    @contextmanager
    def working(self) -> Iterator[None]:
        """An error inside, on any worker, is raised on all of them; or, if some cannot be told, it ends the job."""
        try:
            yield
            self._meet()
        except KeyboardInterrupt:
            self._abort(None, 128 + signal.SIGINT)
        except Exception as error:
            shared = self._shared_error or self._share(error)
            self._heartbeat.stop()
            raise shared from None
        self._heartbeat.stop()

    def _share(self, error: Exception) -> SingaError:
        failure = Failure.of(error)
        # Of several that wait in vain, the first ends the job before the next says the same.
        deadline = time.monotonic() + GRACE_SECONDS + math.log2(1 + self.rank) / 2
        try:
            if self._host_link is not None:
                self._host_link.settle(GRACE_SECONDS)
            return self._agree_on_error(self._round(failure, deadline))
        except (TimeoutError, MPI.Exception):
            self._abort(failure.naming(self.name(self.rank)), failure.status)

    def _agree_on_error(self, items: Sequence[object]) -> SingaError:
        rank, failure = next((rank, item) for rank, item in enumerate(items) if isinstance(item, Failure))
        is_the_jobs = rank == 0 and (failure.is_mistake or all(item == failure for item in items))
        self._shared_error = (failure if is_the_jobs else failure.naming(self.name(rank))).error()
        return self._shared_error

    def _give_up_on(self, ranks: list[int]) -> None:
        others = f" Nor have {len(ranks) - 1} more." if len(ranks) > 1 else ""
        message = (
            f"{self.name(ranks[0])} has not answered worker {self.rank} for {self._timeout_seconds} s.{others} "
            "It has died or hangs, or the network is cut. SINGA_WORKER_TIMEOUT sets that time."
        )
        self._abort(Failure((message,)), 1)

    def _abort(self, failure: Failure | None, status: int) -> NoReturn:
        if hasattr(signal, "alarm"):  # MPI's abort can itself hang, when the launcher is out of reach.
            signal.alarm(ABORT_SECONDS)
        try:
            self._last_words(failure)
        finally:
            MPI.COMM_WORLD.Abort(status)
            os._exit(status)

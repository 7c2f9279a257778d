"""The processes that train one net together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from singa.engine.arrays import Array
from singa.engine.cluster.transfers import Link
from singa.engine.devices.base import Device

Item = TypeVar("Item")


class Workers:
    """This class is a single worker, and `mpi.MpiWorkers` is several.

    Except for `share` and `loading`, all workers must call the same methods in the same order.
    """

    rank = 0
    size = 1
    local_rank = 0
    """Among the workers on this machine."""
    on_device = 1
    """How many workers share this one's memory. `connect` sets it."""
    link: Link | None = None
    """What carries a step's tensors between several workers. `connect` sets it."""

    @property
    def leads(self) -> bool:
        """The leader alone prints and writes."""
        return self.rank == 0

    def share(self, count: int) -> range:
        """This worker's places among `count`. The first workers take one more where they do not divide evenly."""
        each, extra = divmod(count, self.size)
        start = self.rank * each + min(self.rank, extra)
        return range(start, start + each + (self.rank < extra))

    def connect(self, device: Device) -> None:
        """Chooses the link that suits the workers' devices."""

    def all_gather(self, item: Item) -> list[Item]:
        """Every worker's item, by rank. For small items."""
        return [item]

    def gather(self, item: Item) -> list[Item]:
        """Every worker's item for the leader, and none for the others."""
        return [item]

    def scatter(self, items: Sequence[Item]) -> Item:
        """This worker's among the leader's items."""
        return items[0]

    def lead(self, work: Callable[[], Item]) -> Item:
        """The leader does the work, and every worker gets its result."""
        return work()

    def total(self, array: Array) -> Array:
        """The sum over the workers."""
        return array

    @contextmanager
    def first_on_each_machine(self) -> Iterator[None]:
        """One worker a machine runs the block before the others, which then find what it downloaded."""
        yield

    @contextmanager
    def loading(self) -> Iterator[None]:
        """For work that may stop all of Python's threads for long, as NVIDIA's libraries do while they are read."""
        yield


ALONE = Workers()

"""The ops that sum tensors over the workers inside a step, and the link that carries them out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from singa.engine.devices.base import Buffer, Launch, SelfLowering
from singa.engine.graph.core import Graph, Node, Value


@dataclass(frozen=True)
class Sparsity:
    """Which entries a worker sends: the largest `fraction` of them, or else those of at least `threshold`."""

    fraction: float | None = None
    threshold: float = 0


@dataclass(frozen=True, eq=False)
class Transfer:
    """One sum over the workers, from its `Send` to its `Receive`. Its tensors are all float32, or all float16."""

    link: "Link"
    overlaps: bool = False
    """Other work runs between the two."""
    sparsity: Sparsity | None = None


class Link(ABC):
    name: str
    sent_bytes = 0.0
    waited_seconds = 0.0
    """What this worker has sent, and how long its steps have stood waiting, as far as the host sees."""

    @abstractmethod
    def send(self, transfer: Transfer, sources: Sequence[Buffer], sums: Sequence[Buffer]) -> Launch:
        """Starts the transfer. The link may use both lists of buffers until it is received."""

    @abstractmethod
    def receive(self, transfer: Transfer, sums: Sequence[Buffer], unsent: Sequence[Buffer]) -> Launch:
        """After this, `sums` are whole, and `unsent`, if given, hold the entries that a sparse transfer left out."""

    def unseen_bytes(self, nodes: Iterable[Node]) -> float:
        """What a replay of these nodes sends without the host, and so without adding to `sent_bytes`."""
        return 0


def all_reduce_bytes(size: int, workers: int) -> float:
    """What each worker sends to sum `size` bytes: all but its own part, and then that part's sum to each other."""
    return 2 * size * (workers - 1) / workers


@dataclass(frozen=True)
class Send(SelfLowering):
    """(sources...) -> (their sums, not yet whole...)."""

    transfer: Transfer

    def lower(self, node: Node, buffers: Mapping[Value, Buffer]) -> Launch:
        sources, sums = ([buffers[value] for value in values] for values in (node.reads, node.writes))
        return self.transfer.link.send(self.transfer, sources, sums)


@dataclass(frozen=True)
class Receive(SelfLowering):
    """(sums not yet whole..., sources...) -> (sums..., unsent entries...?).

    Reading the sources keeps their memory from other use while the transfer runs.
    """

    transfer: Transfer

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(place, place) for place in range(len(node.inputs) // 2)]

    def lower(self, node: Node, buffers: Mapping[Value, Buffer]) -> Launch:
        count, results = len(node.inputs) // 2, [buffers[value] for value in node.writes]
        assert all(buffers[node.input(place)].offset == results[place].offset for place in range(count))
        return self.transfer.link.receive(self.transfer, results[:count], results[count:])


def send(graph: Graph, transfer: Transfer, sources: Sequence[Value]) -> Node:
    return graph.add(Send(transfer), sources, [source.like() for source in sources])


def receive(graph: Graph, sent: Node, unsent: Sequence[Value] = ()) -> list[Value]:
    assert isinstance(sent.op, Send)
    sums = [value.like() for value in sent.writes]
    graph.add(Receive(sent.op.transfer), [*sent.writes, *sent.reads], [*sums, *unsent])
    return sums

"""Inverted dropout whose mask is a function of the key, the step, the sample and the element."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from singa.engine.graph.core import Graph, Node, Op, Slots, Value


@dataclass(frozen=True)
class Dropout(Op):
    """(x, position) -> (y). `position` is int32 (step, place of x's first sample in the whole batch).

    Element i of a sample, counted in (H, W, C) order, takes word i mod 4 of Philox4x32-10 with the counter
    (i div 4, sample's place, step, 0) and the key's (low, high) halves. It is kept, and divided by 1 − rate,
    when that word is at least `threshold`.
    """

    rate: float
    key: int

    @property
    def threshold(self) -> int:
        return int(self.rate * 2**32)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [graph.add(self, [gradient, node.input(1)], [gradient.like()]).output(), None]

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0)]

"""Random numbers that are a function of the key, the step, the sample and the element; and dropout by them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Op, Slots, Value, active_graph
from singa.engine.graph.expression import where
from singa.engine.graph.ops.elementwise import elementwise

RANDOM_BITS = 24
"""As many as float32 holds."""


@dataclass(frozen=True)
class Random(Op):
    """(position) -> (y), uniform in [0, 1). `position` is int32 (step, place of y's first sample in the whole batch).

    Element i of a sample is the high 24 bits of word i mod 4 of Philox4x32-10, with the counter (i div 4, sample's
    place, step, 0) and the key's (low, high) halves. y is float32, with at least two axes.
    """

    key: int


@dataclass(frozen=True)
class Dropout(Composite):
    """(x, position) -> (y): inverted dropout."""

    rate: float
    key: int

    @property
    def threshold(self) -> int:
        """The least word of Philox whose element is kept."""
        return int(self.rate * 2**RANDOM_BITS) << (32 - RANDOM_BITS)

    def decompose(self, source: Value, position: Value) -> Value:
        graph, least = active_graph(), self.threshold / 2**32
        draws = graph.add(Random(self.key), [position], [Value(source.shape)]).output()
        return elementwise(graph, lambda x, draw: where(draw < least, 0, x * (1 / (1 - self.rate))), source, draws)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [graph.add(self, [gradient, node.input(1)], [gradient.like()]).output(), None]

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0)]

"""Sums and maxima over axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from singa.engine.arrays import Shape
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Op, Slots, Value
from singa.engine.graph.expression import Expression, equal, in_order, operand
from singa.engine.graph.ops.elementwise import cast, elementwise, formula_gradients

Kind = Literal["sum", "max"]
_ITSELF = operand(0)


@dataclass(frozen=True)
class Reduce(Op):
    """(inputs...) -> (y): the sum or the maximum of a formula over `shape`, along the axes `first` to `stop` − 1.

    The inputs broadcast to `shape`, and none is a filter. y is float32, with size 1 on those axes. Sums are taken in a
    fixed order, and a maximum passes on any NaN.
    """

    kind: Kind
    shape: Shape
    first: int
    stop: int
    formula: Expression = _ITSELF

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Of the axes before, among and after the reduced ones."""
        shape = self.shape
        return math.prod(shape[: self.first]), math.prod(shape[self.first : self.stop]), math.prod(shape[self.stop :])

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        if self.kind == "sum":
            return formula_gradients(graph, self.formula, node.reads, Value(self.shape), gradient, wanted)
        assert self.formula == _ITSELF, "a formula joins a maximum only after differentiation"
        source = node.input(0)
        wins = elementwise(graph, equal, source, node.output(), dtype="float32")
        share = gradient / wins.sum(range(self.first, self.stop), keepdims=True)  # Ties share it, as in PyTorch.
        return [cast(graph, wins * share, source.dtype)]

    def flops(self, node: Node) -> int:
        return math.prod(self.shape) * (1 + sum(bool(term.arguments) for term in in_order([self.formula])))


def reduce_to(graph: Graph, source: Value, shape: Shape, kind: Kind = "sum") -> Value:
    """`shape` is the source's with some sizes 1. Each stretch of neighbouring axes takes one node."""
    while axes := [axis for axis, size in enumerate(shape) if size != source.shape[axis]]:
        first = axes[0]
        stop = next((axis for axis in range(first, len(shape)) if shape[axis] > 1), axes[-1] + 1)
        result = Value((*shape[:stop], *source.shape[stop:]))
        source = graph.add(Reduce(kind, source.shape, first, stop), [source], [result]).output()
    return cast(graph, source, "float32")


@dataclass(frozen=True)
class SumOfSquares(Composite):
    """(any number of values, of any layout) -> float32 (1,), the sum of the squares of all their elements."""

    def decompose(self, *inputs: Value) -> Value:
        first, *others = ((value * value).sum() for value in inputs)
        return sum(others, first).reshape(1)

    def flops(self, node: Node) -> int:
        return 2 * sum(value.size for value in node.reads)


def sum_of_squares(graph: Graph, values: Sequence[Value]) -> Value:
    return graph.add(SumOfSquares(), values, [Value((1,))]).output()

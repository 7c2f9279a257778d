"""Ops that move elements without changing them or their type. Axes count in the value's own shape."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.engine.arrays import Shape
from singa.engine.graph.core import Graph, Node, Op, Slots, Value
from singa.engine.graph.ops.elementwise import zeros


@dataclass(frozen=True)
class Reshape(Op):
    """(x) -> (y), with the same elements in row-major order. Where a device stores both alike, y is a view of x."""

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [reshape(graph, gradient, node.input(0).shape)]

    def flops(self, node: Node) -> int:
        return 0


def reshape(graph: Graph, source: Value, shape: Shape) -> Value:
    if shape == source.shape:
        return source
    return graph.add(Reshape(), [source], [Value(shape, source.dtype)]).output()


@dataclass(frozen=True)
class Permute(Op):
    """(x) -> (y), whose axis i is x's axis `order[i]`."""

    order: tuple[int, ...]

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [permute(graph, gradient, tuple(map(self.order.index, range(len(self.order)))))]


def permute(graph: Graph, source: Value, order: tuple[int, ...]) -> Value:
    if list(order) == sorted(order):
        return source
    result = Value(tuple(source.shape[axis] for axis in order), source.dtype)
    return graph.add(Permute(order), [source], [result]).output()


@dataclass(frozen=True)
class Slice(Op):
    """(x) -> (y): as much of x as y's shape holds, from `start` along `axis`."""

    axis: int
    start: int

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        def margin(length: int) -> list[Value]:
            return [zeros(graph, _resized(gradient, self.axis, length))] if length else []

        rest = node.input(0).shape[self.axis] - self.start - gradient.shape[self.axis]
        return [concatenate(graph, [*margin(self.start), gradient, *margin(rest)], self.axis)]


def take_slice(graph: Graph, source: Value, axis: int, start: int, stop: int) -> Value:
    return graph.add(Slice(axis, start), [source], [_resized(source, axis, stop - start)]).output()


@dataclass(frozen=True)
class Concatenate(Op):
    """(any number of values) -> (y), joined along `axis`."""

    axis: int

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        gradients, start = [], 0
        for source, want in zip(node.reads, wanted, strict=True):
            stop = start + source.shape[self.axis]
            gradients.append(take_slice(graph, gradient, self.axis, start, stop) if want else None)
            start = stop
        return gradients


def concatenate(graph: Graph, sources: Sequence[Value], axis: int) -> Value:
    result = _resized(sources[0], axis, sum(source.shape[axis] for source in sources))
    return graph.add(Concatenate(axis), sources, [result]).output()


def _resized(value: Value, axis: int, length: int) -> Value:
    return Value((*value.shape[:axis], length, *value.shape[axis + 1 :]), value.dtype)

"""Normalisations that look at one sample at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Slots, Value, active_graph
from singa.engine.graph.expression import exp, log
from singa.engine.graph.functions import apply, concatenate
from singa.engine.graph.ops.elementwise import zeros

_WITHIN_GROUP = (1, 3)


def _grouped(value: Value, groups: int) -> Value:
    return value.reshape(value.shape[0], -1, groups, value.channels // groups)


@dataclass(frozen=True)
class Standardize(Composite):
    """(x) -> (y, scales). Each sample's group of neighbouring channels gets mean 0 and variance 1.

    `scales` is float32 (N, groups): 1 / sqrt(biased variance + epsilon).
    """

    groups: int
    epsilon: float

    def decompose(self, source: Value) -> tuple[Value, Value]:
        grouped = _grouped(source, self.groups)
        centred = grouped - grouped.mean(_WITHIN_GROUP, keepdims=True)
        scales = ((centred**2).mean(_WITHIN_GROUP, keepdims=True) + self.epsilon) ** -0.5
        return (centred * scales).reshape(*source.shape), scales

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        op = StandardizeGradient(self.groups)
        return graph.add(op, [gradient, *node.outputs], [gradient.like()]).outputs


@dataclass(frozen=True)
class StandardizeGradient(Composite):
    """(dy, y, scales) -> (dx)."""

    groups: int

    def decompose(self, gradient: Value, result: Value, scales: Value) -> Value:
        dy, y = _grouped(gradient, self.groups), _grouped(result, self.groups)
        through_moments = dy.mean(_WITHIN_GROUP, keepdims=True) + y * (dy * y).mean(_WITHIN_GROUP, keepdims=True)
        return scales[:, None, :, None] * (dy - through_moments)


def standardize(graph: Graph, source: Value, groups: int, epsilon: float) -> Value:
    outputs = [source.like(), Value((source.shape[0], groups))]
    return graph.add(Standardize(groups, epsilon), [source], outputs).output()


@dataclass(frozen=True)
class ChannelWindowSum(Composite):
    """(x) -> (y), where channel c of y is the sum of x's channels c − before to c + after that exist."""

    before: int
    after: int

    def decompose(self, source: Value) -> Value:
        def margin(length: int) -> list[Value]:
            return [zeros(active_graph(), Value((*source.shape[:-1], length)))] if length else []

        padded = concatenate([*margin(self.before), source, *margin(self.after)])
        first, *others = (padded[..., at : at + source.channels] for at in range(self.before + self.after + 1))
        return sum(others, first)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [channel_window_sum(graph, gradient, self.after, self.before)]


def channel_window_sum(graph: Graph, source: Value, before: int, after: int) -> Value:
    return graph.add(ChannelWindowSum(before, after), [source], [source.like()]).output()


@dataclass(frozen=True)
class LogSoftmax(Composite):
    """(x) -> (x − log Σ exp x) over the channels of each row, finite for any finite x. Both are float32."""

    def decompose(self, source: Value) -> Value:
        shifted = source - source.max(-1, keepdims=True)
        return shifted - apply(log, apply(exp, shifted).sum(-1, keepdims=True))

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return graph.add(LogSoftmaxGradient(), [gradient, node.output()], [gradient.like()]).outputs


@dataclass(frozen=True)
class LogSoftmaxGradient(Composite):
    """(dy, y) -> (dx), all float32."""

    def decompose(self, gradient: Value, result: Value) -> Value:
        return gradient - apply(exp, result) * gradient.sum(-1, keepdims=True)


def log_softmax(graph: Graph, source: Value) -> Value:
    return graph.add(LogSoftmax(), [source], [source.like()]).output()

"""Normalisations that look at one sample at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.engine.graph.core import Graph, Node, Op, Slots, Value


@dataclass(frozen=True)
class Standardize(Op):
    """(x) -> (y, scales). Each sample's group of neighbouring channels gets mean 0 and variance 1.

    `scales` is float32 (N, groups): 1 / sqrt(biased variance + epsilon).
    """

    groups: int
    epsilon: float

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        op = StandardizeGradient(self.groups)
        return graph.add(op, [gradient, *node.outputs], [gradient.like()]).outputs


@dataclass(frozen=True)
class StandardizeGradient(Op):
    """(dy, y, scales) -> (dx), which is scale · (dy − mean(dy) − y · mean(dy·y)) within each group."""

    groups: int


def standardize(graph: Graph, source: Value, groups: int, epsilon: float) -> Value:
    outputs = [source.like(), Value((source.shape[0], groups))]
    return graph.add(Standardize(groups, epsilon), [source], outputs).output()


@dataclass(frozen=True)
class ChannelWindowSum(Op):
    """(x) -> (y), where channel c of y is the sum of x's channels c − before to c + after that exist."""

    before: int
    after: int

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [channel_window_sum(graph, gradient, self.after, self.before)]


def channel_window_sum(graph: Graph, source: Value, before: int, after: int) -> Value:
    return graph.add(ChannelWindowSum(before, after), [source], [source.like()]).output()


@dataclass(frozen=True)
class LogSoftmax(Op):
    """(x) -> (x − log Σ exp x) over the channels of each row, finite for any finite x. Both are float32."""

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return graph.add(LogSoftmaxGradient(), [gradient, node.output()], [gradient.like()]).outputs


@dataclass(frozen=True)
class LogSoftmaxGradient(Op):
    """(dy, y) -> (dy − exp(y) · Σ dy), all float32."""


def log_softmax(graph: Graph, source: Value) -> Value:
    return graph.add(LogSoftmax(), [source], [source.like()]).output()

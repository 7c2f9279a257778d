"""Batch normalisation while training, in two passes each way. Per-channel vectors are float32 (C,).

With x̂ = (x − mean) / sqrt(variance + epsilon), the result is activation(x̂·weight + bias + skip).
Inference, and a frozen layer, need none of this: they are a scale and a shift.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Op, Slots, Value, active_graph
from singa.engine.graph.expression import RELU, Expression, derivative, operand
from singa.engine.graph.ops.elementwise import formula_node

SumOverWorkers = Callable[[Graph, Sequence[Value]], Sequence[Value]]


@dataclass(frozen=True)
class Moments(Composite):
    """(x) -> (mean, variance) over the rows. The variance is biased, and stays right when the mean is large."""

    def decompose(self, source: Value) -> tuple[Value, Value]:
        mean = source.mean(_rows(source))
        return mean, ((source - mean) ** 2).mean(_rows(source))


@dataclass(frozen=True)
class Normalize(Composite):
    """(x, mean, variance, weight, bias, skip?) -> (y, mask?).

    `activation` is a formula of operand 0. With a skip it is ReLU or absent. Only ReLU has a mask: uint8
    (rows, ceil(C / 8)), where bit k of byte j says that channel 8j + k is above 0, and spare bits are 0.
    """

    epsilon: float
    count: int
    """How many rows the moments were taken over, on all workers."""
    activation: Expression | None = None
    sum_over_workers: SumOverWorkers | None = None
    """Set when the moments are shared between workers. Kernels ignore it."""
    optional_outputs = (1,)

    def decompose(
        self, source: Value, mean: Value, variance: Value, weight: Value, bias: Value, skip: Value | None
    ) -> tuple[Value, Value]:
        result = (source - mean) / (variance + self.epsilon) ** 0.5 * weight + bias
        result = _activated(result + skip if skip else result, self.activation)
        return result, active_graph().add(PackMask(), [result], [relu_mask(result)]).output()

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        source, mean, variance, weight, bias, skip = node.inputs
        assert source is not None
        mask = node.outputs[1]
        activation = None if self.activation == RELU else self.activation
        # Masking again is cheaper than storing the masked gradient, unless the skip branch needs it anyway.
        stores = activation is not None or (skip is not None and mask is not None)
        passed = gradient.like() if stores else None
        sums: Sequence[Value] = [Value((source.channels,)), Value((source.channels,))]
        graph.add(
            NormalizeSums(self.epsilon, activation),
            [gradient, None, mask, source, mean, variance, weight, bias],
            [passed, *sums],
        )
        if passed is not None:
            gradient, mask = passed, None
        bias_gradient, weight_gradient = sums
        result = None
        if wanted[0]:
            if self.sum_over_workers is not None:
                sums = self.sum_over_workers(graph, sums)
            inputs = [gradient, mask, source, mean, variance, weight, *sums]
            result = graph.add(NormalizeGradient(self.epsilon, self.count), inputs, [source.like()]).output()
        # The result already includes the paths through the mean and the variance.
        return [result, None, None, weight_gradient, bias_gradient, gradient]

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 5), (0, 0)]


@dataclass(frozen=True)
class NormalizeSums(Composite):
    """(dy, more_dy?, mask?, x, mean, variance, weight, bias) -> (g?, Σg, Σg·x̂), summed over the rows.

    g is dy + more_dy, made 0 where the mask's bit is 0, or times the slope of `activation` at x̂·weight + bias.
    """

    epsilon: float
    activation: Expression | None = None
    optional_outputs = (0,)

    def decompose(self, gradient: Value, more: Value | None, mask: Value | None, *norm: Value) -> tuple[Value, ...]:
        source, mean, variance, weight, bias = norm
        standard = (source - mean) / (variance + self.epsilon) ** 0.5
        passed = _masked(gradient + more if more else gradient, mask)
        if self.activation is not None:
            passed *= _activated(standard * weight + bias, derivative(self.activation, operand(0)))
        return passed, passed.sum(_rows(source)), (passed * standard).sum(_rows(source))

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0), (0, 1)]


@dataclass(frozen=True)
class NormalizeGradient(Composite):
    """(dy, mask?, x, mean, variance, weight, Σg, Σg·x̂) -> (dx)."""

    epsilon: float
    count: int

    def decompose(self, gradient: Value, mask: Value | None, *others: Value) -> Value:
        source, mean, variance, weight, total, weighted_total = others
        scale = (variance + self.epsilon) ** -0.5
        through_moments = (total + (source - mean) * scale * weighted_total) / self.count
        return weight * scale * (_masked(gradient, mask) - through_moments)

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0), (0, 2)]


@dataclass(frozen=True)
class PackMask(Op):
    """(y) -> (mask), as `Normalize` lays it out. Only the reference needs it: other devices' fused kernels do it."""


@dataclass(frozen=True)
class ApplyMask(Op):
    """(dy, mask) -> (dy where the mask's bit is set, else 0). Likewise."""


def _rows(source: Value) -> range:
    return range(len(source.shape) - 1)


def _activated(source: Value, formula: Expression | None) -> Value:
    if formula is None:
        return source
    graph, result = active_graph(), source.like()
    graph.nodes.append(formula_node([formula], [source], [result], graph.label))
    return result


def _masked(gradient: Value, mask: Value | None) -> Value:
    return active_graph().add(ApplyMask(), [gradient, mask], [gradient.like()]).output() if mask else gradient


def moments(graph: Graph, source: Value) -> tuple[Value, Value]:
    mean, variance = Value((source.channels,)), Value((source.channels,))
    graph.add(Moments(), [source], [mean, variance])
    return mean, variance


def relu_mask(source: Value) -> Value:
    return Value((source.rows, -(-source.channels // 8)), "uint8")

"""Ops that only the GPU passes make."""

from collections.abc import Iterable
from dataclasses import dataclass

from singa.engine.graph.core import Node, Op
from singa.engine.graph.expression import Expression
from singa.engine.graph.ops.batch_norm import NormalizeGradient
from singa.engine.graph.ops.window import Window


@dataclass(frozen=True)
class ElementwiseMany(Op):
    """Independent `Elementwise` nodes that share a kernel, in one launch. It has all their inputs and outputs."""

    members: tuple[Node, ...]

    def flops(self, node: Node) -> int:
        return sum(member.op.flops(member) for member in self.members)


@dataclass(frozen=True)
class MaxPoolThen(Op):
    """`MaxPool`, and a formula of its result, which is operand 0."""

    window: Window
    formula: Expression


@dataclass(frozen=True)
class MaxPoolGradientOf(Op):
    """(operands..., winners) -> (dx): `MaxPoolGradient` of a formula of operands of the winners' shape."""

    window: Window
    formula: Expression


@dataclass(frozen=True)
class NormalizeBoth(Op):
    """`Normalize`, whose skip is followed by a mean, variance, weight and bias that normalise it first."""

    epsilon: float
    activation: Expression | None


@dataclass(frozen=True)
class NormalizeGradientThrough(Op):
    """(the inputs of `NormalizeGradient`, bias) -> (dx). dy passes the norm's ReLU, though there is no mask."""

    norm: NormalizeGradient

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return self.norm.overwrites(node)


@dataclass(frozen=True)
class Unfold(Op):
    """(x) -> (y), whose channels are those of the window's pixels, row by row, with zeros for the padding."""

    window: Window

"""What happens to a gradient before the optimizer sees it: first the constraint, then the regularizer."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from singa.engine.graph.expression import Expression, clamp, minimum, sign
from singa.engine.parts import NonNegative, Part, Positive


class Regularizer(Part, kind="regularizer"):
    """A penalty on the weights. Its gradient is added; the reported loss leaves it out."""

    coefficient: NonNegative
    """The penalty's weight."""

    def gradient(self, weight: Expression) -> Expression:
        raise NotImplementedError


class L1(Regularizer, type="l1"):
    """coefficient · |w|."""

    def gradient(self, weight: Expression) -> Expression:
        return sign(weight)


class L2(Regularizer, type="l2"):
    """coefficient · w² / 2."""

    def gradient(self, weight: Expression) -> Expression:
        return weight


class Constraint(Part, kind="constraint"):
    """A limit on gradients."""

    measures: ClassVar[Literal["tensor", "all"] | None] = None
    """Which gradients' Euclidean norm `factor` gets, if it is used."""

    def factor(self, norm: Expression) -> Expression:
        raise NotImplementedError

    def limit(self, gradient: Expression) -> Expression:
        return gradient


class ClipValue(Constraint, type="clip_value"):
    """Keeps each element of the gradient between two bounds."""

    threshold: float
    """The upper bound."""
    low: float | None = None
    """The lower bound. The default is −threshold."""

    @property
    def lower_bound(self) -> float:
        return -self.threshold if self.low is None else self.low

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.lower_bound >= self.threshold:
            raise ValueError("`threshold` must be above the lower bound.")
        return self

    def limit(self, gradient: Expression) -> Expression:
        return clamp(gradient, self.lower_bound, self.threshold)


class ClipNorm(Constraint, type="clip_norm"):
    """Scales down each tensor's gradient whose norm is over a threshold."""

    measures: ClassVar[Literal["tensor", "all"]] = "tensor"

    threshold: Positive
    """The largest norm."""

    def factor(self, norm: Expression) -> Expression:
        return minimum(self.threshold / (norm + 1e-6), 1)


class ClipGlobalNorm(ClipNorm, type="clip_global_norm"):
    """Scales down all the gradients that it governs when their norm together is over a threshold."""

    measures = "all"

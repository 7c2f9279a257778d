"""The element-wise optimizers. Defaults are PyTorch's, and SINGA's forms are keys."""

from typing import Self

from pydantic import model_validator

from singa.engine.graph.expression import Expression, maximum, sqrt
from singa.engine.parts import BelowOne, NonNegative, Positive, Share
from singa.engine.updater.base import Optimizer, require_partner
from singa.engine.updater.update import Update


def _moving_average(update: Update, name: str, keep: float, new: Expression) -> Expression:
    return update.store(name, keep * update.state(name) + (1 - keep) * new)


class _Momentum(Optimizer):
    momentum: BelowOne
    """How much of the velocity is kept."""
    rate_in_velocity: bool = False
    """Accumulate rate · gradient, as SINGA 0.3 and 1 do. It differs only while the rate changes."""

    @model_validator(mode="after")
    def _velocity_is_kept(self) -> Self:
        require_partner(self, "momentum", "rate_in_velocity")
        return self

    def descend(self, update: Update, intake: Expression | float, look_ahead: bool) -> None:
        push = update.rate * update.gradient if self.rate_in_velocity else update.gradient
        if self.momentum:
            velocity = update.store("velocity", self.momentum * update.state("velocity") + intake * push)
            push = push + self.momentum * velocity if look_ahead else velocity
        update.weight -= push if self.rate_in_velocity else update.rate * push


class Sgd(_Momentum, type="sgd"):
    """v ← momentum · v + (1 − dampening) · g, then w ← w − rate · v."""

    momentum: BelowOne = 0
    dampening: Share = 0
    """How much of each new gradient is left out of the velocity."""
    dampen_first_step: bool = False
    """Dampen the first gradient too, as SINGA 3 does."""
    nesterov: bool = False
    """Step by g + momentum · v, as the `nesterov` optimizer does."""

    @model_validator(mode="after")
    def _keys_take_effect(self) -> Self:
        require_partner(self, "momentum", "dampening", "nesterov")
        require_partner(self, "dampening", "dampen_first_step")
        if self.dampening and self.nesterov:
            raise ValueError("`nesterov` cannot be combined with `dampening`.")
        return self

    def coefficients(self, step: int) -> dict[str, float]:
        return {"intake": 1 - self.dampening if step or self.dampen_first_step else 1} if self.dampening else {}

    def apply(self, update: Update) -> None:
        self.descend(update, update.coefficient("intake") if self.dampening else 1, self.nesterov)


class Nesterov(_Momentum, type="nesterov"):
    """v ← momentum · v + g, then w ← w − rate · (g + momentum · v)."""

    momentum: BelowOne = 0.9

    def apply(self, update: Update) -> None:
        self.descend(update, 1, look_ahead=True)


class _Adaptive(Optimizer):
    epsilon: Positive = 1e-8
    """Keeps the divisor above 0."""
    epsilon_inside_root: bool = False
    """Divide by sqrt(s + epsilon) instead of sqrt(s) + epsilon, as SINGA's AdaGrad and RMSProp do."""

    def root(self, squares: Expression) -> Expression:
        return sqrt(squares + self.epsilon) if self.epsilon_inside_root else sqrt(squares) + self.epsilon


class Adagrad(_Adaptive, type="adagrad"):
    """s ← s + g², then w ← w − rate · g / (sqrt(s) + epsilon)."""

    epsilon: Positive = 1e-10
    """Keeps the divisor above 0."""

    def apply(self, update: Update) -> None:
        squares = update.store("squares", update.state("squares") + update.gradient * update.gradient)
        update.weight -= update.rate * update.gradient / self.root(squares)


class RmsProp(_Adaptive, type="rmsprop"):
    """s ← rho · s + (1 − rho) · g², then w ← w − rate · g / (sqrt(s) + epsilon)."""

    rho: BelowOne = 0.99
    """How much of the mean square is kept. PyTorch calls it alpha."""
    momentum: BelowOne = 0
    """Momentum on the scaled gradient."""

    def apply(self, update: Update) -> None:
        squares = _moving_average(update, "squares", self.rho, update.gradient * update.gradient)
        direction = update.gradient / self.root(squares)
        if self.momentum:
            direction = update.store("velocity", self.momentum * update.state("velocity") + direction)
        update.weight -= update.rate * direction


class Adadelta(Optimizer, type="adadelta"):
    """Scales the gradient by the ratio of recent steps' size to recent gradients' size (Zeiler, 2012)."""

    learning_rate: NonNegative = 1
    """The step size, before the schedule."""
    rho: BelowOne = 0.9
    """How much of both mean squares is kept."""
    epsilon: Positive = 1e-6
    """Added to both, inside the roots."""

    def apply(self, update: Update) -> None:
        squares = _moving_average(update, "squares", self.rho, update.gradient * update.gradient)
        delta = update.gradient * sqrt(update.state("deltas") + self.epsilon) / sqrt(squares + self.epsilon)
        _moving_average(update, "deltas", self.rho, delta * delta)
        update.weight -= update.rate * delta


class Adam(_Adaptive, type="adam"):
    """Steps by the gradient's moving mean over its moving root mean square (Kingma and Ba, 2015)."""

    learning_rate: NonNegative = 1e-3
    """The step size, before the schedule."""
    beta1: BelowOne = 0.9
    """How much of the mean is kept."""
    beta2: BelowOne = 0.999
    """How much of the mean square is kept."""

    def coefficients(self, step: int) -> dict[str, float]:
        return {"unbias_mean": 1 / (1 - self.beta1 ** (step + 1)), "unbias_squares": 1 / (1 - self.beta2 ** (step + 1))}

    def apply(self, update: Update) -> None:
        mean = _moving_average(update, "mean", self.beta1, update.gradient)
        squares = _moving_average(update, "squares", self.beta2, update.gradient * update.gradient)
        size = update.rate * update.coefficient("unbias_mean")
        update.weight -= size * mean / self.root(squares * update.coefficient("unbias_squares"))


class AdamW(Adam, type="adamw"):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    decouples_decay = True

    weight_decay: NonNegative = 0.01
    """Each step shrinks the weights by rate · weight_decay."""


class Adamax(Optimizer, type="adamax"):
    """Adam with the largest recent gradient in place of the root mean square."""

    learning_rate: NonNegative = 2e-3
    """The step size, before the schedule."""
    beta1: BelowOne = 0.9
    """How much of the mean is kept."""
    beta2: BelowOne = 0.999
    """How much of the maximum is kept."""
    epsilon: Positive = 1e-8
    """Keeps the divisor above 0."""
    bias_correction: bool = True
    """SINGA 0.3 has none."""

    def coefficients(self, step: int) -> dict[str, float]:
        return {"unbias_mean": 1 / (1 - self.beta1 ** (step + 1)) if self.bias_correction else 1}

    def apply(self, update: Update) -> None:
        mean = _moving_average(update, "mean", self.beta1, update.gradient)
        peak = update.store("peak", maximum(abs(update.gradient) + self.epsilon, self.beta2 * update.state("peak")))
        update.weight -= update.rate * update.coefficient("unbias_mean") * mean / peak

"""Learning-rate schedules. Each gives the factor that multiplies the rate, as a function of the step alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from singa.engine.parts import Count, NonNegative, Part, Positive, Share, Spec, Whole


@dataclass(frozen=True)
class Clock:
    """How long an epoch and the run are, in steps."""

    steps_per_epoch: int
    total_steps: int

    def steps(self, steps: float | None, epochs: float | None, otherwise: float = 0) -> float:
        """A length that a job may give in either unit."""
        if steps is not None:
            return steps
        return otherwise if epochs is None else epochs * self.steps_per_epoch


def check_units(spec: Spec, steps_key: str, epochs_key: str, required: bool = False) -> None:
    given = [getattr(spec, key) is not None for key in (steps_key, epochs_key)]
    if all(given):
        raise ValueError(f"Give `{steps_key}` or `{epochs_key}`, not both.")
    if required and not any(given):
        raise ValueError(f"Give `{steps_key}` or `{epochs_key}`.")


class Schedule(Part, kind="schedule"):
    """How the learning rate changes. The step counts from 0."""

    default_type = "constant"

    warmup_steps: Whole | None = None
    """The rate first rises in a line, to its full value at the last of these steps."""
    warmup_epochs: NonNegative | None = None
    """The same, in epochs."""

    @model_validator(mode="after")
    def _one_warmup(self) -> Self:
        check_units(self, "warmup_steps", "warmup_epochs")
        return self

    @property
    def follows_run_length(self) -> bool:
        return False

    def factor(self, step: int, clock: Clock) -> float:
        raise NotImplementedError

    def warmup(self, clock: Clock) -> float:
        return clock.steps(self.warmup_steps, self.warmup_epochs)

    def flaw(self, clock: Clock) -> str | None:
        """A warning, if a run of this length will not follow the schedule as it was surely meant."""
        warmup = math.ceil(self.warmup(clock))
        if warmup > 1 and 0 < clock.total_steps <= warmup:
            return f"The run ends within the schedule's warm-up of {warmup:,} steps, so the rate only rises."
        return None

    def at(self, step: int, clock: Clock) -> float:
        return min(1, (step + 1) / max(self.warmup(clock), 1)) * self.factor(step, clock)


class ConstantRate(Schedule, type="constant"):
    """The rate stays as it is."""

    def factor(self, step: int, clock: Clock) -> float:
        return 1


class _Descent(Schedule):
    final: NonNegative = 0
    """The factor at the end, where it then stays."""
    steps: Count | None = None
    """The step at which it ends. The default is the run's end. It starts when the warm-up ends."""
    epochs: Positive | None = None
    """The same, in epochs."""

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        check_units(self, "steps", "epochs")
        for unit in ("steps", "epochs"):
            if (getattr(self, unit) or math.inf) <= (getattr(self, f"warmup_{unit}") or 0):
                raise ValueError(f"`{unit}` counts from the run's start, so it must be more than `warmup_{unit}`.")
        return self

    @property
    def follows_run_length(self) -> bool:
        return self.steps is None and self.epochs is None

    def flaw(self, clock: Clock) -> str | None:
        if clock.steps(self.steps, self.epochs, math.inf) <= self.warmup(clock) < clock.total_steps:
            return "The schedule ends within its own warm-up, so the rate then drops to `final` at once."
        return super().flaw(clock)

    def progress(self, step: int, clock: Clock) -> float:
        start, end = self.warmup(clock), clock.steps(self.steps, self.epochs, clock.total_steps)
        return min(1, max(0, step - start) / max(end - start, 1))


class Cosine(_Descent, type="cosine"):
    """Half a cosine wave, from 1 down to `final`."""

    def factor(self, step: int, clock: Clock) -> float:
        return self.final + (1 - self.final) * (1 + math.cos(math.pi * self.progress(step, clock))) / 2


class Linear(_Descent, type="linear"):
    """A straight line from 1 to `final`."""

    def factor(self, step: int, clock: Clock) -> float:
        return 1 + (self.final - 1) * self.progress(step, clock)


class PiecewiseLinear(Schedule, type="piecewise_linear"):
    """Straight lines through points."""

    points: Annotated[list[tuple[Share, NonNegative]], Field(min_length=1)]
    """[share of the run, factor] pairs in rising order, such as [[0, 0.2], [0.25, 1], [1, 0]]."""

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if any(first[0] >= second[0] for first, second in pairwise(self.points)):
            raise ValueError("The points' first numbers must rise.")
        return self

    @property
    def follows_run_length(self) -> bool:
        return True

    def factor(self, step: int, clock: Clock) -> float:
        shares, factors = zip(*self.points, strict=True)
        return float(np.interp(step / max(clock.total_steps, 1), shares, factors))


class _Periodic(Schedule):
    gamma: Annotated[float, Field(gt=0, le=1)] = 0.1
    """What each period multiplies the rate by."""
    every_steps: Count | None = None
    """The period."""
    every_epochs: Positive | None = None
    """The same, in epochs."""

    @model_validator(mode="after")
    def _one_period(self) -> Self:
        check_units(self, "every_steps", "every_epochs", required=True)
        return self

    def periods(self, step: int, clock: Clock) -> float:
        return step / max(clock.steps(self.every_steps, self.every_epochs), 1)


class Step(_Periodic, type="step"):
    """gamma ^ floor(step / period)."""

    def factor(self, step: int, clock: Clock) -> float:
        return self.gamma ** math.floor(self.periods(step, clock))


class Exponential(_Periodic, type="exponential"):
    """gamma ^ (step / period), without steps."""

    def factor(self, step: int, clock: Clock) -> float:
        return math.pow(self.gamma, self.periods(step, clock))


class MultiStep(Schedule, type="multi_step"):
    """The rate drops at given moments."""

    at_steps: list[Whole] | None = None
    """The moments, in rising order."""
    at_epochs: list[NonNegative] | None = None
    """The same, in epochs."""
    gamma: Annotated[float, Field(gt=0, le=1)] | None = None
    """What each moment multiplies the rate by. The default is 0.1."""
    factors: list[NonNegative] | None = None
    """Instead of `gamma`, the factor from each moment on."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_units(self, "at_steps", "at_epochs", required=True)
        check_units(self, "gamma", "factors")
        moments = self.at_steps or self.at_epochs or []
        if not moments or any(first >= second for first, second in pairwise(moments)):
            raise ValueError("Give one or more moments, in rising order.")
        if self.factors is not None and len(self.factors) != len(moments):
            raise ValueError(f"There are {len(self.factors)} factors for {len(moments)} moments.")
        return self

    def factor(self, step: int, clock: Clock) -> float:
        moments: Sequence[float] = self.at_steps or [epoch * clock.steps_per_epoch for epoch in self.at_epochs or []]
        passed = sum(moment <= step for moment in moments)
        return [1, *self.factors][passed] if self.factors else (self.gamma or 0.1) ** passed


class Inverse(Schedule, type="inverse"):
    """(1 + gamma · step) ^ −power."""

    gamma: NonNegative
    """How fast time passes."""
    power: NonNegative = 1
    """The exponent."""

    def factor(self, step: int, clock: Clock) -> float:
        return math.pow(1 + self.gamma * step, -self.power)


class InverseTime(Schedule, type="inverse_time"):
    """1 / (1 + step / time_constant)."""

    time_constant: Positive
    """The step at which the rate has halved."""

    def factor(self, step: int, clock: Clock) -> float:
        return 1 / (1 + step / self.time_constant)

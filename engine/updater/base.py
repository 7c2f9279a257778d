"""What an optimizer is: the `updater` block of a job, and a rule written as formulas."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from singa.engine.errors import UserError
from singa.engine.parts import BelowOne, Count, NonNegative, Part, Positive, Spec, Whole
from singa.engine.updater.penalties import Constraint, Regularizer
from singa.engine.updater.schedules import Clock, Schedule, check_units
from singa.engine.updater.update import Update


def require_partner(spec: Spec, partner: str, *keys: str) -> None:
    """Refuses keys that are switched on while the one that they modify is off."""
    for key in keys:
        if getattr(spec, key) and not getattr(spec, partner):
            raise ValueError(f"`{key}` has no effect without `{partner}`.")


class Group(Spec):
    """Tensors with settings of their own. What a group leaves out comes from the updater."""

    match: Annotated[list[str], Field(min_length=1)]
    """Patterns for layers or tensors, such as `head` or `*.bias`."""
    learning_rate_multiplier: NonNegative = 1
    """Multiplies the rate."""
    weight_decay_multiplier: NonNegative = 1
    """Multiplies the weight decay and the regularizer."""
    optimizer: "Optimizer | None" = None
    """Another rule, with its own rate and decay."""
    schedule: Schedule | None = None
    """Replaces the updater's."""
    regularizer: Regularizer | None = None
    """Replaces the updater's."""
    constraint: Constraint | None = None
    """Replaces the updater's."""
    freeze_after_steps: Whole | None = None
    """The tensors stop training after this many steps, and then cost no gradient."""
    freeze_after_epochs: Positive | None = None
    """The same, in epochs."""

    @model_validator(mode="after")
    def _keys_in_their_place(self) -> Self:
        check_units(self, "freeze_after_steps", "freeze_after_epochs")
        homes = dict.fromkeys(("schedule", "regularizer", "constraint"), "beside `optimizer` in the group")
        homes |= dict.fromkeys(("groups", "layer_decay", "accumulate", "ema"), "directly under `updater`")
        for key, home in homes.items():
            if getattr(self.optimizer, key, None) is not None:
                raise ValueError(f"A group's optimizer takes no `{key}`. Put it {home}.")
        return self


class Optimizer(Part, kind="optimizer"):
    """How gradients change the weights."""

    default_type = "sgd"
    decouples_decay: ClassVar[bool] = False
    """The weights shrink by rate · weight_decay, instead of the decay passing through the rule."""
    needs_matrices: ClassVar[bool] = False

    learning_rate: NonNegative = 0.01
    """The step size, before the schedule."""
    weight_decay: NonNegative = 0
    """Times the weight, it is added to the gradient."""
    schedule: Schedule | None = None
    """How the rate changes."""
    regularizer: Regularizer | None = None
    """A penalty on the weights."""
    constraint: Constraint | None = None
    """A limit on the gradients."""
    groups: list[Group] | None = None
    """Other settings for some tensors. Each tensor belongs to the first group that matches it."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] | None = None
    """Each block's rate is this much of the next one's, and the last layer has the whole. A block is a layer with
    filters, or all that share a number in their names, such as `layer1.0`."""
    accumulate: Count | None = None
    """Average the gradients of this many batches for each step."""
    ema: BelowOne | None = None
    """Keep a moving average of the weights with this decay, and evaluate that."""
    ema_warmup: bool | None = None
    """Cap the decay at (1 + step) / (10 + step), so that the average spans about the last tenth of the run at most.
    It is on unless it is false."""

    @model_validator(mode="after")
    def _keys_have_partners(self) -> Self:
        require_partner(self, "ema", "ema_warmup")
        return self

    @model_validator(mode="after")
    def _groups_have_decay(self) -> Self:
        for place, group in enumerate(self.groups or []):
            decays = (group.optimizer or self).weight_decay or group.regularizer or self.regularizer
            if group.weight_decay_multiplier != 1 and not decays:
                message = "This has no effect without a `weight_decay` or a `regularizer` to multiply. Remove it."
                raise UserError(message, ("groups", place, "weight_decay_multiplier"))
        return self

    def schedule_flaws(self, clock: Clock) -> list[str]:
        """Not mistakes, as a short trial of a long job is a usual thing."""
        schedules = [self.schedule, *(group.schedule for group in self.groups or [])]
        return list(dict.fromkeys(flaw for schedule in schedules if schedule and (flaw := schedule.flaw(clock))))

    def warmup_steps(self, clock: Clock) -> float:
        return self.schedule.warmup(clock) if self.schedule else 0

    def coefficients(self, step: int) -> dict[str, float]:
        """Numbers that depend on the step (from 0), which the rule reads with `update.coefficient`."""
        return {}

    def apply(self, update: Update) -> None:
        """Changes `update.weight`, and any state."""
        raise NotImplementedError

"""The `train` and `evaluation` blocks of a job."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from singa.engine.parts import Count, NonNegative, Spec, Whole
from singa.engine.updater.schedules import check_units

USUAL_EPOCHS = 10


class EarlyStopping(Spec):
    patience: Count = 5
    """Stop after this many evaluations in a row without an improvement of `snapshot.best_metric`."""
    min_change: NonNegative = 0
    """A smaller improvement does not count."""


class TrainSpec(Spec):
    epochs: NonNegative | None = None
    """How many passes over the data. The default is 10."""
    steps: Whole | None = None
    """How many updates, instead of `epochs`. 0 saves the initial weights."""
    early_stopping: EarlyStopping | None = None
    """Stop when the validation result no longer improves."""
    deterministic: bool = False
    """On CUDA, give the same bits in every run, at some cost in speed. Other devices always do."""
    winograd: bool = True
    """On the CPU, compute 3 x 3 convolutions by Winograd's method, which is faster and rounds a little more."""

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        check_units(self, "steps", "epochs")
        return self

    def total_steps(self, steps_per_epoch: int) -> int:
        if self.steps is not None:
            return self.steps
        # Rounding first keeps 1.1 epochs of 10 steps from becoming 12.
        return math.ceil(
            round(min((USUAL_EPOCHS if self.epochs is None else self.epochs) * steps_per_epoch, 2**31 - 1), 6)
        )


class EvaluationSpec(Spec):
    every_epochs: Whole | None = None
    """How often training evaluates. It always does at the end; 0 means only then. The default is 1, or 0 where
    there is nothing but training data."""
    threshold: Literal["auto"] | Annotated[float, Field(gt=0, lt=1)] | None = None
    """Of two classes, say the rarer from this probability on. `auto` chooses it on the validation split, for the best
    F2. The scores stay as they are."""
    flip: bool = False
    """Test-time augmentation: also show the net each picture's mirror image, and average its outputs."""
    shift: Whole = 0
    """Test-time augmentation: also show each picture moved this many pixels up-left and down-right, filled by
    reflection. Those two views together weigh as much as the plain one."""

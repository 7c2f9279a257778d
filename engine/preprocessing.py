"""What turns users' data into the net's input, and the net's output into answers. It travels in the snapshot."""

from operator import gt
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, model_validator

from singa.engine.arrays import Array
from singa.engine.parts import Count, Positive, Spec

Task = Literal["classification", "multi_label", "regression"]


class Preprocessing(Spec):
    # A later release may add keys without a new snapshot format.
    model_config = ConfigDict(extra="ignore")

    reader: str
    """The kind of source that the net was trained on: `arrays`, `photos` or `table`."""
    recipe: dict[str, Any] = {}
    """What that reader chose or learned from the training data, as JSON: the resize rule, the columns."""
    stored_shape: tuple[Count, ...]
    """One decoded sample: (H, W, C), or (features,)."""
    stored_type: Literal["uint8", "float32"]
    sample_shape: tuple[Count, ...]
    """What the net sees. Where it is smaller than the stored picture, evaluation takes the centre."""
    divisor: Positive
    """255 for pictures in bytes, else 1. The input is (raw / divisor − mean) / std."""
    mean: tuple[float, ...]
    std: tuple[Positive, ...]
    """One of each for every channel or feature."""
    task: Task
    outputs: tuple[str, ...]
    """The class names, or the names of the values to predict."""
    target_mean: tuple[float, ...] = (0.0,)
    target_std: tuple[Positive, ...] = (1.0,)
    """For regression, the net learns (target − target_mean) / target_std."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        stored, seen = self.stored_shape, self.sample_shape
        if (
            len(stored) not in (1, 3)
            or len(seen) != len(stored)
            or seen[-1] != stored[-1]
            or any(map(gt, seen, stored))
        ):
            raise ValueError(f"A sample of {seen} cannot be taken from one of {stored}.")
        if not len(self.mean) == len(self.std) == stored[-1]:
            raise ValueError("There must be a mean and a deviation for each channel.")
        if not self.outputs or not {len(self.target_mean), len(self.target_std)} <= {1, len(self.outputs)}:
            raise ValueError("The outputs and their scales do not agree.")
        return self

    def scale_and_shift(self) -> tuple[Array, Array]:
        """The normalisation as raw · scale + shift."""
        mean, std = np.array(self.mean), np.array(self.std)
        return 1 / (self.divisor * std), -mean / std

    def centre(self) -> tuple[int, int]:
        """The top and left of the part of a stored picture that evaluation takes."""
        if len(self.stored_shape) == 1:
            return 0, 0
        return (self.stored_shape[0] - self.sample_shape[0]) // 2, (self.stored_shape[1] - self.sample_shape[1]) // 2

    def dense_targets(self, targets: Array) -> Array:
        """A split's targets as the float32 rows that losses take: one-hot, 0 or 1 a label, or scaled values."""
        if self.task == "classification" and targets.dtype.kind in "iu":
            rows = np.zeros((targets.size, len(self.outputs)), np.float32)
            rows[np.arange(targets.size), targets.ravel()] = 1
            return rows.reshape(*targets.shape, len(self.outputs))
        scaled: Array = (targets - np.array(self.target_mean)) / np.array(self.target_std)
        return scaled.astype(np.float32)

    def in_target_units(self, rows: Array) -> Array:
        """Undoes the scaling of regression targets."""
        restored: Array = rows * np.array(self.target_std) + np.array(self.target_mean)
        return restored

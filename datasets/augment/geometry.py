"""Augmentations that only choose pixels. They become `Placement` columns, and the device does the work."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from singa.datasets.augment.base import Augmentation
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.graph.ops.feeding import Border, Placement
from singa.engine.parts import Count, Share, Whole
from singa.engine.randomness import generator, uniform_draws


@dataclass
class Views:
    """How each of many samples is taken, as the augmentations so far have left it."""

    columns: Array
    """int32 (len(Placement), samples)."""
    height: int
    width: int

    @classmethod
    def whole(cls, count: int, shape: Shape) -> Self:
        columns = np.zeros((len(Placement), count), np.int32)
        columns[[Placement.ROW_STEP, Placement.COLUMN_STEP]] = 1
        return cls(columns, *shape[:2]) if len(shape) == 3 else cls(columns, 1, 1)


@dataclass(frozen=True)
class Draws:
    """One augmentation's randomness for consecutive places in training."""

    seed: int
    purpose: str
    first_position: int
    epoch: int
    samples: Array
    """Which training sample is at each place."""
    sample_count: int

    def uniform(self) -> Array:
        """Four rows of numbers in [0, 1), with a column for each place."""
        return uniform_draws(self.seed, self.purpose, self.first_position, len(self.samples)).T

    def lasting_coins(self) -> Array:
        """A coin toss for each place's sample that is the same in every epoch."""
        coins: Array = _coins(self.seed, self.purpose, self.sample_count)[self.samples]
        return coins


@lru_cache(maxsize=4)
def _coins(seed: int, purpose: str, count: int) -> Array:
    return generator(seed, purpose, "lasting").random(count) < 0.5


def _below(draws: Array, limit: int) -> Array:
    return (draws * limit).astype(np.int32)


class Placing(Augmentation):
    @abstractmethod
    def place(self, views: Views, draws: Draws) -> None:
        """Changes the views in place."""


class RandomCrop(Placing, type="random_crop"):
    """Takes a window at a random place of the padded picture. At the picture's own size, that is a shift."""

    padding: Whole = 0
    """Pixels added on each side first."""
    border: Border = "zeros"
    """What the padding holds: black; the mirror image without (`reflect`) or with (`symmetric`) the edge pixel;
    or the edge pixel."""
    size: Count | tuple[Count, Count] | None = None
    """The side, or the height and width, of a window smaller than the picture. Evaluation takes the centre."""

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if not self.padding and self.size is None:
            raise ValueError("random_crop needs `padding` or `size`, as in {type: random_crop, padding: 4}.")
        return self

    def _window(self, height: int, width: int) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else self.size or (height, width)

    def shape_after(self, shape: Shape, dtype: str) -> Shape:
        height, width, channels = super().shape_after(shape, dtype)
        window = self._window(height, width)
        pictures = f"pictures of {height} x {width}"
        if window[0] > height or window[1] > width:
            raise UserError(f"A crop of {window[0]} x {window[1]} does not fit in {pictures}. Lower `size`.")
        if window == (height, width) and not self.padding:
            raise UserError(f"This crop would always take the whole of {pictures}. Lower `size`, or add `padding`.")
        if self.padding >= max(height, width):
            raise UserError(f"With a padding of {self.padding}, a crop could miss {pictures} altogether. Lower it.")
        return (*window, channels)

    def place(self, views: Views, draws: Draws) -> None:
        height, width = self._window(views.height, views.width)
        down, across, *_ = draws.uniform()
        down = _below(down, views.height - height + 2 * self.padding + 1) - self.padding
        across = _below(across, views.width - width + 2 * self.padding + 1) - self.padding
        views.columns[Placement.TOP] += views.columns[Placement.ROW_STEP] * down
        views.columns[Placement.LEFT] += views.columns[Placement.COLUMN_STEP] * across
        views.height, views.width = height, width


class Flip(Placing, type="flip"):
    """Mirrors pictures."""

    repeatable: ClassVar[bool] = True

    direction: Literal["horizontal", "vertical"] = "horizontal"
    """`horizontal` swaps left and right."""
    probability: Share = 0.5
    """The chance that a picture is mirrored."""
    alternate: bool = False
    """Mirror a random half in the first epoch, then each picture in every second epoch."""

    @model_validator(mode="after")
    def _alternates_evenly(self) -> Self:
        if self.alternate and self.probability != 0.5:
            raise ValueError("An alternating flip mirrors each picture half of the time. Remove `probability`.")
        return self

    def place(self, views: Views, draws: Draws) -> None:
        if self.alternate:
            chosen = draws.lasting_coins() ^ bool(draws.epoch % 2)
        else:
            chosen = draws.uniform()[0] < self.probability
        if self.direction == "horizontal":
            start, step, length = Placement.LEFT, Placement.COLUMN_STEP, views.width
        else:
            start, step, length = Placement.TOP, Placement.ROW_STEP, views.height
        turned = views.columns[step] * chosen
        views.columns[start] += turned * (length - 1)
        views.columns[step] -= 2 * turned


class Cutout(Placing, type="cutout"):
    """Blanks a square around a random pixel of the picture that the net sees. It is 0 after normalising."""

    size: Count | None = None
    """The square's side. The default is half the picture's shorter side."""
    probability: Share = 1.0
    """The chance that a picture gets one."""

    def shape_after(self, shape: Shape, dtype: str) -> Shape:
        height, width, _ = super().shape_after(shape, dtype)
        if self.size is not None and self.size >= max(height, width):
            raise UserError(f"A cutout of {self.size} could hide all of a {height} x {width} picture. Lower `size`.")
        return shape

    def place(self, views: Views, draws: Draws) -> None:
        side = self.size or max(1, min(views.height, views.width) // 2)
        down, across, chance, _ = draws.uniform()
        top, left = _below(down, views.height) - side // 2, _below(across, views.width) - side // 2
        rows, columns = np.clip([top, top + side], 0, views.height), np.clip([left, left + side], 0, views.width)
        views.columns[Placement.CUT_TOP :] = np.concatenate([rows, columns]) * (chance < self.probability)

"""Augmentations that mix each sample, and its target, with another of the batch. They become `Mixture` columns."""

import math
from abc import abstractmethod
from typing import NamedTuple

from numpy.random import Generator

from singa.datasets.augment.base import Augmentation
from singa.engine.arrays import Shape
from singa.engine.parts import Positive, Share


class Mix(NamedTuple):
    """One step's `Mixture` columns. The default takes nothing of the partner."""

    share: float = 0.0
    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    def partner_weight(self, height: int, width: int) -> float:
        return self.share * (self.bottom - self.top) * (self.right - self.left) / (height * width)


class Mixing(Augmentation):
    suits_masks = False

    probability: Share = 1.0
    """The chance that a step is mixed. With both mixup and cutmix, each step first picks one of the two."""

    @abstractmethod
    def mix(self, random: Generator, height: int, width: int) -> Mix: ...


class Mixup(Mixing, type="mixup"):
    """Blends each sample and its target with another of the batch. It suits tables too."""

    alpha: Positive = 0.2
    """Each step draws the partner's share from Beta(alpha, alpha)."""

    def shape_after(self, shape: Shape, dtype: str) -> Shape:
        return shape

    def mix(self, random: Generator, height: int, width: int) -> Mix:
        return Mix(random.beta(self.alpha, self.alpha), 0, height, 0, width)


class Cutmix(Mixing, type="cutmix"):
    """Pastes in a box from another picture of the batch, and mixes the targets by area."""

    alpha: Positive = 1.0
    """Each step draws the box's share of the area from Beta(alpha, alpha), before the edges cut it."""

    def mix(self, random: Generator, height: int, width: int) -> Mix:
        scale = math.sqrt(random.beta(self.alpha, self.alpha))
        return Mix(1.0, *_span(random, height, scale), *_span(random, width, scale))


def _span(random: Generator, length: int, scale: float) -> tuple[int, int]:
    size = round(length * scale)
    start = int(random.integers(length)) - size // 2
    return max(start, 0), min(start + size, length)

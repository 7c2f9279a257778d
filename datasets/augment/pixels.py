"""Augmentations that compute new pixels. Threads do them with Pillow, ahead of the step."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from singa.datasets.augment.base import Augmentation
from singa.datasets.samples import Samples
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.parts import Positive, Share

if TYPE_CHECKING:
    from PIL.Image import Image

AreaShare = Annotated[float, Field(gt=0, le=1)]


class Retouching(Augmentation):
    def shape_after(self, shape: Shape, dtype: str) -> Shape:
        channels = super().shape_after(shape, dtype)[-1]
        if dtype != "uint8" or channels not in (1, 3):
            raise UserError(
                f"{self.type_name} needs grey or RGB pictures in bytes (uint8), but these are {dtype} with "
                f"{channels} channel(s). Remove it, or store the pictures that way."
            )
        return shape

    def retouch(self, picture: "Image", random: Generator) -> "Image":
        """The changed picture, at the same size."""
        return picture


class RandomResizedCrop(Retouching, type="random_resized_crop"):
    """Takes a region of random size and shape from the original picture, and scales it to the samples' size."""

    scale: tuple[AreaShare, AreaShare] = (0.08, 1.0)
    """The least and the most of the picture's area."""
    ratio: tuple[Positive, Positive] = (3 / 4, 4 / 3)
    """The least and the most of the region's width over its height."""

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        if self.scale[0] > self.scale[1] or self.ratio[0] > self.ratio[1]:
            raise ValueError("Give the smaller number first in `scale` and in `ratio`.")
        return self

    def region(self, random: Generator, width: int, height: int) -> tuple[float, float, float, float]:
        for _ in range(10):
            area = width * height * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            across, down = max(1.0, math.sqrt(area * ratio)), max(1.0, math.sqrt(area / ratio))
            if across <= width and down <= height:
                break
        else:  # The picture is too narrow for that area: take the largest region of an allowed shape.
            across, down = min(width, height * self.ratio[1]), min(height, width / self.ratio[0])
        left, top = random.uniform(0, width - across), random.uniform(0, height - down)
        return left, top, min(left + across, width), min(top + down, height)


class Rotation(Retouching, type="rotation"):
    """Turns pictures about their centre. The corners become black."""

    degrees: Annotated[float, Field(gt=0, le=180)] = 15.0
    """The largest angle, either way."""

    def retouch(self, picture: "Image", random: Generator) -> "Image":
        from singa.datasets.augment import effects

        return effects.rotate(picture, random.uniform(-self.degrees, self.degrees))


class ColorJitter(Retouching, type="color_jitter"):
    """Changes brightness, contrast, saturation and hue, in a random order. Grey pictures get the first two."""

    brightness: Share = 0.4
    """The factor lies within this much of 1."""
    contrast: Share = 0.4
    """As `brightness`."""
    saturation: Share = 0.4
    """As `brightness`."""
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The largest turn of the colour wheel, either way, as a share of the whole."""

    def retouch(self, picture: "Image", random: Generator) -> "Image":
        from singa.datasets.augment import effects

        changes = [
            (effects.brighten, self.brightness),
            (effects.raise_contrast, self.contrast),
            (effects.saturate, self.saturation),
            (effects.turn_hue, self.hue),
        ]
        for index in random.permutation(len(changes)):
            effect, most = changes[index]
            if most:
                amount = random.uniform(-most, most)
                picture = picture if _is_mask(picture) else effect(picture, amount)
        return picture


class RandAugment(Retouching, type="rand_augment"):
    """Applies a few of fourteen changes of geometry and colour, picked at random (Cubuk and others, 2019)."""

    operations: Annotated[int, Field(ge=1, le=100)] = 2
    """How many changes a picture gets."""
    magnitude: Annotated[float, Field(ge=0, le=30)] = 9.0
    """Their strength, from 0 to 30."""

    def retouch(self, picture: "Image", random: Generator) -> "Image":
        from singa.datasets.augment.effects import GEOMETRIC, RAND_AUGMENT

        for _ in range(self.operations):
            choice, sign = int(random.integers(len(RAND_AUGMENT))), 1 if random.random() < 0.5 else -1
            if choice in GEOMETRIC or not _is_mask(picture):
                picture = RAND_AUGMENT[choice](picture, self.magnitude / 30 * sign)
        return picture


def _is_mask(picture: "Image") -> bool:
    """Masks come as indices, which Pillow moves without blending."""
    return picture.mode == "P"


def retouched(samples: Samples, index: int, steps: Sequence[Retouching], random: Generator) -> Array:
    """One sample after the steps. A resized crop comes first, so that it can use the original's detail."""
    crop = next((step for step in steps if isinstance(step, RandomResizedCrop)), None)
    picture = samples.picture(index, partial(crop.region, random) if crop else None)
    for step in steps:
        picture = step.retouch(picture, random)
    return np.asarray(picture).reshape(samples.shape)

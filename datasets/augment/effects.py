"""Changes to one grey or RGB picture. An amount of 0 changes nothing.

Levels are mapped with NumPy: Pillow builds its look-up tables in Python, which takes several times as long on a
small picture and keeps other threads waiting.
"""

from collections.abc import Callable

import numpy as np
from PIL import ImageEnhance
from PIL.Image import Image, Resampling, Transform, fromarray, merge

from singa.engine.arrays import Array

_LEVELS = np.arange(256)


def brighten(picture: Image, amount: float) -> Image:
    return ImageEnhance.Brightness(picture).enhance(1 + amount)


def raise_contrast(picture: Image, amount: float) -> Image:
    return ImageEnhance.Contrast(picture).enhance(1 + amount)


def saturate(picture: Image, amount: float) -> Image:
    return ImageEnhance.Color(picture).enhance(1 + amount)


def sharpen(picture: Image, amount: float) -> Image:
    return ImageEnhance.Sharpness(picture).enhance(1 + amount)


def turn_hue(picture: Image, turns: float) -> Image:
    if picture.mode != "RGB":
        return picture
    hue, *others = picture.convert("HSV").split()
    turned = ((_LEVELS + round(turns * 255)) % 255).astype(np.uint8)
    return merge("HSV", [fromarray(turned.take(np.asarray(hue))), *others]).convert("RGB")


def stretch_levels(picture: Image) -> Image:
    """Makes each channel's darkest level black and its lightest white."""

    def table(counts: Array) -> Array:
        darkest, lightest = np.flatnonzero(counts)[[0, -1]]
        return _LEVELS if darkest == lightest else (_LEVELS - darkest) * 255 // (lightest - darkest)

    return _map_levels(picture, table)


def equalize(picture: Image) -> Image:
    """Spreads each channel's levels so that they are about equally common."""

    def table(counts: Array) -> Array:
        step = (counts.sum() - counts[np.flatnonzero(counts)[-1]]) // 255
        return (step // 2 + counts.cumsum() - counts) // step if step else _LEVELS

    return _map_levels(picture, table)


def _map_levels(picture: Image, table: Callable[[Array], Array]) -> Image:
    """`table` gives a channel's new levels from its histogram."""
    pixels = np.array(picture)
    for channel in pixels.reshape(picture.width * picture.height, -1).T:
        channel[:] = np.minimum(table(np.bincount(channel, minlength=256)), 255).take(channel)
    return fromarray(pixels)


def posterize(picture: Image, dropped_bits: int) -> Image:
    return fromarray(np.asarray(picture) & np.uint8(256 - 2**dropped_bits))


def solarize(picture: Image, amount: float) -> Image:
    """Inverts that share of the levels, from white down."""
    pixels = np.asarray(picture)
    return fromarray(np.where(pixels >= round(256 * (1 - amount)), ~pixels, pixels))


def rotate(picture: Image, degrees: float) -> Image:
    return picture.rotate(degrees, Resampling.BILINEAR)


def _shear(picture: Image, across: float, down: float) -> Image:
    matrix = (1, across, -across * picture.height / 2, down, 1, -down * picture.width / 2)
    return picture.transform(picture.size, Transform.AFFINE, matrix, Resampling.BILINEAR)


def _shift(picture: Image, across: float, down: float) -> Image:
    matrix = (1, 0, round(across * picture.width), 0, 1, round(down * picture.height))
    return picture.transform(picture.size, Transform.AFFINE, matrix)


RAND_AUGMENT: tuple[Callable[[Image, float], Image], ...] = (
    lambda picture, _: picture,
    lambda picture, _: stretch_levels(picture),
    lambda picture, _: equalize(picture),
    lambda picture, strength: _shear(picture, 0.3 * strength, 0),
    lambda picture, strength: _shear(picture, 0, 0.3 * strength),
    lambda picture, strength: _shift(picture, 0.45 * strength, 0),
    lambda picture, strength: _shift(picture, 0, 0.45 * strength),
    lambda picture, strength: rotate(picture, 30 * strength),
    lambda picture, strength: brighten(picture, 0.9 * strength),
    lambda picture, strength: raise_contrast(picture, 0.9 * strength),
    lambda picture, strength: saturate(picture, 0.9 * strength),
    lambda picture, strength: sharpen(picture, 0.9 * strength),
    lambda picture, strength: posterize(picture, round(4 * abs(strength))),
    lambda picture, strength: solarize(picture, abs(strength)),
)
"""Each takes a strength from −1 to 1."""
GEOMETRIC = range(3, 8)
"""The places of those that move pixels."""

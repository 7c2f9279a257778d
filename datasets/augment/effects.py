"""Changes to one grey or RGB picture. An amount of 0 changes nothing."""

from collections.abc import Callable

from PIL import ImageEnhance, ImageOps
from PIL.Image import Image, Resampling, Transform, merge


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
    shift = round(turns * 255)
    return merge("HSV", [hue.point([(level + shift) % 255 for level in range(256)]), *others]).convert("RGB")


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
    lambda picture, _: ImageOps.autocontrast(picture),
    lambda picture, _: ImageOps.equalize(picture),
    lambda picture, strength: _shear(picture, 0.3 * strength, 0),
    lambda picture, strength: _shear(picture, 0, 0.3 * strength),
    lambda picture, strength: _shift(picture, 0.45 * strength, 0),
    lambda picture, strength: _shift(picture, 0, 0.45 * strength),
    lambda picture, strength: rotate(picture, 30 * strength),
    lambda picture, strength: brighten(picture, 0.9 * strength),
    lambda picture, strength: raise_contrast(picture, 0.9 * strength),
    lambda picture, strength: saturate(picture, 0.9 * strength),
    lambda picture, strength: sharpen(picture, 0.9 * strength),
    lambda picture, strength: ImageOps.posterize(picture, 8 - round(4 * abs(strength))),
    lambda picture, strength: ImageOps.solarize(picture, round(256 * (1 - abs(strength)))),
)
"""Each takes a strength from −1 to 1."""

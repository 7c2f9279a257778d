"""The one decoder. Training, evaluation and prediction all get their pixels here."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeGuard

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from singa.datasets.resize_rule import BACKGROUND, PADDING, ResizeRule
from singa.datasets.samples import Region
from singa.engine.arrays import Array

MOST_PIXELS = 150_000_000

# Not every format that Pillow knows: it would hand EPS, a program, to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_TIFF_YCBCR = 6
# JPEG's own reduction is coarse, so the last factor of two is left to the resampling filter.
_DRAFT_MARGIN = 2

# Pillow warns of odd metadata and of large pictures, which are both dealt with here. A filter that held only during
# a call would not be safe among threads.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")


Photo = str | Image.Image
"""A file's path, or a picture in memory."""


class BadPhoto(Exception):
    """A file that cannot be decoded. The text says why, and does not name the file."""


def decode(path: Photo, rule: ResizeRule, region: Region | None = None) -> Image.Image:
    """The photo upright, opaque and at the rule's size. A region of it, if given, is stretched to that size."""
    with _opened(path) as stored:
        photo = _as_ycbcr(stored) if _is_mistaken_for_rgb(stored) else stored
        orientation = _orientation(photo)
        width, height = photo.size[:: -1 if orientation in _SIDEWAYS else 1]
        box, size = (region(width, height), rule.size) if region else rule.place(width, height)
        spare = min((box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1])
        exact = None if region else rule.published_steps(width, height)
        factor = 1 if exact else _draft(photo, spare / _DRAFT_MARGIN)
        picture = _opaque(photo, rule).convert("L") if rule.channels == 1 else _opaque(photo, rule)
        if orientation in _TURNS:
            picture = picture.transpose(_TURNS[orientation])
        left, top, right, bottom = (edge / factor for edge in box)
        inside = (max(left, 0), max(top, 0), min(right, picture.width), min(bottom, picture.height))
        method = Image.Resampling[rule.resample.upper()]
        picture = picture.resize(exact[0], method).crop(exact[1]) if exact else picture.resize(size, method, inside)
    return framed(picture if rule.channels == 1 or picture.mode == "RGB" else picture.convert("RGB"), rule.size)


def pixels(path: Photo, rule: ResizeRule) -> Array:
    return np.asarray(decode(path, rule)).reshape(rule.shape)


def photo_size(path: str) -> tuple[int, int] | None:
    """The stored width and height, from the header alone, or `None` if the file is no usable picture."""
    try:
        with _opened(path) as photo:
            return photo.size
    except BadPhoto:
        return None


def upright_size(path: Photo) -> tuple[int, int]:
    with _opened(path) as photo:
        return photo.size[::-1] if _orientation(photo) in _SIDEWAYS else photo.size


def upright(path: str) -> tuple[Image.Image, bool]:
    """The picture with its own values, and whether its format is JPEG."""
    with _opened(path) as photo:
        turn = _TURNS.get(_orientation(photo))
        return photo.copy() if turn is None else photo.transpose(turn), photo.format in ("JPEG", "MPO")


def deep_levels(path: str) -> tuple[float, float, int] | None:
    """Of a grey picture of over 8 bits: its darkest and lightest value, and its type's white."""
    with suppress(BadPhoto), _opened(path) as photo:
        if photo.mode.startswith(("I", "F")) and np.isfinite(values := np.asarray(photo)).all():
            return float(values.min()), float(values.max()), _white_of(photo)
    return None


@contextmanager
def _opened(path: Photo) -> Iterator[Image.Image]:
    too_large = f"it has over {MOST_PIXELS // 10**6} million pixels; scale it down"
    try:
        if isinstance(path, Image.Image):
            yield path.copy()  # Which keeps its EXIF, and leaves the caller's as it is.
            return
        # Given a name, Pillow would map an uncompressed file, and scramble a TIFF that lies on its side.
        with open(path, "rb") as file, Image.open(file, formats=_readable_formats()) as photo:  # noqa: PTH123
            if photo.width * photo.height > MOST_PIXELS:
                raise BadPhoto(too_large)
            yield photo
    except (BadPhoto, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise BadPhoto(too_large) from error
    except UnidentifiedImageError as error:
        raise BadPhoto(_what_it_is(str(path))) from error
    except Exception as error:  # On damaged bytes, Pillow's parsers raise errors of almost any type.
        raise BadPhoto(getattr(error, "strerror", None) or f"it is cut short or damaged ({error})") from error


@cache
def _readable_formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def _what_it_is(path: str) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        start = file.read(40)
    if not start:
        return "it is empty"
    if start[4:12] in _HEIC_BRANDS:
        return "it is HEIC; convert it to JPEG"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull`"
    return "it is not a picture in a known format"


def _is_mistaken_for_rgb(photo: Image.Image) -> TypeGuard[ImageFile]:
    """Before version 13, Pillow takes an uncompressed YCbCr TIFF for RGB with a fourth byte."""
    if not isinstance(photo, TiffImageFile) or photo.mode != "RGB" or photo.use_load_libtiff:
        return False
    return bool(photo.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == _TIFF_YCBCR)


def _as_ycbcr(photo: ImageFile) -> Image.Image:
    for place, tile in enumerate(photo.tile):
        assert isinstance(tile.args, tuple)
        photo.tile[place] = tile._replace(args=(tile.args[0].removesuffix("X"), *tile.args[1:]))
    return Image.merge("YCbCr", photo.split())


def _orientation(photo: Image.Image) -> int:
    if photo.format in ("TIFF", "PNG"):
        photo.load()  # Pillow turns a TIFF upright as it loads it, and a PNG may keep its EXIF after the pixels.
    try:
        return int(photo.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken metadata does not make the pixels bad.
        return 1


def _draft(photo: Image.Image, most: float) -> float:
    """Has a JPEG decoded up to `most` times smaller, which is far quicker. Returns the factor that it got."""
    width, height = photo.size
    drafted = photo.draft(None, (max(1, int(width / most)), max(1, int(height / most)))) if most >= 2 else None
    return width / drafted[1][2] if drafted else 1


def _opaque(photo: Image.Image, rule: ResizeRule) -> Image.Image:
    """In mode L or RGB."""
    if photo.mode.startswith(("I", "F")):
        return _in_bytes(photo, rule.levels)
    if photo.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", photo.size, BACKGROUND), photo.convert("RGBA")).convert("RGB")
    return photo if photo.mode in ("L", "RGB") else photo.convert("RGB")


def _white_of(photo: Image.Image) -> int:
    return 1 if photo.mode == "F" else 65535


def _in_bytes(photo: Image.Image, levels: tuple[float, float] | None) -> Image.Image:
    """Pillow's own conversion would clip deep grey values at 255."""
    values, (black, white) = np.asarray(photo).astype(np.float32), levels or (0, _white_of(photo))
    if not (np.isfinite(values).all() if levels else 0 <= values.min() <= values.max() <= white):
        raise BadPhoto(
            f"its values run from {values.min():g} to {values.max():g}; scale them to {black:g} to {white:g}"
        )
    values[values == photo.info.get("transparency", np.nan)] = white
    return Image.fromarray(np.rint((values - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8))


def framed(picture: Image.Image, size: tuple[int, int], ground: int = PADDING) -> Image.Image:
    if picture.size == size:
        return picture
    frame = Image.new(picture.mode, size, (ground,) * len(picture.mode))
    frame.paste(picture, ((size[0] - picture.width) // 2, (size[1] - picture.height) // 2))
    return frame

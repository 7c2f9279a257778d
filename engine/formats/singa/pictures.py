"""Pictures inside records. SINGA hands its tensors to OpenCV as they are, so channel 0 is the picture's blue."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from singa.engine.arrays import Array, Shape
from singa.engine.formats.singa.damage import Damage

MOST_PIXELS = 2**26
_MOST_PIXELS_A_BYTE = 2048
"""Twice what PNG makes of a blank picture. JPEG makes less."""
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")


def is_picture(content: bytes | memoryview) -> bool:
    return bytes(content[:8]).startswith(_SIGNATURES)


def picture_shape(content: bytes | memoryview, offset: int) -> Shape:
    """(H, W, C), from the header alone."""
    with _opened(content, offset) as picture:
        return picture.height, picture.width, 1 if picture.mode == "L" else 3


def decode_picture(content: bytes | memoryview, offset: int, shape: Shape, resizes: bool) -> Array:
    height, width, channels = shape
    with _opened(content, offset) as picture:
        if picture.size != (width, height) and not resizes:
            raise Damage(offset, f"a picture is {picture.height} x {picture.width}, and the first {height} x {width}")
        mode = "L" if channels == 1 else "RGB"
        fitted = picture if picture.mode == mode else picture.convert(mode)
        if fitted.size != (width, height):
            fitted = fitted.resize((width, height), Image.Resampling.BILINEAR)
        return np.frombuffer(fitted.tobytes("raw", "L" if channels == 1 else "BGR"), np.uint8).reshape(shape)


def encode_picture(sample: Array) -> bytes:
    """PNG, which loses nothing, and which OpenCV tells from JPEG by its content."""
    content = io.BytesIO()
    Image.fromarray(sample[..., 0] if sample.shape[-1] == 1 else sample[..., ::-1]).save(
        content, "PNG", compress_level=1
    )
    return content.getvalue()


@contextmanager
def _opened(content: bytes | memoryview, offset: int) -> Iterator[Image.Image]:
    try:
        picture = Image.open(io.BytesIO(content), formats=("PNG", "JPEG"))
        if picture.width * picture.height > min(MOST_PIXELS, _MOST_PIXELS_A_BYTE * len(content)):
            raise Damage(
                offset, f"a picture claims {picture.height} x {picture.width} pixels in {len(content):,} bytes"
            )
        yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise Damage(offset, "a record's picture is not a whole JPEG or PNG file") from error

"""What the values in a mask's file stand for."""

import re
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from singa.engine.arrays import Array
from singa.engine.parts import Spec

if TYPE_CHECKING:
    from PIL.Image import Image

COLOUR = 1 << 24
"""A colour that is no grey has this added to its three bytes."""
MOST_CLASSES = 254


def colour_values(pixels: Array) -> Array:
    red, green, blue = np.moveaxis(pixels.astype(np.int32), -1, 0)
    return np.asarray(np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue))


def _value_of(given: object) -> object:
    is_colour = isinstance(given, str) and re.fullmatch("#[0-9a-fA-F]{6}", given)
    return int(colour_values(np.array(list(bytes.fromhex(str(given)[1:]))))) if is_colour else given


MaskValue = Annotated[int, Field(ge=0, lt=2 * COLOUR), BeforeValidator(_value_of, json_schema_input_type=int | str)]


def value_text(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


class Legend(Spec):
    values: Annotated[list[MaskValue], Field(min_length=2, max_length=MOST_CLASSES)]
    """Of each class, in order."""
    ignored: MaskValue | None = None
    palette: list[int] | None = None
    """Set where the values are indices into it."""

    @property
    def places(self) -> dict[int, int]:
        """What each value is stored as. Tools write a foreground as 1 or as 255."""
        twins = {1: 2, 255: 2} if self.values in ([0, 1], [0, 255]) else {}
        return (
            twins
            | {value: place for place, value in enumerate(self.values, 1)}
            | ({} if self.ignored is None else {self.ignored: 0})
        )

    def picture(self, classes: Array) -> "Image":
        """The mask as training's files would have it."""
        from PIL import Image

        values = np.array(self.values)
        if values.max() >= COLOUR:
            colours = np.where(values[:, None] < COLOUR, values[:, None], values[:, None] >> [16, 8, 0] & 255)
            return Image.fromarray(colours.astype(np.uint8)[classes])
        picture = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16)[classes])
        if self.palette:
            picture.putpalette(self.palette)
        return picture

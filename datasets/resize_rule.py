"""The resize rule: how a photo of any shape becomes the picture that the net sees."""

from typing import Any, Literal

from pydantic import ConfigDict

from singa.engine.arrays import Shape
from singa.engine.parts import Count, Spec

Fit = Literal["crop", "pad", "stretch"]
Box = tuple[float, float, float, float]

USUAL_SIDE = 224
BACKGROUND = "white"
PADDING = 128

_STEPS = {
    "crop": "Take the largest centred part that has the proportions of {size}, and resize it to {size}.",
    "pad": f"Resize, keeping the proportions, to just fit {{size}}, and centre it on a ground of value {PADDING}.",
    "stretch": "Resize to {size}, whatever the proportions.",
}


class ResizeRule(Spec):
    model_config = ConfigDict(extra="ignore")

    height: Count
    width: Count
    fit: Fit = "crop"
    channels: Literal[1, 3] = 3
    levels: tuple[float, float] | None = None
    """The values of a grey picture of over 8 bits that become 0 and 255. The default is its type's whole range."""

    @property
    def size(self) -> tuple[int, int]:
        """In Pillow's order."""
        return self.width, self.height

    @property
    def shape(self) -> Shape:
        return self.height, self.width, self.channels

    def place(self, width: int, height: int) -> tuple[Box, tuple[int, int]]:
        """The part to take of a photo of this size, and the width and height to give that part."""
        scales = self.width / width, self.height / height
        if self.fit == "crop":
            left, top = (width - self.width / max(scales)) / 2, (height - self.height / max(scales)) / 2
            return (left, top, width - left, height - top), self.size
        fitted = max(1, round(width * min(scales))), max(1, round(height * min(scales)))
        return (0, 0, width, height), fitted if self.fit == "pad" else self.size

    def described(self) -> dict[str, Any]:
        """The rule for programs, and in words for whoever feeds an exported net."""
        return self.model_dump(exclude_none=True) | {
            "resample": "bilinear",
            "antialias": True,
            "steps": [
                "Turn the photo upright by its EXIF orientation.",
                *["If it is grey of over 8 bits, scale its `levels` to 0 and 255, and clip."] * bool(self.levels),
                f"Lay it over {BACKGROUND} if it has transparency, and convert it to 8-bit "
                + ("RGB." if self.channels == 3 else "grey."),
                _STEPS[self.fit].format(size=f"{self.width} wide by {self.height} high"),
            ],
        }

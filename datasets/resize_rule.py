"""The resize rule: how a photo of any shape becomes the picture that the net sees."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from singa.engine.arrays import Shape
from singa.engine.parts import Count, Spec

Fit = Literal["crop", "pad", "stretch"]
Resample = Literal["nearest", "lanczos", "bilinear", "bicubic"]
"""In the order of Pillow's numbers."""
Box = tuple[float, float, float, float]

USUAL_SIDE = 224
BACKGROUND = "white"
PADDING = 128
_MOST_ELONGATED = 16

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

    resample: Resample = "bilinear"
    kept: Annotated[float, Field(ge=0.25, le=1)] = 1
    """Of each side. The rest is a margin, which is cut off after resizing."""
    publisher: Literal["transformers", "timm"] | None = None
    """Whose steps are followed to the pixel. They resize the whole photo, and round its centre in two ways."""

    @property
    def size(self) -> tuple[int, int]:
        """In Pillow's order."""
        return self.width, self.height

    @property
    def shape(self) -> Shape:
        return self.height, self.width, self.channels

    def place(self, width: int, height: int) -> tuple[Box, tuple[int, int]]:
        """The part to take of a photo of this size, and the width and height to give that part."""
        scales = self.width / width / self.kept, self.height / height / self.kept
        if self.fit == "crop" or self.kept < 1:
            across, down = (max(scales), max(scales)) if self.fit == "crop" else scales
            left, top = (width - self.width / across) / 2, (height - self.height / down) / 2
            return (left, top, width - left, height - top), self.size
        fitted = max(1, round(width * min(scales))), max(1, round(height * min(scales)))
        return (0, 0, width, height), fitted if self.fit == "pad" else self.size

    def published_steps(self, width: int, height: int) -> tuple[tuple[int, int], Box] | None:
        """The size to give a whole photo, and the part to take of that. A thin strip would become too large."""
        if self.publisher is None or self.fit == "pad" or max(width, height) > _MOST_ELONGATED * min(width, height):
            return None
        across, down = (int(side / self.kept + 1e-6) for side in self.size)
        if self.fit == "crop":
            is_wide = width * down >= height * across
            across, down = (down * width // height, down) if is_wide else (across, across * height // width)
        spare = (across - self.width, down - self.height)
        left, top = (round(each / 2) if self.publisher == "timm" else each // 2 for each in spare)
        return (across, down), (left, top, left + self.width, top + self.height)

    def described(self) -> dict[str, Any]:
        """The rule for programs, and in words for whoever feeds an exported net."""
        whole, size = ([int(side / kept + 1e-6) for side in self.size] for kept in (self.kept, 1))
        return self.model_dump(exclude_none=True) | {
            "antialias": True,
            "steps": [
                "Turn the photo upright by its EXIF orientation.",
                *["If it is grey of over 8 bits, scale its `levels` to 0 and 255, and clip."] * bool(self.levels),
                f"Lay it over {BACKGROUND} if it has transparency, and convert it to 8-bit "
                + ("RGB." if self.channels == 3 else "grey."),
                _STEPS[self.fit].format(size="{} wide by {} high".format(*whole)),
                *["Take the central part that is {} wide by {} high.".format(*size)] * (whole != size),
            ],
        }

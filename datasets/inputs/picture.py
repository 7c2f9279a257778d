"""Pictures, from photos or from arrays."""

import logging
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from singa.datasets.augment.base import Augmentation, augmented_shape
from singa.datasets.examples import InputColumn, SampleColumn, Where
from singa.datasets.inputs.base import Input, Shown
from singa.datasets.resize_rule import ResizeRule
from singa.datasets.samples import Samples
from singa.datasets.spec import DataSpec
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.graph.ops.feeding import Placement
from singa.engine.text import quoted

logger = logging.getLogger(__name__)


class Picture(Input, type="picture"):
    """(H, W, C) in bytes or float32."""

    has_pixels = True
    reads = SampleColumn
    rank = 3

    resize: ResizeRule | None = None
    """For a net that was trained on photos."""
    range: tuple[float, float] | None = None
    """Of training pictures in floats. It tells how to scale photos for the net."""

    @classmethod
    def plain(cls, shape: Shape, augmentations: Sequence[Augmentation] = ()) -> Self:
        """For pictures in bytes that are not at hand."""
        seen, mean, std = augmented_shape(augmentations, shape, "uint8"), (0.5,) * shape[-1], (0.29,) * shape[-1]
        return cls(
            name="x", stored_shape=shape, stored_type="uint8", sample_shape=seen, divisor=255, mean=mean, std=std
        )

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return isinstance(column, SampleColumn) and len(column.shape) == cls.rank

    @classmethod
    def learn(cls, column: SampleColumn, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples]:
        own = {"resize": column.resize, "range": column.value_range(rows)}
        return cls.measured(column, column.samples(), rows, spec, is_first, **own)

    def carried(
        self, column: SampleColumn, rows: Array, spec: DataSpec, where: Where, is_first: bool
    ) -> tuple[Self, Samples]:
        """The pictures may have another size or number type."""
        samples, own = self._in_colour(column.samples()), {"resize": column.resize, "range": column.value_range(rows)}
        if spec.normalize != "auto" or samples.shape[-1] != self.stored_shape[-1]:
            return self.measured(column, samples, rows, spec, is_first, **own)
        fresh, _ = self.measured(column, samples, rows, spec.model_copy(update={"normalize": "none"}), is_first, **own)
        white, own_white = self._white(), fresh._white()
        if white is None or own_white is None:  # Pictures that their owner has standardised.
            return (fresh.with_moments(self.mean, self.std) if white == own_white else fresh), samples
        divisor = self.divisor * own_white / white
        return fresh.with_moments(self.mean, self.std).model_copy(update={"divisor": divisor}), samples

    def _white(self) -> float | None:
        low, high = self.range or (0, 255)
        return None if low < 0 or 1 < high < 32 or high > 255 else 1 if high <= 1 else 255

    def _in_colour(self, samples: Samples) -> Samples:
        return _GreyAsColour(samples) if (samples.shape[-1], self.stored_shape[-1]) == (1, 3) else samples

    def samples(self, column: SampleColumn, where: Where) -> Samples:
        samples = self._in_colour(column.samples())
        self.require_shape(samples.shape if samples.shape == self.stored_shape else column.shape, where)
        if samples.dtype == self.stored_type:
            return samples
        if self.stored_type == "float32":
            return _BytesAsFloats(samples, self._byte_scale(where))
        as_bytes = _FloatsAsBytes(samples, where)
        as_bytes.load(0)  # The usual mistake shows in any sample, and is then told before the work starts.
        return as_bytes

    def _byte_scale(self, where: Where) -> float:
        """What takes bytes to the range of the numbers that the net was trained on."""
        low, high = self.range or (0, 255)
        if self._white() == 1:
            logger.info("The net was trained on pixels from 0 to 1, so these pictures' bytes are divided by 255.")
            return 1 / 255
        if self._white() == 255:
            return 1
        raise UserError(
            f"{where(0)} is a picture in bytes, but the net was trained on numbers from {low:.3g} to "
            f"{high:.3g}, and how those were made is unknown. Give an .npz that is prepared in the same way."
        )

    def lack(self, place: str) -> UserError:
        return UserError(f"The net takes pictures as {quoted(self.name)}, and {place} has none for that input.")

    def photo_rule(self, place: str) -> ResizeRule:
        height, width, channels = self.stored_shape
        if channels not in (1, 3):
            raise UserError(f"This net takes pictures of {channels} channels, and photos have 1 or 3. Give it an .npz.")
        return self.resize or ResizeRule(height=height, width=width, channels=1 if channels == 1 else 3)

    def shown(self, samples: Array) -> Shown:
        if self.stored_type != "uint8":
            low, high = self.range or (samples.min(), samples.max())
            samples = (samples - low) * (255 / ((high - low) or 1))
        return Shown(pictures=samples.round().clip(0, 255).astype(np.uint8))

    def export_facts(self) -> dict[str, Any]:
        if self.stored_type != "uint8":
            return super().export_facts()
        facts = {"input": "Pictures as (N, C, H, W), from 0 to 255."}
        return facts | {"resize": self.resize.described()} if self.resize else facts

    def _corner(self) -> tuple[int, int]:
        return (self.stored_shape[0] - self.sample_shape[0]) // 2, (self.stored_shape[1] - self.sample_shape[1]) // 2

    def cropped(self, stored: Array) -> Array:
        (top, left), (height, width, _) = self._corner(), self.sample_shape
        return stored[:, top : top + height, left : left + width]

    def centred(self, count: int) -> Array:
        placements = super().centred(count)
        placements[:, [Placement.TOP, Placement.LEFT]] = self._corner()
        return placements


class _GreyAsColour(Samples):
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self.shape, self.dtype = (*samples.shape[:2], 3), samples.dtype

    def load(self, index: int) -> Array:
        return self._samples.load(index).repeat(3, axis=-1)


class _BytesAsFloats(Samples):
    def __init__(self, samples: Samples, scale: float) -> None:
        self._samples, self._scale = samples, np.float32(scale)
        self.shape, self.dtype = samples.shape, "float32"

    def load(self, index: int) -> Array:
        return self._samples.load(index).astype(np.float32) * self._scale


class _FloatsAsBytes(Samples):
    def __init__(self, samples: Samples, where: Where) -> None:
        self._samples, self._where = samples, where
        self.shape, self.dtype = samples.shape, "uint8"

    def load(self, index: int) -> Array:
        floats = self._samples.load(index)
        rounded = np.clip(floats, 0, 255).astype(np.uint8)
        if not np.array_equal(rounded, floats):
            raise UserError(
                f"{self._where(index)} holds numbers from {floats.min():.3g} to {floats.max():.3g}, but the net "
                "was trained on bytes. Give whole numbers from 0 to 255, without normalising them."
            )
        return np.asarray(rounded)

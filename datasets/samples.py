"""Decoded samples, in memory or on demand, and reading them in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np

from singa.datasets.prefetch import Work, filling, when_ready
from singa.engine.arrays import Array, Shape
from singa.engine.nn.ends import Batch

if TYPE_CHECKING:
    from PIL.Image import Image

Region = Callable[[int, int], tuple[float, float, float, float]]
"""Picks (left, top, right, bottom) within a picture of the given width and height."""


class Samples(ABC):
    """Decoded samples of one shape. Methods may be called from several threads at once."""

    shape: Shape
    """(H, W, C), or (features,)."""
    dtype: Literal["uint8", "float32"]

    @abstractmethod
    def load(self, index: int) -> Array:
        """One sample, as evaluation sees it."""

    def filling(self, batch: Array, rows: Array) -> list[Work]:
        """The work that puts the samples at `rows` into `batch`."""
        return filling(batch, lambda index: self.load(int(rows[index])))

    def array(self) -> Array | None:
        """All of them as (n, *shape), if they are in memory or fit a bounded cache."""
        return None

    def picture(self, index: int, region: Region | None = None) -> "Image":
        """For augmentations on the host: the uint8 sample, or a region of its original, at the samples' size."""
        from PIL import Image

        pixels = self.load(index)
        picture = Image.fromarray(pixels[..., 0] if self.shape[-1] == 1 else pixels)
        if region is None:
            return picture
        return picture.resize(picture.size, Image.Resampling.BILINEAR, region(*picture.size))


class ArraySamples(Samples):
    def __init__(self, array: Array) -> None:
        self._array = array
        self.shape = array.shape[1:]
        self.dtype = "uint8" if array.dtype == np.uint8 else "float32"

    def load(self, index: int) -> Array:
        sample: Array = self._array[index]
        return sample

    def filling(self, batch: Array, rows: Array) -> list[Work]:
        def copy() -> None:
            self._array.take(rows, axis=0, out=batch, mode="clip")  # The default mode copies twice.

        return [copy]

    def array(self) -> Array:
        return self._array


def empty_batch(columns: Mapping[str, Samples], count: int) -> Batch:
    return {name: np.empty((count, *samples.shape), samples.dtype) for name, samples in columns.items()}


def stored_batches(columns: Mapping[str, Samples], rows: Array, size: int) -> Iterator[Batch]:
    """The samples at `rows`. The last batch may be short."""

    def order(piece: Array) -> tuple[Batch, list[Work]]:
        batch = empty_batch(columns, len(piece))
        return batch, [work for name, samples in columns.items() for work in samples.filling(batch[name], piece)]

    pieces = (rows[start : start + size] for start in range(0, len(rows), size))
    arrays = {name: samples.array() for name, samples in columns.items() if isinstance(samples, ArraySamples)}
    if len(arrays) == len(columns):
        return ({name: array.take(piece, axis=0) for name, array in arrays.items()} for piece in pieces)
    return when_ready(map(order, pieces))


def narrowed(rows: Array) -> Array:
    """(n, k) numbers as float32; or as float64, where a column varies so little beside its size that it needs that."""
    with np.errstate(all="ignore"):
        narrow = np.ascontiguousarray(rows, np.float32)
        if rows.dtype.itemsize <= 2 or rows.dtype == np.float32 or np.isinf(narrow).any():
            return narrow
        return np.ascontiguousarray(rows, np.float64) if has_large_offset(rows).any() else narrow


def has_large_offset(rows: Array) -> Array:
    """For each column, whether float32 would leave it fewer than about a thousand steps."""
    low, high = (np.asarray(each.reduce(rows, axis=0), np.float64) for each in (np.fmin, np.fmax))
    spread, size = high - low, np.maximum(np.abs(low), np.abs(high))
    # Arithmetic leaves noise in the last digits of a constant.
    return np.asarray((spread > size * 1e-13) & (spread < size * 1e-4))

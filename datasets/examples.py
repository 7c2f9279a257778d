"""What every reader returns, so that splitting, normalising and batching are written once.

A reader is a function `(path, request) -> {split name: Examples}`. The split is "train" unless the source
itself sets some samples aside as "validation" or "test".
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from singa.engine.arrays import Array, Shape
from singa.engine.preprocessing import Preprocessing, Task

if TYPE_CHECKING:
    from PIL.Image import Image

    from singa.datasets.spec import DataSpec

SplitName = Literal["train", "validation", "test"]
Recipe = dict[str, Any]
Region = Callable[[int, int], tuple[float, float, float, float]]
"""Picks (left, top, right, bottom) within a picture of the given width and height."""


@dataclass(frozen=True)
class Request:
    spec: "DataSpec"
    known: Preprocessing | None = None
    """Set when the data is for a net that exists. The reader then follows its task and recipe."""
    needs_answers: bool = True
    """False for prediction, where the source may lack labels."""

    @property
    def task(self) -> Task | None:
        """The net's, else the job's. `None` leaves it to the targets."""
        if self.known:
            return self.known.task
        return None if self.spec.task == "auto" else self.spec.task

    @property
    def outputs(self) -> tuple[str, ...] | None:
        """The net's outputs, else the job's classes. `None` leaves them to the targets."""
        if self.known:
            return self.known.outputs
        return None if self.spec.classes is None or self.task == "regression" else tuple(self.spec.classes)


@dataclass(frozen=True)
class Answers:
    """What the net should say of each sample."""

    task: Task
    names: tuple[str, ...]
    """The classes or values, in this source's own order. They are matched to the net's by name."""
    values: Array
    """int32 (n,) places in `names` for one class a sample; otherwise float32 (n, len(names))."""


class Samples(ABC):
    """Decoded samples of one shape. Methods may be called from several threads at once."""

    shape: Shape
    """(H, W, C), or (features,)."""
    dtype: Literal["uint8", "float32"]

    @abstractmethod
    def load(self, index: int) -> Array:
        """One sample, as evaluation sees it."""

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

    def array(self) -> Array:
        return self._array


class Examples(ABC):
    """The samples at one place, listed and checked, before anything is learned from them."""

    reader: ClassVar[str]
    """Stored as `Preprocessing.reader`."""
    answers: Answers | None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """How a user would find the sample: its path, or `FILE:ROW`."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that changes when the samples or answers do, and not when they are moved or copied."""

    def learn(self, rows: Array) -> Recipe:
        """What decoding needs to know, taken from the training rows alone."""
        return {}

    @abstractmethod
    def samples(self, recipe: Recipe) -> Samples: ...

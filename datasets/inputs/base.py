"""The family of inputs: how a column is learned from, stored, entered into the graph, shown and exported."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from operator import gt
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, model_validator

from singa.datasets.augment.base import augmented_shape
from singa.datasets.examples import InputColumn, Where, digest
from singa.datasets.inputs.moments import given_moments, measured_moments
from singa.datasets.resize_rule import ResizeRule
from singa.datasets.samples import Samples, stored_batches
from singa.datasets.spec import DataSpec, Normalization
from singa.engine.arrays import Array, Shape, channels_first
from singa.engine.errors import UserError
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.ops.feeding import Border, Gather, Placement
from singa.engine.nn.columns import RawColumn
from singa.engine.nn.ends import Batch
from singa.engine.parts import Count, Part, Positive
from singa.engine.randomness import generator

MOST_SHOWN_COLUMNS = 20


@dataclass(frozen=True)
class Shown:
    """Some samples of one input, for people: as pictures in bytes, or as cells under headings."""

    pictures: Array | None = None
    cells: dict[str, list[str]] | None = None


class Input(Part, kind="input"):
    """What the net reads of each sample. It is learned from the training rows, and travels in the snapshot."""

    # A later release may add keys without a new snapshot format.
    model_config = ConfigDict(extra="ignore")
    is_named_in_jobs = False
    has_pixels: ClassVar[bool] = False
    reads: ClassVar[type[InputColumn]]
    rank: ClassVar[int] = 1
    """Of one sample."""

    name: str
    stored_shape: tuple[Count, ...]
    stored_type: Literal["uint8", "float32"]
    sample_shape: tuple[Count, ...]
    """What the net sees. Where it is smaller than the stored picture, evaluation takes the centre."""
    divisor: Positive
    """The net gets (stored / divisor − mean) / std."""
    mean: tuple[float, ...]
    std: tuple[Positive, ...]
    """One of each for every channel or feature."""

    @model_validator(mode="after")
    def _checked(self) -> Self:
        return self._consistent()

    def _consistent(self) -> Self:
        stored, seen = self.stored_shape, self.sample_shape
        if not len(stored) == len(seen) == self.rank or seen[-1] != stored[-1] or any(map(gt, seen, stored)):
            raise ValueError(f"A sample of {seen} cannot be taken from one of {stored}.")
        if not len(self.mean) == len(self.std) == (1 if self.vocabulary_size else stored[-1]):
            raise ValueError("There must be a mean and a deviation for each channel.")
        return self

    @property
    def vocabulary_size(self) -> int:
        return 0

    @property
    def shorter_lengths(self) -> Sequence[int]:
        return ()

    @staticmethod
    def for_column(column: InputColumn) -> "type[Input]":
        return next(member for member in Input.members.values() if member.suits(column))  # type: ignore[no-any-return]

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        """Whether a new net reads the column as this kind of input."""
        raise NotImplementedError

    @classmethod
    def learn(cls, column: Any, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples] | None:
        """From the training `rows` alone. `None` if a further input has nothing to learn from."""
        raise NotImplementedError

    def carried(self, column: Any, rows: Array, spec: DataSpec, where: Where, is_first: bool) -> tuple[Self, Samples]:
        """For a new run that starts from weights which were trained with this input."""
        samples = self.samples(column, where)
        if spec.normalize == "auto" or (spec.normalize != "none" and not is_first):
            augmented_shape(spec.augment if is_first else [], samples.shape, samples.dtype)
            return self.model_copy(update={"name": column.name}), samples
        own = {key: value for key, value in self if key not in Input.model_fields}
        return self.measured(column, samples, rows, spec, is_first, **own)

    def unscaled(self) -> Self:
        return self.with_moments([0.0], [1.0])

    def in_unit_range(self, samples: Samples, rows: Array) -> Self:
        """Scaled to lie between 0 and 1: a picture as a whole, and each of a row's numbers by itself."""
        if self.stored_type == "uint8" and self.has_pixels:
            return self.unscaled()
        low, high, axis = np.array(np.inf), np.array(-np.inf), None if self.has_pixels else 0
        for batch in stored_batches({"": samples}, rows, 1024):
            seen = self.cropped(batch[""]).reshape(-1, self.sample_shape[-1])
            low, high = np.minimum(low, seen.min(axis)), np.maximum(high, seen.max(axis))
        return self.with_moments(low.ravel().tolist(), np.where(high > low, high - low, 1).ravel().tolist())

    def with_moments(self, mean: Sequence[float], std: Sequence[float]) -> Self:
        channels = self.sample_shape[-1]
        return self.model_copy(
            update={"mean": (*mean,) * (channels // len(mean)), "std": (*std,) * (channels // len(std))}
        )

    def samples(self, column: Any, where: Where) -> Samples:
        """A column's samples in the shape and number type that the net was trained on."""
        raise NotImplementedError

    @property
    def column_names(self) -> list[str]:
        """The table columns that it is made of."""
        return []

    def lack(self, place: str) -> UserError:
        """For a source with no column that it can read."""
        raise NotImplementedError

    def shown(self, samples: Array) -> Shown:
        """`samples` are in stored units, at the size that the net sees."""
        raise NotImplementedError

    def export_facts(self) -> dict[str, Any]:
        return {"input": "Samples in the units of the training arrays, with any channels first."}

    def raw_columns(self) -> Sequence[RawColumn]:
        return ()

    def raw_example(self, count: int) -> Batch:
        return {}

    def places_by_column(self) -> dict[str, list[int]]:
        """Along the last axis of the stored samples, for each table column that can be shuffled by itself."""
        return {}

    def for_target(self, mean: Array, units: Array) -> Self:
        """Once it is known how the first target is scaled."""
        return self

    def naive_answers(self, samples: Samples, rows: Array) -> dict[str, Array]:
        """What can be said of the first target without a net, by the prefix of its figures."""
        return {}

    def photo_rule(self, place: str) -> ResizeRule:
        """How photos become its samples."""
        raise UserError(f"The net takes rows of numbers, and {place} is neither a table nor an .npz.")

    @classmethod
    def measured(
        cls, column: InputColumn, samples: Samples, rows: Array, spec: DataSpec, is_first: bool, **own: Any
    ) -> tuple[Self, Samples]:
        """Adds the shapes and moments to a member's `own` fields. Moments that the job gives are the first input's."""
        augmentations = spec.augment if is_first or cls.has_pixels else []
        sample_shape, channels = augmented_shape(augmentations, samples.shape, samples.dtype), samples.shape[-1]
        divisor = 255 if samples.dtype == "uint8" and cls.has_pixels else 1
        if isinstance(spec.normalize, Normalization) and is_first:
            mean, std = given_moments(spec.normalize, channels)
        elif spec.normalize == "none":
            mean, std = (0.0,) * channels, (1.0,) * channels
        else:
            identity = [column.digest(), repr(own), samples.shape, hashlib.sha256(rows.tobytes()).hexdigest()]
            mean, std = measured_moments(samples, rows, divisor, digest(identity))
        shapes: dict[str, Any] = {
            "stored_shape": samples.shape,
            "stored_type": samples.dtype,
            "sample_shape": sample_shape,
        }
        return cls(name=column.name, divisor=divisor, mean=mean, std=std, **shapes, **own), samples

    def require_shape(self, shape: Shape, where: Where) -> None:
        def text(shape: Shape) -> str:
            return " x ".join(map(str, channels_first(shape))) + " (channels first)" * (len(shape) == 3)

        if tuple(shape) != self.stored_shape:
            raise UserError(
                f"{where(0)} has the shape {text(shape)}, but the net was trained on {text(self.stored_shape)}. "
                "Give samples of that shape."
            )

    def scale_and_shift(self) -> tuple[Array, Array]:
        """The normalisation as stored · scale + shift."""
        mean, std = np.array(self.mean), np.array(self.std)
        return 1 / (self.divisor * std), -mean / std

    def cropped(self, stored: Array) -> Array:
        """The part of stored samples that evaluation takes."""
        return stored

    def normalised(self, stored: Array) -> Array:
        """Stored samples as evaluation gives them to the net."""
        # NumPy is several times quicker over whole rows than over each pixel's few channels.
        scale, shift = (np.full(self.sample_shape[-2:], each, np.float32) for each in self.scale_and_shift())
        scaled: Array = self.cropped(stored) * scale
        scaled += shift
        return scaled

    def store(self, capacity: int) -> Value:
        return Value((capacity, *self.stored_shape), self.stored_type, "samples", persistent=True)

    def enter(self, graph: Graph, store: Value, placements: Value, border: Border, dtype: DataType) -> Value:
        operands = [store, placements, *map(graph.constant, self.scale_and_shift())]
        return graph.add(Gather(border), operands, [Value((placements.shape[0], *self.sample_shape), dtype)]).output()

    def centred(self, count: int) -> Array:
        placements = np.zeros((count, len(Placement)), np.int32)
        placements[:, Placement.INDEX] = np.arange(count)
        placements[:, [Placement.ROW_STEP, Placement.COLUMN_STEP]] = 1
        return placements

    def example(self, count: int) -> Array:
        random, shape = generator(0, "samples"), (count, *self.stored_shape)
        if self.stored_type == "uint8":
            return random.integers(0, 256, shape, np.uint8)
        return ((random.standard_normal(shape) * self.std + self.mean) * self.divisor).astype(np.float32)

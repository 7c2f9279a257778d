"""Records as samples: a file is indexed in one pass, and a record is read again when it is wanted."""

import math
import os
import threading
import weakref
from abc import abstractmethod
from array import array
from pathlib import Path
from typing import Literal

import numpy as np

from singa.datasets.examples import SampleColumn, TargetColumn
from singa.datasets.samples import ArraySamples, Samples
from singa.datasets.sources.base import Request
from singa.datasets.targets.tasks import read_array
from singa.engine.arrays import Array, Shape, channels_last
from singa.engine.errors import RunError, UserError

RESIDENT_BYTES = 256 * 2**20
"""Samples that take no more than this are decoded once and kept."""
SHAPE_KEY = ("data", "shape")


class RecordColumn(SampleColumn):
    name = "x"
    target: TargetColumn | None
    dtype: Literal["uint8", "float32"]
    checksum: str

    def __init__(self, path: Path) -> None:
        self.path, self.target = path, None
        self.offsets, self.lengths, self.sample_keys = array("q"), array("q"), array("Q")
        self.low, self.high = math.inf, -math.inf
        # The file stays open, so a run goes on with the same records if another file takes its name.
        self.file = path.open("rb")
        weakref.finalize(self, self.file.close)
        self._lock, self._stamp = threading.Lock(), self._current_stamp()

    def __len__(self) -> int:
        return len(self.offsets)

    def digest(self) -> str:
        return self.checksum

    def keys(self) -> Array:
        return np.array(self.sample_keys, np.uint64)

    def value_range(self, rows: Array) -> tuple[float, float] | None:
        return (self.low, self.high) if self.dtype == "float32" else None

    def samples(self) -> Samples:
        if len(self) * math.prod(self.shape) * np.dtype(self.dtype).itemsize > RESIDENT_BYTES:
            return _OnDemand(self)
        return ArraySamples(self.decode_all())

    @abstractmethod
    def where(self, index: int) -> str: ...

    @abstractmethod
    def decode(self, index: int) -> Array: ...

    def decode_all(self) -> Array:
        samples = np.empty((len(self), *self.shape), self.dtype)
        for index in range(len(self)):
            samples[index] = self.decode(index)
        return samples

    def stored(self, index: int) -> bytes:
        with self._lock:
            if self._current_stamp() != self._stamp:
                raise RunError(f"{self.path} was changed while it was in use. Start again when it is complete.")
            self.file.seek(self.offsets[index])
            return self.file.read(self.lengths[index])

    def arranged(self, values: Array) -> Array:
        """Rows of values in SINGA's order, (C, H, W), as samples."""
        if len(self.shape) == 3:
            values = np.moveaxis(values.reshape(*values.shape[:-1], self.shape[2], *self.shape[:2]), -3, -1)
        return np.ascontiguousarray(values, self.dtype)

    def widen_range(self, values: Array) -> bool:
        """Whether the values are finite."""
        low, high = float(values.min()), float(values.max())
        self.low, self.high = min(self.low, low), max(self.high, high)
        return math.isfinite(low) and math.isfinite(high)

    def labelled(self, labels: Array, request: Request) -> TargetColumn:
        return read_array("y", labels, self.where, request.wanted())

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self.file.fileno())
        return status.st_size, status.st_mtime_ns


class _OnDemand(Samples):
    def __init__(self, column: RecordColumn) -> None:
        self._column, self.shape, self.dtype = column, column.shape, column.dtype

    def load(self, index: int) -> Array:
        return self._column.decode(index)


def sample_shape(declared: Shape) -> Shape:
    """SINGA's (C, H, W), (H, W) or (features,) as the engine keeps it."""
    return channels_last((1, *declared) if len(declared) == 2 else declared)


def given_shape(request: Request) -> Shape | None:
    shape = request.spec.shape
    if shape is not None and not 1 <= len(shape) <= 3:
        raise UserError("`shape` is [channels, height, width], [height, width] or [features].", SHAPE_KEY)
    return None if shape is None else sample_shape(tuple(shape))


def settled_shape(count: int, stored: Shape | None, request: Request, where: str) -> Shape:
    """The shape of `count` values. As in SINGA, the job's word goes before the file's."""
    if given := given_shape(request):
        if math.prod(given) != count:
            message = f"`shape` makes {math.prod(given):,} values, but {where} has {count:,}. Mend or remove it."
            raise UserError(message, SHAPE_KEY)
        return given
    if stored is None and (known := request.sample_input()) and math.prod(known.stored_shape) == count:
        return known.stored_shape
    return stored or (count,)

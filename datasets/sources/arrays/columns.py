"""Arrays as input columns: their axes, their number type, and the values that a net cannot take."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.datasets.examples import SampleColumn, Texts, TokenRows, Where
from singa.datasets.keys import keys_of_rows
from singa.datasets.samples import ArraySamples, narrowed
from singa.datasets.tables.columns import Column
from singa.datasets.tables.sheet import Sheet
from singa.datasets.tables.text import tidy
from singa.engine.arrays import Array, Shape, channels_last
from singa.engine.errors import UserError
from singa.engine.graph.ops.lookup import MOST_ROWS

MOST_CHANNELS = 4
"""An axis this short is taken for the channels."""
_MOST_COUNTED_FEATURES = 64
_LAYOUT = ("data", "layout")


@dataclass(eq=False)
class ArrayColumn(SampleColumn):
    name: str
    array: Array
    checksum: str

    def __post_init__(self) -> None:
        self.shape = self.array.shape[1:]

    def digest(self) -> str:
        return self.checksum

    def keys(self) -> Array:
        return keys_of_rows(self.array)

    def variety(self) -> float:
        if len(self.shape) > 1 or self.shape[0] > _MOST_COUNTED_FEATURES:
            return math.inf
        return math.prod(len(np.unique(feature)) for feature in self.array.T)

    def samples(self) -> ArraySamples:
        return ArraySamples(self.array if self.wide_values() is None else self.array.astype(np.float32))

    def wide_values(self) -> Array | None:
        return self.array if self.array.dtype == np.float64 else None

    def value_range(self, rows: Array) -> tuple[float, float] | None:
        if self.array.dtype == np.uint8:
            return None
        flat = self.array.reshape(len(self.array), -1)
        return float(flat.min(axis=1)[rows].min()), float(flat.max(axis=1)[rows].max())


def as_samples(array: Array, where: str, layout: str, expected: Shape | None) -> Array:
    """(n, features) in floats, or (n, H, W, C) in bytes or float32."""
    if array.dtype.kind not in "biuf":
        raise UserError(f"{where} holds {array.dtype.name}, but samples must be real numbers.")
    if not 1 <= array.ndim <= 4 or 0 in array.shape[1:]:
        raise UserError(
            f"{where} has the shape {array.shape}. Give (N, features), (N, H, W), (N, C, H, W) or (N, H, W, C)."
        )
    if array.ndim < 4 and layout != "auto" and expected is None:
        raise UserError(f"{where} has the shape {array.shape}, with no channels to place. Remove `layout`.", _LAYOUT)
    if array.ndim in (1, 3):
        array = array[..., None]
    elif array.ndim == 4 and _has_channels_first(array.shape, where, layout, expected):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim == 2:
        return narrowed(array)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 else np.float32)


def as_series(array: Array, where: str) -> Array:
    """float32 (n, T, C)."""
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or 0 in array.shape[1:]:
        raise UserError(f"{where} is {array.dtype.name} {array.shape}, but sequences are numbers (N, T) or (N, T, C).")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array.reshape(*array.shape[:2], -1), np.float32)


def as_tokens(name: str, array: Array, where: str, checksum: str) -> Texts | TokenRows:
    """Padding is moved to the end, wherever it stood."""
    if array.dtype.kind == "U" and array.ndim == 1:
        return Texts(name, array.tolist())
    is_whole = array.dtype.kind in "iu" or (
        array.dtype.kind == "f" and (np.isfinite(array) & (array == array.round())).all()
    )
    if not is_whole or array.ndim != 2 or not array.shape[1]:
        raise UserError(f"{where} is {array.dtype.name} {array.shape}, but tokens are whole numbers (N, T).")
    if array.max() >= MOST_ROWS:
        raise UserError(f"{where} has the token {array.max()}, and the limit is {MOST_ROWS - 1:,}. Number them from 0.")
    tokens = np.take_along_axis(array, np.argsort(array < 0, axis=1, kind="stable"), axis=1)
    return TokenRows(name, np.maximum(tokens.astype(np.int64), -1).astype(np.int32), checksum)


def _has_channels_first(shape: Shape, where: str, layout: str, expected: Shape | None) -> bool:
    _, first, middle, last = shape
    if expected is not None and (shape[1:] == expected) != (channels_last(shape[1:]) == expected):
        return shape[1:] != expected
    if layout != "auto":
        return layout == "nchw"
    if (first <= MOST_CHANNELS) != (last <= MOST_CHANNELS):
        return first <= MOST_CHANNELS
    if (first == middle) != (middle == last):
        return middle == last
    if first == middle == last == 1:
        return False
    raise UserError(
        f"{where} has the shape {shape}, which could be (N, C, H, W) or (N, H, W, C). "
        "Set `data.layout` to nchw or nhwc.",
        _LAYOUT,
    )


def refuse_non_finite(array: Array, where: Where) -> None:
    if array.dtype == np.uint8:
        return
    # One NaN or infinity spoils a sum, which needs no mask the size of the data.
    with np.errstate(invalid="ignore"):
        sums = array.reshape(len(array), -1).sum(axis=1, dtype=np.float64)
    if len(rows := np.flatnonzero(~np.isfinite(sums))):
        raise UserError(
            f"{where(int(rows[0]))} holds a NaN, an infinity or a number too large for float32 "
            f"({len(rows)} sample(s) do). Replace those values, or leave out the samples."
        )


def as_sheet(path: Path, arrays: dict[str, Array]) -> Sheet:
    """Arrays of one category or date for each sample, as a table's columns."""
    columns = []
    for name, array in arrays.items():
        if array.size != len(array) or array.dtype.kind not in "biufUSM":
            raise UserError(f"{path}: {name!r} has the shape {array.shape}, but needs one value for each sample.")
        values, codes = np.unique(array.ravel(), return_inverse=True)
        texts = np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)
        columns.append(Column(name, texts.tolist(), codes.astype(np.int32)).map(tidy))
    return Sheet(path, ",", columns, np.arange(len(columns[0].codes)))

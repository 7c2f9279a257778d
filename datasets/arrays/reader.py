"""Samples and targets from the arrays of an `.npz`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from singa.datasets.arrays.archive import Archive, open_archive
from singa.datasets.arrays.targets import read_answers
from singa.datasets.examples import Answers, ArraySamples, Examples, Recipe, Request, SplitName
from singa.datasets.matching import listing
from singa.engine.arrays import Array, Shape, channels_last
from singa.engine.errors import UserError

SUFFIXES: dict[SplitName, tuple[str, ...]] = {
    "train": ("", "_train"),
    "validation": ("_val", "_valid", "_validation"),
    "test": ("_test",),
}
MOST_CHANNELS = 4
"""An axis this short is taken for the channels."""
_LAYOUT = ("data", "layout")


@dataclass(eq=False)
class ArrayExamples(Examples):
    reader: ClassVar[str] = "arrays"

    place: str
    """A sample's name without its row."""
    array: Array
    answers: Answers | None
    checksum: str

    def __len__(self) -> int:
        return len(self.array)

    def name(self, index: int) -> str:
        return f"{self.place}:{index}"

    def fingerprint(self) -> str:
        return self.checksum

    def learn(self, rows: Array) -> Recipe:
        """The range of float pictures tells later how to scale photos for the net."""
        if self.array.ndim != 4 or self.array.dtype == np.uint8:
            return {}
        flat = self.array.reshape(len(self), -1)
        return {"range": [float(flat.min(axis=1)[rows].min()), float(flat.max(axis=1)[rows].max())]}

    def samples(self, recipe: Recipe) -> ArraySamples:
        return ArraySamples(self.array)


def read_arrays(path: Path, request: Request) -> dict[SplitName, Examples]:
    task, names = request.task, request.outputs
    shape = request.known.stored_shape if request.known else None
    found: dict[SplitName, Examples] = {}
    with open_archive(path) as archive:
        for split, (x, y) in _pairs(path, archive.names, request.needs_answers).items():
            place = str(path) if split == "train" else f"{path}:{x}"
            array = _samples(archive.read(x), f"{path}: {x!r}", request.spec.layout, shape)
            examples = ArrayExamples(place, array, None, "+".join(archive.checksum(name) for name in (x, y) if name))
            if not len(examples):
                continue
            _refuse_non_finite(examples)
            if y is not None:
                examples.answers = read_answers(_targets(archive, path, y, len(array)), examples.name, task, names)
                # The other splits are read in the way that the first one was.
                task, names = examples.answers.task, names or examples.answers.names
            shape, found[split] = array.shape[1:], examples
    return found


def _pairs(path: Path, names: list[str], needs_answers: bool) -> dict[SplitName, tuple[str, str | None]]:
    """The names of each split's samples and targets."""
    by_lower_case = {name.lower(): name for name in names}
    pairs: dict[SplitName, tuple[str, str | None]] = {}
    for split, suffixes in SUFFIXES.items():
        present = [suffix for suffix in suffixes if f"x{suffix}" in by_lower_case]
        if len(present) > 1:
            raise UserError(f"{path} holds both 'x{present[0]}' and 'x{present[1]}'. Keep one of them.")
        for suffix in present:
            if needs_answers and f"y{suffix}" not in by_lower_case:
                raise UserError(f"{path} holds no 'y{suffix}' with the targets, only {listing(names)}.")
            pairs[split] = by_lower_case[f"x{suffix}"], by_lower_case[f"y{suffix}"] if needs_answers else None
    if not pairs and len(names) == 1 and not needs_answers:
        return {"train": (names[0], None)}
    if not pairs:
        raise UserError(
            f"{path} holds no array 'x', only {listing(names) or 'other files'}. "
            "Write it with numpy.savez(FILE, x=samples, y=targets)."
        )
    return pairs


def _samples(array: Array, where: str, layout: str, expected: Shape | None) -> Array:
    """(n, features) in float32, or (n, H, W, C) in bytes or float32."""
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
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 and array.ndim == 4 else np.float32)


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


def _refuse_non_finite(examples: ArrayExamples) -> None:
    if examples.array.dtype == np.uint8:
        return
    # One NaN or infinity spoils a sum, which needs no mask the size of the data.
    with np.errstate(invalid="ignore"):
        sums = examples.array.reshape(len(examples), -1).sum(axis=1, dtype=np.float64)
    if len(rows := np.flatnonzero(~np.isfinite(sums))):
        raise UserError(
            f"{examples.name(int(rows[0]))} holds a NaN, an infinity or a number too large for float32 "
            f"({len(rows)} sample(s) do). Replace those values, or leave out the samples."
        )


def _targets(archive: Archive, path: Path, name: str, count: int) -> Array:
    targets = archive.read(name)
    if targets.dtype.kind not in "biufUS":
        raise UserError(f"{path}: {name!r} holds {targets.dtype.name}, but targets must be real numbers or text.")
    if targets.ndim not in (1, 2) or len(targets) != count or not targets.size:
        raise UserError(
            f"{path}: {name!r} has the shape {targets.shape}, but {count} samples need ({count},) or ({count}, K)."
        )
    return targets.astype(np.uint8) if targets.dtype == bool else targets

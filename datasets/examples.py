"""What every source gives: named columns, listed and checked, before anything is learned from them."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal, Self

import numpy as np

from singa.datasets.keys import combined, keys_of_numbers, keys_of_texts, scrambled
from singa.datasets.legend import Legend
from singa.datasets.resize_rule import ResizeRule
from singa.datasets.samples import Samples
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.roles import CATEGORY, DATE, USABLE, Role, category
from singa.datasets.tables.sheet import format_1_digest
from singa.datasets.tables.text import folded
from singa.datasets.tables.timeline import Timeline
from singa.engine.arrays import Array, Shape
from singa.engine.nn.ends import Task

SplitName = Literal["train", "validation", "test"]
Where = Callable[[int], str]
"""How a user would find a sample: its path, or `FILE:ROW`."""


class InputColumn(ABC):
    name: str

    @abstractmethod
    def digest(self) -> str:
        """Changes when the content does, and not when it is moved or copied."""

    @abstractmethod
    def keys(self) -> Array:
        """A number for each sample, which is equal for copies."""

    def variety(self) -> float:
        """How many different samples its values could make."""
        return math.inf


class SampleColumn(InputColumn):
    """An array for each sample: a picture, or a row of numbers."""

    shape: Shape
    resize: ResizeRule | None = None
    """What brought photos to that shape."""

    @abstractmethod
    def samples(self) -> Samples: ...

    def value_range(self, rows: Array) -> tuple[float, float] | None:
        """Of pictures in floats."""
        return None

    def wide_values(self) -> Array | None:
        """Rows in float64, where the samples' float32 loses too much of them."""
        return None


@dataclass(frozen=True, eq=False)
class CellColumns(InputColumn):
    """A table's cells, which together make one input."""

    cells: Cells
    roles: Mapping[str, Role]
    """Of the columns that are offered to a new net."""
    are_chosen: bool = False
    """The job has named each column and its role."""
    name: str = "columns"
    is_for_format_1: bool = False

    def digest(self) -> str:
        return format_1_digest(self.cells.sheet.columns) if self.is_for_format_1 else self.cells.digest()

    @property
    def usable(self) -> dict[str, Role]:
        return {name: role for name, role in self.roles.items() if role in USABLE}

    def keys(self) -> Array:
        known, columns = self.cells.keys, tuple(self.usable.items())
        if columns not in known:
            known[columns] = reduce(combined, self._column_keys(), np.zeros(len(self.cells.sheet), np.uint64))
        return known[columns]

    def variety(self) -> float:
        return math.prod(len(np.unique(keys)) for keys in self._column_keys())

    def _column_keys(self) -> Iterator[Array]:
        return (cell_keys(self.cells, self.cells.sheet.column(name), role) for name, role in self.usable.items())

    def take(self, rows: Array) -> Self:
        return replace(self, cells=self.cells.take(rows))


@dataclass(frozen=True, eq=False)
class WindowColumn(InputColumn):
    """For each sample, the latest steps of a series."""

    table: CellColumns
    """A row for each step that was observed, by series and then by time."""
    target: str
    positions: Array
    """Of those rows, in steps. They rise, and leap from one series to the next."""
    ends: Array
    """The row of each sample's last step."""
    length: int
    season: int | None
    timeline: Timeline
    row_keys: Array
    name: str = "window"

    def digest(self) -> str:
        return self.table.digest()

    def keys(self) -> Array:
        return np.asarray(self.row_keys[self.ends])


class TokenColumn(InputColumn):
    """Text for each sample, or tokens already."""

    columns: Sequence[str] = ()
    """The table columns that it is made of."""


@dataclass(eq=False)
class Texts(TokenColumn):
    name: str
    texts: Sequence[str]
    columns: Sequence[str] = ()

    def digest(self) -> str:
        return hashlib.sha256(keys_of_texts(self.texts).tobytes()).hexdigest()

    def keys(self) -> Array:
        """Texts that differ only in letter case or spacing are copies."""
        return keys_of_texts("".join(folded(text).split()) for text in self.texts)

    def take(self, rows: Array) -> Self:
        return replace(self, texts=[self.texts[row] for row in rows.tolist()])


@dataclass(eq=False)
class TokenRows(TokenColumn):
    name: str
    tokens: Array
    """int32 (n, T), with any padding as −1 at the end."""
    checksum: str

    def digest(self) -> str:
        return self.checksum

    def keys(self) -> Array:
        """They do not depend on the amount of padding."""
        return keys_of_texts(row[row >= 0].tobytes().hex() for row in self.tokens)


@dataclass(frozen=True, eq=False)
class MaskColumn:
    samples: Samples
    legend: Legend
    areas: Array
    """(n, classes): each one's share of a picture."""
    sizes: Array
    """(n, 2): the files' widths and heights."""


@dataclass(frozen=True)
class TargetColumn:
    """What the net should say of each sample."""

    name: str
    task: Task
    outputs: tuple[str, ...]
    """The classes or values, in this source's own order. They are matched to the net's by name."""
    values: Array
    """int32 (n,) places in `outputs`, or floats (n, len(outputs)). Where a sample lacks it, −1 or NaN."""
    masks: MaskColumn | None = None

    @classmethod
    def without_values(
        cls, name: str, task: Task, outputs: tuple[str, ...], count: int, masks: MaskColumn | None = None
    ) -> Self:
        """For a target that is no number or class."""
        return cls(name, task, outputs, np.zeros((count, 1), np.float32), masks)

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    def keys(self) -> Array:
        """They do not depend on the order of `outputs`."""
        names = keys_of_texts([*self.outputs, ""])
        if self.values.ndim == 1:
            return np.asarray(names[self.values])
        given = np.where(self.values != 0, scrambled(keys_of_numbers(self.values) ^ names[:-1]), np.uint64(0))
        return np.asarray(given.sum(axis=1))


@dataclass(frozen=True)
class Wanted:
    """What the net, or else the job, has settled about a target. `None` leaves it to the data."""

    task: Task | None = None
    outputs: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Examples:
    """One split of a source. Inputs and targets are in the net's order, with pictures first."""

    count: int
    where: Where
    inputs: Sequence[InputColumn]
    targets: Sequence[TargetColumn]
    """None for samples without labels."""
    checksum: str | Callable[[], str]
    """Of the first input and the targets; or how to get it, where that takes long."""
    cells: Cells | None = None
    """A table's or a list's own, by which the samples can be split."""
    times: Array | None = None
    """(n, 2) for a forecast: of the first and the last step that each sample predicts."""

    def __len__(self) -> int:
        return self.count

    @cached_property
    def digest(self) -> str:
        return self.checksum if isinstance(self.checksum, str) else self.checksum()


def cell_keys(cells: Cells, column: Column, role: Role) -> Array:
    """By what the cells mean, so that the way in which a file was saved moves no sample."""
    if role == CATEGORY:
        return np.asarray(keys_of_texts(map(category, column.texts))[column.codes])
    return keys_of_numbers(cells.dates(column) if role == DATE else cells.numbers(column))


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]

"""What every source gives: named columns, listed and checked, before anything is learned from them."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from singa.datasets.resize_rule import ResizeRule
from singa.datasets.samples import Samples
from singa.datasets.tables.cells import Cells, Notation
from singa.datasets.tables.roles import Role
from singa.datasets.tables.sheet import digest as digest_of_cells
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


@dataclass(frozen=True, eq=False)
class CellColumns(InputColumn):
    """A table's cells, which together make one input."""

    cells: Cells
    roles: Mapping[str, Role]
    """Of the columns that are offered to a new net."""
    are_chosen: bool = False
    """The job has named each column and its role."""
    name: str = "columns"

    def digest(self) -> str:
        return digest_of_cells(self.cells.sheet.columns)

    def take(self, rows: Array) -> Self:
        return replace(self, cells=self.cells.take(rows))


@dataclass(frozen=True)
class TargetColumn:
    """What the net should say of each sample."""

    name: str
    task: Task
    outputs: tuple[str, ...]
    """The classes or values, in this source's own order. They are matched to the net's by name."""
    values: Array
    """int32 (n,) places in `outputs`, or float32 (n, len(outputs)). Where a sample lacks it, −1 or NaN."""

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])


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
    digest: str
    """Of the first input and the targets."""
    notation: Notation = field(default_factory=Notation)

    def __len__(self) -> int:
        return self.count


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]

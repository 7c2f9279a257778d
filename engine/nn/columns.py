"""A table's rows in the graph. They are stored as numbers and category indices, and become flags only there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from singa.engine.arrays import Array
from singa.engine.graph import maths
from singa.engine.graph.core import Value, active_graph


class Amount(NamedTuple):
    """A stored number that measures something, and how the training rows are spread over it."""

    place: int
    median: float
    spread: float
    knots: Sequence[float]
    """Rising."""


class Choice(NamedTuple):
    """A stored index among `size` categories, or −1 for none of them."""

    place: int
    size: int


class Anchor(NamedTuple):
    """A forecast is `start`, (N, horizon), plus the net's outputs times `step`."""

    start: Value
    step: Value


@dataclass(frozen=True)
class RawColumn:
    """How an export makes stored numbers of a column's cells."""

    name: str
    indices: Mapping[str, int] | None = None
    """For text: by its spelling. The rest is for numbers."""
    fill: float = 0
    limits: tuple[float, float] | None = None
    origin: float = 0
    periods: Sequence[float] = ()
    flags_missing: bool = False
    is_tracked: bool = False
    """Whether each step's distance from the last step follows all the columns."""

    @property
    def dtype(self) -> type:
        return object if self.indices is not None else np.float64 if self.origin or self.periods else np.float32


@dataclass(frozen=True, eq=False)
class Encoded(Value):
    """Standardised numbers and flags, as any layer takes them. Layers for tables read `cells` instead."""

    cells: Value = field(kw_only=True)
    """float32, as stored. What is neither an amount nor a choice lies between −1 and 1."""
    amounts: Sequence[Amount] = ()
    choices: Sequence[Choice] = ()
    anchor: Anchor | None = None


def columns_at(rows: Value, places: Sequence[int] | Array) -> Value:
    """Of (N, C), as (len(places), N)."""
    return maths.take(rows.mT, active_graph().constant(np.array(places)))

"""A row of numbers for each sample."""

from typing import Any, Self

import numpy as np

from singa.datasets.examples import InputColumn, SampleColumn, Where
from singa.datasets.inputs.base import MOST_SHOWN_COLUMNS, Input, Shown
from singa.datasets.samples import ArraySamples, Samples, has_large_offset
from singa.datasets.spec import DataSpec
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import number_text, quoted


class Numbers(Input, type="numbers"):
    """A float32 vector."""

    reads = SampleColumn

    origin: tuple[float, ...] | None = None
    """Taken off before rounding, where float32 could not tell the values apart."""

    @classmethod
    def plain(cls, name: str, size: int) -> Self:
        """That reach the net as they are."""
        scaling: dict[str, Any] = {"divisor": 1, "mean": (0,) * size, "std": (1,) * size}
        return cls(name=name, stored_shape=(size,), sample_shape=(size,), stored_type="float32", **scaling)

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return isinstance(column, SampleColumn) and len(column.shape) == cls.rank

    @classmethod
    def learn(cls, column: SampleColumn, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples]:
        wide, origin = column.wide_values(), None
        if wide is not None and spec.normalize == "auto":
            origin = tuple(np.where(has_large_offset(wide), wide[rows[0]], 0).tolist())
        return cls.measured(column, _less(column, origin), rows, spec, is_first, origin=origin)

    def samples(self, column: SampleColumn, where: Where) -> Samples:
        self.require_shape(column.shape, where)
        return _less(column, self.origin)

    def unscaled(self) -> Self:
        return super().unscaled().with_moments([-start for start in self.origin or [0]], [1.0])

    def export_facts(self) -> dict[str, Any]:
        shifted = {"input": "Rows of numbers, less `origin`.", "origin": self.origin}
        return shifted if self.origin else super().export_facts()

    def lack(self, place: str) -> UserError:
        return UserError(f"The net takes rows of numbers as {quoted(self.name)}, and {place} has none. Give an .npz.")

    def shown(self, samples: Array) -> Shown:
        columns = enumerate((samples + np.array(self.origin or 0)).T[:MOST_SHOWN_COLUMNS])
        return Shown(cells={f"{self.name}[{place}]": list(map(number_text, column)) for place, column in columns})


class Series(Numbers, type="series"):
    """float32 (T, C): some numbers at each step, standardised over all steps."""

    rank = 2

    def shown(self, samples: Array) -> Shown:
        latest = super().shown(samples[:, -1]).cells or {}
        return Shown(cells={f"last {heading}": cells for heading, cells in latest.items()})


def _less(column: SampleColumn, origin: tuple[float, ...] | None) -> Samples:
    values = column.wide_values() if origin else None
    values = column.samples().array() if origin and values is None else values
    return column.samples() if values is None else ArraySamples((values - np.array(origin)).astype(np.float32))

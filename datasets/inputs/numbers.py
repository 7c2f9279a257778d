"""A row of numbers for each sample."""

from typing import Self

from singa.datasets.examples import InputColumn, SampleColumn, Where
from singa.datasets.inputs.base import MOST_SHOWN_COLUMNS, Input, Shown
from singa.datasets.samples import Samples
from singa.datasets.spec import DataSpec
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import number_text, quoted


class Numbers(Input, type="numbers"):
    """A float32 vector."""

    reads = SampleColumn

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return isinstance(column, SampleColumn) and len(column.shape) == cls.rank

    @classmethod
    def learn(cls, column: SampleColumn, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples]:
        return cls.measured(column, column.samples(), rows, spec, is_first)

    def samples(self, column: SampleColumn, where: Where) -> Samples:
        self.require_shape(column.shape, where)
        return column.samples()

    def lack(self, place: str) -> UserError:
        return UserError(f"The net takes rows of numbers as {quoted(self.name)}, and {place} has none. Give an .npz.")

    def shown(self, samples: Array) -> Shown:
        columns = enumerate(samples.T[:MOST_SHOWN_COLUMNS])
        return Shown(cells={f"{self.name}[{place}]": list(map(number_text, column)) for place, column in columns})

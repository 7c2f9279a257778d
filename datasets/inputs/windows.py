"""The latest steps of a series, from which the next are forecast."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from singa.datasets.examples import InputColumn, Where, WindowColumn
from singa.datasets.inputs.base import Shown
from singa.datasets.inputs.columns import Columns, encoded, learned_features
from singa.datasets.inputs.features import Date, Feature, Number
from singa.datasets.prefetch import Work
from singa.datasets.samples import Samples, stored_batches
from singa.datasets.spec import DataSpec
from singa.datasets.tables.timeline import Timeline
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.graph.core import Value, active_graph
from singa.engine.nn.columns import Anchor, RawColumn
from singa.engine.parts import Count
from singa.engine.text import every, quoted


class Windows(Columns, type="windows"):
    """(T, C): each step's columns, with the target first, and then the target's distance from its last value.

    The net's outputs are changes from that last value, so it can follow a trend to levels that it has never seen.
    """

    reads = WindowColumn
    rank = 2
    derived = 1

    timeline: Timeline
    season: Count | None = None
    change: tuple[float, ...] = (1,)
    """How far the target usually moves, up to each step of the horizon."""
    target_mean: tuple[float, ...] = (0,)
    target_units: tuple[float, ...] = (1,)

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return isinstance(column, WindowColumn)

    @classmethod
    def learn(cls, column: Any, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples]:
        ends, horizon = column.ends[rows], spec.horizon or 1
        target, *others = learned_features(column.table, ends, is_first)
        if not isinstance(target, Number) or target.column != column.target:
            raise UserError(f"Column {quoted(column.target)} never changes, so there is nothing to forecast.")
        # The net can learn nothing from the date's trend that holds later on.
        features: list[Feature] = [target.model_copy(update={"limits": None})]
        features += [
            one.model_copy(update={"reach": 0}) if isinstance(one, Date) and one.column == column.timeline.time else one
            for one in others
        ]
        samples = WindowSamples(features, column)
        change = [float(np.std(samples.target[ends + step] - samples.target[ends])) for step in range(1, horizon + 1)]
        own = {"timeline": column.timeline, "season": column.season, "change": [one or target.spread for one in change]}
        return cls.measured(column, samples, rows, spec, is_first, features=features, **own)

    def carried(self, column: Any, rows: Array, spec: DataSpec, where: Where, is_first: bool) -> tuple[Self, Samples]:
        if (column.length, spec.horizon or 1) != (self.sample_shape[0], len(self.change)):
            message = f"The weights see {self.sample_shape[0]} steps and forecast {len(self.change)}. Set the same."
            raise UserError(message, ("data", "length"))
        return self, self.samples(column, where)

    def samples(self, column: Any, where: Where) -> Samples:
        return WindowSamples(self.features, column)

    def for_target(self, mean: Array, units: Array) -> Self:
        return self.model_copy(update={"target_mean": tuple(mean.tolist()), "target_units": tuple(units.tolist())})

    @property
    def _origin(self) -> float:
        return self.features[0].raw().origin

    def _anchor(self, cells: Value) -> Anchor:
        units, constant = np.array(self.target_units), active_graph().constant
        shift = (self._origin - np.array(self.target_mean)) / units
        return Anchor(cells[:, -1, :1] * constant(1 / units) + constant(shift), constant(np.array(self.change) / units))

    def naive_answers(self, samples: Samples, rows: Array) -> dict[str, Array]:
        horizon = len(self.change)
        last = np.concatenate([batch[""][:, -1, :1] for batch in stored_batches({"": samples}, rows, 1024)])
        answers = {"": last.repeat(horizon, axis=1)}
        if isinstance(samples, WindowSamples) and self.season:
            answers["seasonal_"] = samples.before(rows, -np.arange(1, horizon + 1) % self.season)
        return {prefix: one.astype(np.float64) + self._origin for prefix, one in answers.items()}

    def raw_columns(self) -> list[RawColumn]:
        target, *others = super().raw_columns()
        return [replace(target, is_tracked=True), *others]

    def example(self, count: int) -> Array:
        return _with_distances(super().example(count))

    def places_by_column(self) -> dict[str, list[int]]:
        places = super().places_by_column()
        places[self.features[0].column].append(self.stored_shape[-1] - 1)
        return places

    def lack(self, place: str) -> UserError:
        return UserError(f"The net continues a table with {every(self.column_names)}, and {place} is none.")

    def shown(self, samples: Array) -> Shown:
        cells = super().shown(samples[:, -1]).cells or {}
        return Shown(cells={f"last {name}": own for name, own in cells.items() if name != self.timeline.time})

    def export_facts(self) -> dict[str, Any]:
        facts = super().export_facts()
        return facts | {"input": f"{facts['input']} Each has the last {self.sample_shape[0]} steps, the oldest first."}


class WindowSamples(Samples):
    """A step that was not observed repeats the latest one before it, or else the series' first."""

    dtype = "float32"

    def __init__(self, features: list[Feature], column: WindowColumn) -> None:
        self._steps, self._positions, self._ends = encoded(features, column.table.cells), column.positions, column.ends
        self.target = self._steps[:, 0]
        self.shape = (column.length, self._steps.shape[1] + 1)

    def _rows(self, samples: Array, lags: Array) -> Array:
        ends = self._positions[self._ends[samples], None]
        return np.asarray(
            np.searchsorted(self._positions, np.maximum(ends - lags, Timeline.start_of(ends)), "right") - 1
        )

    def before(self, samples: Array, lags: Array) -> Array:
        """The target, so many steps before each one's last."""
        return np.asarray(self.target[self._rows(samples, lags)])

    def _windows(self, samples: Array) -> Array:
        return _with_distances(self._steps[self._rows(samples, np.arange(self.shape[0])[::-1])])

    def load(self, index: int) -> Array:
        return np.asarray(self._windows(np.array([index]))[0])

    def filling(self, batch: Array, rows: Array) -> list[Work]:
        return [lambda: np.copyto(batch, self._windows(rows))]


def _with_distances(windows: Array) -> Array:
    return np.concatenate([windows, windows[:, :, :1] - windows[:, -1:, :1]], -1)

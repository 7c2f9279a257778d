"""Which series each row belongs to, and which of its steps it is."""

import logging
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Literal, NamedTuple, Self

import numpy as np

from singa.datasets.keys import combined, keys_of_numbers, keys_of_texts
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.roles import category
from singa.datasets.tables.text import loose
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.parts import Positive, Spec
from singa.engine.text import counted, every, quoted

logger = logging.getLogger(__name__)

Unit = Literal["numbers", "days", "weekdays", "months"]

_TIME_KEY, _SERIES_KEY = ("data", "time"), ("data", "series")
_COUNTERS = ("time", "t", "step", "timestep", "period", "timestamp", "year")
_MOST_STEPS = 2**40
_MOST_TRIED = 8
_SEASONS: dict[Unit, Sequence[float]] = {"numbers": (), "days": (1, 7, 364), "weekdays": (5,), "months": (12,)}


class Steps(NamedTuple):
    """A table's rows by series and then by time, each moment once."""

    rows: Array
    positions: Array
    """They rise by one a step, and leap from one series to the next."""
    times: Array
    keys: Array


class Timeline(Spec):
    time: str | None
    """`None` where the rows' order is all that there is."""
    series: list[str] = []
    unit: Unit = "numbers"
    step: Positive = 1

    @staticmethod
    def start_of(positions: Array) -> Array:
        return np.asarray(positions // _MOST_STEPS * _MOST_STEPS)

    @property
    def season(self) -> int | None:
        """The steps in the shortest usual cycle: a day, a week or a year."""
        counts = (cycle / self.step for cycle in _SEASONS[self.unit])
        return next((round(count) for count in counts if count > 1.5 and abs(count - round(count)) < 0.01), None)

    @classmethod
    def found(cls, cells: Cells, target: Column, time: str | None, series: Sequence[str] | None) -> Self:
        sheet = cells.sheet
        column = sheet.column(time, _TIME_KEY) if time else _time_column(cells, target)
        is_dated = column is not None and cells.kind(column) == "date"
        named = [sheet.column(name, _SERIES_KEY).name for name in series or ()]
        timeline = cls(time=column.name if column else None, series=named, unit="days" if is_dated else "numbers")
        if column and series is None:
            timeline = timeline.model_copy(
                update={"series": _series_columns(cells, timeline._times(cells), [column, target])}
            )
        groups, times = timeline._groups(cells), timeline._times(cells)
        order = np.lexsort((times, groups))
        if is_dated:
            timeline = timeline.model_copy(update={"unit": _unit_of(np.unique(times[~np.isnan(times)]))})
        gaps = np.diff(timeline._in_units(times[order]))[np.diff(groups[order]) == 0]
        gaps = gaps[gaps > 0]
        if not len(gaps):
            raise UserError(f"No series of {sheet.path} has two different times.", _SERIES_KEY if named else _TIME_KEY)
        # The commonest gap, where a clock's jitter counts for nothing.
        usual = np.round(4 * np.log(gaps) / np.log(2.1)).astype(int)
        step = float(np.median(gaps[usual == np.bincount(usual - usual.min()).argmax() + usual.min()]))
        return timeline.model_copy(
            update={"step": round(step * 86400) / 86400 or step if timeline.unit == "days" else step}
        )

    def _groups(self, cells: Cells) -> Array:
        return _keys(cells, [cells.sheet.column(name, _SERIES_KEY) for name in self.series])

    def _times(self, cells: Cells) -> Array:
        if self.time is not None:
            column = cells.sheet.column(self.time, _TIME_KEY)
            return cells.numbers(column) if self.unit == "numbers" else cells.dates(column)
        groups = self._groups(cells)
        order, times = np.argsort(groups, kind="stable"), np.empty(len(groups))
        times[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        return times

    def _in_units(self, times: Array) -> Array:
        if self.unit in ("numbers", "days"):
            return times
        days = np.floor(np.nan_to_num(times)).astype(np.int64).astype("datetime64[D]")
        counts = (
            days.astype("datetime64[M]").astype(np.int64)
            if self.unit == "months"
            else np.busday_count("1970-01-01", days)
        )
        return np.where(np.isnan(times), np.nan, counts)

    def after(self, time: float, is_utc: bool = False) -> str:
        """The step that follows, as text."""
        if self.unit == "numbers":
            return f"{time + self.step:.15g}"
        day = np.datetime64(int(np.floor(time)), "D")
        if self.unit == "weekdays":
            return str(np.busday_offset(day, round(self.step), "backward"))
        if self.unit == "days":
            moment = str(np.datetime64(round((time + self.step) * 86400), "s"))
            return f"{moment}Z" if is_utc else moment.removesuffix("T00:00:00").replace("T", " ")
        month = day.astype("datetime64[M]")
        end = (month + round(self.step) + 1).astype("datetime64[D]") - 1
        is_last = (day + 1).astype("datetime64[M]") > month
        return str(end if is_last else min(end, (month + round(self.step)).astype("datetime64[D]") + (day - month)))

    def steps(self, cells: Cells, values: Array) -> Steps:
        """Of the rows that have a time and one of the target's `values`."""
        sheet, groups, times = cells.sheet, self._groups(cells), self._times(cells)
        if (is_lacking := np.isnan(times) | np.isnan(values)).all():
            raise UserError(f"No row of {sheet.path} has both a time and a value to forecast.")
        if is_lacking.any():
            rows = counted(int(is_lacking.sum()), "row")
            logger.info("%s: left out %s with no time or no value (%s).", sheet.path, rows, sheet.line_list(is_lacking))
        order = np.flatnonzero(~is_lacking)
        order = order[np.lexsort((times[order], groups[order]))]
        _, starts, series = np.unique(groups[order], return_index=True, return_inverse=True)
        units = self._in_units(times[order])
        exact = (units - units[starts][series]) / self.step
        if (is_off := (np.abs(exact - np.round(exact)) > 0.3) | (exact >= _MOST_STEPS // 2)).any():
            place = sheet.place(sheet.column(str(self.time)), int(order[is_off.argmax()]))
            raise UserError(f"{place} lies between the steps of its series. Resample it to an even step.", _TIME_KEY)
        positions = series.astype(np.int64) * _MOST_STEPS + np.round(exact).astype(np.int64)
        is_again = np.r_[False, np.diff(positions) == 0]
        if (is_other := is_again & np.r_[False, np.diff(values[order]) != 0]).any():
            first, second = order[is_other.argmax() - 1 :][:2]
            raise UserError(
                f"{sheet.place(sheet.column(str(self.time)), second)} is also the time of line {sheet.lines[first]}, "
                "with another value. Name the columns that tell series apart in data.series, or keep one row a time."
            )
        if is_again.any():
            logger.info("%s: left out %s.", sheet.path, counted(int(is_again.sum()), "repeated row"))
        order, positions = order[~is_again], positions[~is_again]
        gaps = np.diff(positions)
        if (is_gap := (gaps > 1) & (np.diff(self.start_of(positions)) == 0)).any():
            message = "%s lacks %s, the first before line %d. There, the net sees the latest row again."
            lacking = counted(int((gaps[is_gap] - 1).sum()), "step")
            logger.info(message, sheet.path, lacking, sheet.lines[order[is_gap.argmax() + 1]])
        return Steps(
            order,
            positions,
            times[order],
            combined(groups[order], *map(keys_of_numbers, (times[order], values[order]))),
        )


def _keys(cells: Cells, columns: Sequence[Column]) -> Array:
    own = (keys_of_texts(map(category, column.texts))[column.codes] for column in columns)
    return reduce(combined, own, np.zeros(len(cells.sheet), np.uint64))


def _time_column(cells: Cells, target: Column) -> Column | None:
    others = [column for column in cells.sheet.columns if column is not target]
    found = [column for column in others if cells.kind(column) == "date"] or [
        column for column in others if loose(column.name) in _COUNTERS and cells.kind(column) == "number"
    ]
    if len(found) > 1:
        raise UserError(
            f"Name the column that is the time in data.time: {every([one.name for one in found])}.", _TIME_KEY
        )
    if not found:
        logger.info("%s has no column of times, so its rows are taken to be in order.", cells.sheet.path)
    return next(iter(found), None)


def _series_columns(cells: Cells, times: Array, taken: Sequence[Column]) -> list[str]:
    """Where times repeat: the fewest columns, of the fewest values, within which they do not."""
    moments = keys_of_numbers(times)

    def are_enough(columns: Sequence[Column]) -> bool:
        return len(np.unique(combined(moments, _keys(cells, columns)))) >= 0.9 * len(times)

    offered = [one for one in cells.sheet.columns if one not in taken and 1 < one.distinct <= len(times) / 4]
    offered = sorted(offered, key=lambda one: (cells.kind(one) == "number", one.distinct, one.name))[:_MOST_TRIED]
    tried = (columns for count in range(3) for columns in combinations(offered, count))
    names = [one.name for one in next(filter(are_enough, tried), ())]
    if names:
        logger.info("%s: each %s is a series.", cells.sheet.path, " and ".join(map(quoted, names)))
    return names


def _unit_of(moments: Array) -> Unit:
    days = np.floor(moments).astype(np.int64).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    if len(np.unique(months)) == len(moments) and len(np.unique(days - months)) <= 4:
        return "months"
    is_daily = len(np.unique(days)) == len(moments) > 10 and np.median(np.diff(days).astype(int)) == 1
    return "weekdays" if is_daily and np.is_busday(days).all() else "days"

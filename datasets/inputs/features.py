"""How a column becomes numbers for the net. These are learned from the training rows, and travel in the snapshot."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from singa.datasets.samples import has_large_offset
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.numbers import MULTIPLES
from singa.datasets.tables.roles import category
from singa.datasets.tables.sheet import Column
from singa.datasets.tables.text import folded
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.parts import Spec
from singa.engine.text import counted, number_text, quoted, some

logger = logging.getLogger(__name__)

MOST_CATEGORIES = 200
SPANS_BEYOND = 2
_MISSING = "–"
_MINUTES_A_DAY = 1440
_YEAR, _WEEK, _DAY = 365.2425, 7.0, 1.0


class _Measure(Spec):
    column: str
    fill: float
    """Stands in for a missing cell."""
    flag_missing: bool
    """Adds a last feature: 1 where the cell is missing, else 0."""

    def _missing(self, cells: Cells, column: Column, values: Array) -> Array:
        missing: Array = np.isnan(values)
        if missing.all() and (len(missing) > 1 or not self.flag_missing):
            logger.warning("%s: column %s is empty, so the net goes without it.", cells.sheet.path, quoted(column.name))
        return missing

    def _stack(self, features: list[Array], missing: Array) -> Array:
        return np.column_stack([*features, missing] if self.flag_missing else features)

    def _unless_missing(self, cell: str, numbers: Iterator[float]) -> str:
        return _MISSING if self.flag_missing and next(numbers) > 0.5 else cell


class Number(_Measure):
    """One feature: the value, kept within `limits`, less `origin`."""

    type: Literal["number"] = "number"
    unit: str = ""
    range: tuple[float, float] | None = None
    """Of the training rows."""
    limits: tuple[float, float] | None = None
    """A net's answer far outside what it has seen means nothing, and one slip of the hand would give such an answer."""
    origin: float = 0
    """Not 0 where float32 could not tell the values apart."""

    @classmethod
    def learn(cls, cells: Cells, column: Column, rows: Array) -> Self | None:
        values = cells.numbers(column)[rows]
        if not _varies(values):
            return None
        fill, low, high = (float(each(values)) for each in (np.nanmedian, np.nanmin, np.nanmax))
        margin = SPANS_BEYOND * (high - low)
        return cls(
            column=column.name,
            fill=fill,
            flag_missing=_often_missing(values),
            unit=cells.unit(column),
            range=(low, high),
            limits=(low - margin, high + margin),
            origin=fill if has_large_offset(values) else 0,
        )

    def encode(self, cells: Cells, column: Column) -> Array:
        values = self._within_limits(cells, column, self._in_own_unit(cells, column))
        missing = self._missing(cells, column, values)
        return self._stack([np.where(missing, self.fill, values) - self.origin], missing)

    def _in_own_unit(self, cells: Cells, column: Column) -> Array:
        values, unit, place = cells.numbers(column), cells.unit(column), (cells.sheet.path, quoted(column.name))
        if unit in MULTIPLES and not self.unit and unit != "m":
            return cells.expanding(column).numbers(column)
        if unit and self.unit and folded(unit) != folded(self.unit):
            raise UserError(
                f"{cells.sheet.path}: column {quoted(column.name)} is in {quoted(unit)}, "
                f"but the net was trained on {quoted(self.unit)}. Convert the column."
            )
        # Spreadsheets save 30% as 0.3, and the other way round.
        size, own_size = np.abs(values).max(initial=0, where=~np.isnan(values)), max(map(abs, self.range or [np.nan]))
        if self.unit == "%" and not unit and 0 < size <= 1 and own_size > 2 and (values % 1 > 0).any():
            logger.info("%s: column %s holds shares, and the net knows percentages, so 0.3 counts as 30%%.", *place)
            return values * 100
        if unit == "%" and not self.unit and own_size <= 1:
            logger.info("%s: column %s holds percentages, and the net knows shares, so 30%% counts as 0.3.", *place)
            return values / 100
        return values

    def _within_limits(self, cells: Cells, column: Column, values: Array) -> Array:
        if self.limits is None or self.range is None:
            return values
        if (is_far := (values < self.limits[0]) | (values > self.limits[1])).any():
            logger.warning(
                "%s is far outside the %s to %s of training (%s). Such a value counts as a less extreme one.",
                cells.sheet.where(column, column[int(is_far.argmax())]),
                *map(number_text, self.range),
                cells.sheet.line_list(is_far),
            )
        return np.clip(values, *self.limits)

    def cell(self, numbers: Iterator[float]) -> str:
        return self._unless_missing(number_text(next(numbers) + self.origin, 12 if self.origin else 6), numbers)


class Date(_Measure):
    """With d the days since 1970: d − fill, then the sine and cosine of 2π·d / period for each period."""

    type: Literal["date"] = "date"
    periods: list[float]

    @classmethod
    def learn(cls, cells: Cells, column: Column, rows: Array) -> Self | None:
        days = cells.dates(column)[rows]
        if not _varies(days):
            return None
        fill = float(np.nanmedian(days))
        periods = _periods(days[~np.isnan(days)])
        return cls(column=column.name, fill=fill, flag_missing=_often_missing(days), periods=periods)

    def encode(self, cells: Cells, column: Column) -> Array:
        days = cells.dates(column)
        missing = self._missing(cells, column, days)
        days = np.where(missing, self.fill, days)
        waves = [wave(2 * np.pi * days / period) for period in self.periods for wave in (np.sin, np.cos)]
        return self._stack([days - self.fill, *waves], missing)

    def cell(self, numbers: Iterator[float]) -> str:
        days, *_ = (next(numbers) for _ in range(1 + 2 * len(self.periods)))
        moment = np.datetime64(round((days + self.fill) * _MINUTES_A_DAY), "m")
        return self._unless_missing(str(moment).removesuffix("T00:00").replace("T", " "), numbers)


class Category(Spec):
    """One feature for each of `values`: 1 where the cell, in lower case, is that value. An empty one means missing."""

    type: Literal["category"] = "category"
    column: str
    values: list[str]
    complete: bool
    """False if training met further values, each too rare to learn from."""
    other_share: float = 1
    """Of the training rows, that had such a value."""

    @classmethod
    def learn(cls, cells: Cells, column: Column, rows: Array) -> Self | None:
        seen = column.take(rows).map(category)
        counts = Counter(dict(sorted(zip(seen.texts, seen.counts().tolist(), strict=True))))
        values = sorted(text for text, count in counts.most_common(MOST_CATEGORIES) if count > 1)
        if len(counts) < 2 or not values:
            return None
        other_share = round(1 - sum(map(counts.__getitem__, values)) / len(rows), 4)
        if len(values) == MOST_CATEGORIES < sum(count > 1 for count in counts.values()):
            message = (
                "%s: column %s has %s categories. The net tells apart the %d commonest, which cover %s of the rows."
            )
            logger.warning(
                message,
                cells.sheet.path,
                quoted(column.name),
                f"{len(counts):,}",
                len(values),
                f"{1 - other_share:.0%}",
            )
        return cls(column=column.name, values=values, complete=len(values) == len(counts), other_share=other_share)

    def encode(self, cells: Cells, column: Column) -> Array:
        column = column.map(category)
        places = {value: place for place, value in enumerate(self.values)}
        new = [text for text in column.texts if text and text not in places]
        is_new = column.rows_with(set(new).__contains__)
        if new and (self.complete or is_new.mean() > 2 * self.other_share + 0.25):
            rows = counted(int(is_new.sum()), "row")
            message = "%s: column %s has %s that training did not meet, in %s. They count as none of the known ones."
            logger.warning(message, cells.sheet.path, quoted(column.name), f"values ({some(map(quoted, new))})", rows)
        elif column.texts == [""] and "" not in places:
            logger.warning("%s: column %s is empty, so the net goes without it.", cells.sheet.path, quoted(column.name))
        by_row = np.array([places.get(text, -1) for text in column.texts])[column.codes]
        hot: Array = by_row[:, None] == np.arange(len(self.values))
        return hot

    def cell(self, numbers: Iterator[float]) -> str:
        chosen = [value for value in self.values if next(numbers) > 0.5]
        return (chosen[0] or _MISSING) if chosen else "(other)"


Feature = Annotated[Number | Date | Category, Field(discriminator="type")]
"""`cell` takes a feature's own numbers from a row's, and turns them back into text."""
FEATURES: dict[str, type[Feature]] = {"number": Number, "date": Date, "category": Category}


def _varies(values: Array) -> bool:
    return len(np.unique(values)) > 1


def _often_missing(values: Array) -> bool:
    """A flag that is almost never set would, once standardised, make outliers of the few rows that have it."""
    missing = np.isnan(values)
    return bool(missing.mean() >= 0.02 or np.nanmin(values) == np.nanmax(values))


def _periods(days: Array) -> list[float]:
    """The cycles that the dates can show: yearly figures have no season, and monthly ones no day of the week."""
    dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    shown = {
        _YEAR: _varies(months.astype(np.int64) % 12),
        _WEEK: len(np.unique(dates - months)) > 4 and _varies(dates.astype(np.int64) % 7),
        _DAY: _varies(np.round(days % 1, 6)),
    }
    return [period for period, varies in shown.items() if varies]

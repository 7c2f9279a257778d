"""How a column becomes numbers for the net. These are learned from the training rows, and travel in the snapshot."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from singa.datasets.samples import has_large_offset
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.frames import text_of
from singa.datasets.tables.numbers import MULTIPLES
from singa.datasets.tables.roles import category
from singa.datasets.tables.text import folded, tidy
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.nn.columns import Amount, RawColumn
from singa.engine.parts import Positive, Spec
from singa.engine.text import counted, number_text, quoted, some

logger = logging.getLogger(__name__)

MOST_FLAGS = 200
MOST_BINS, _ROWS_A_BIN, _MEASURED_ROWS = 64, 50, 200_000
SPANS_BEYOND = 2
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.(\d{1,2}|\d{4,20}))?", re.ASCII)
"""Before three digits, a point may part thousands."""
_PLAIN_DATE = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?", re.ASCII)
_MISSING = "–"
_MINUTES_A_DAY = 1440
_YEAR, _WEEK, _DAY = 365.2425, 7.0, 1.0


class _Measure(Spec):
    column: str
    fill: float
    """Stands in for a missing cell."""
    flag_missing: bool
    """Adds a last feature: 1 where the cell is missing, else 0."""
    spread: Positive = 1
    """Between the quartiles, or half the range where those are equal."""
    knots: tuple[float, ...] = ()
    """Of the first feature, for an embedding."""

    @property
    def width(self) -> int:
        """How many numbers are stored."""
        return 1 + self.flag_missing

    def amount(self, place: int) -> Amount:
        return Amount(place, self.fill - self.start, self.spread, self.knots)

    @property
    def start(self) -> float:
        """What is taken off the value."""
        raise NotImplementedError

    def raw(self) -> RawColumn:
        raise NotImplementedError

    def _encoded(self, cells: Cells, column: Column, values: Array) -> Array:
        if np.isnan(values[:2]).all() and np.isnan(values).all() and (len(values) > 1 or not self.flag_missing):
            logger.warning("%s: column %s is empty, so the net goes without it.", cells.sheet.path, quoted(column.name))
        return self.stored(values)

    def plain(self, value: object) -> list[float] | None:
        """What a value in Python is stored as, if that needs no reading and no warning."""
        return None

    def stored(self, values: Array) -> Array:
        raw, missing = self.raw(), np.isnan(values)
        filled = np.where(missing, raw.fill, values)
        waves = [wave(2 * np.pi * filled / period) for period in raw.periods for wave in (np.sin, np.cos)]
        first = (np.clip(filled, *raw.limits) if raw.limits else filled) - raw.origin
        return np.stack([first, *waves, *[missing] * self.flag_missing], -1, dtype=np.float32)

    def example(self, random: np.random.Generator, shape: Shape) -> Array:
        values = random.choice(self.knots or [self.fill - self.start], shape) + self.start
        return np.where(random.random(shape) < 0.2, np.nan, values).astype(self.raw().dtype)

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
        fill, low, high = float(np.median(_measured(values))), float(np.nanmin(values)), float(np.nanmax(values))
        margin = SPANS_BEYOND * (high - low)
        origin = fill if has_large_offset(values) else 0
        return cls(
            column=column.name,
            fill=fill,
            flag_missing=_often_missing(values),
            unit=cells.unit(column),
            range=(low, high),
            limits=(low - margin, high + margin),
            origin=origin,
            **_spread(values, origin),
        )

    @property
    def start(self) -> float:
        return self.origin

    def encode(self, cells: Cells, column: Column) -> Array:
        values = self._in_own_unit(cells, column)
        self._warn_of_extremes(cells, column, values)
        return self._encoded(cells, column, values)

    def plain(self, value: object) -> list[float] | None:
        value = float(value) if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value) else value
        if self.flag_missing and (value is None or (isinstance(value, float) and value != value)):
            return [self.fill - self.origin, 1]
        if (
            not isinstance(value, int | float | np.integer)
            or isinstance(value, bool)
            or self.unit == "%"
            or not self.limits
        ):
            return None
        return (
            [float(value) - self.origin, *[0] * self.flag_missing]
            if self.limits[0] <= value <= self.limits[1]
            else None
        )

    def raw(self) -> RawColumn:
        return RawColumn(self.column, None, self.fill, self.limits, self.origin, (), self.flag_missing)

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
        if "%" not in (unit, self.unit):
            return values
        size, own_size = np.abs(values).max(initial=0, where=~np.isnan(values)), max(map(abs, self.range or [np.nan]))
        if self.unit == "%" and not unit and 0 < size <= 1 and own_size > 2 and (values % 1 > 0).any():
            logger.info("%s: column %s holds shares, and the net knows percentages, so 0.3 counts as 30%%.", *place)
            return values * 100
        if unit == "%" and not self.unit and own_size <= 1:
            logger.info("%s: column %s holds percentages, and the net knows shares, so 30%% counts as 0.3.", *place)
            return values / 100
        return values

    def _warn_of_extremes(self, cells: Cells, column: Column, values: Array) -> None:
        if self.limits is None or self.range is None:
            return
        if (is_far := (values < self.limits[0]) | (values > self.limits[1])).any():
            logger.warning(
                "%s is far outside the %s to %s of training (%s). Such a value counts as a less extreme one.",
                cells.sheet.place(column, int(is_far.argmax())),
                *map(number_text, self.range),
                cells.sheet.line_list(is_far),
            )

    def cell(self, numbers: Iterator[float]) -> str:
        return self._unless_missing(number_text(next(numbers) + self.origin, 12 if self.origin else 6), numbers)


class Date(_Measure):
    """With d the days since 1970: d − fill within `reach`, then the sine and cosine of 2π·d / each period."""

    type: Literal["date"] = "date"
    periods: list[float]
    reach: float | None = None
    """A trend that goes on for ever would give absurd answers."""

    @property
    def width(self) -> int:
        return super().width + 2 * len(self.periods)

    @property
    def start(self) -> float:
        return self.fill

    @classmethod
    def learn(cls, cells: Cells, column: Column, rows: Array) -> Self | None:
        days = cells.dates(column)[rows]
        if not _varies(days):
            return None
        fill, span = float(np.median(_measured(days))), float(np.nanmax(days) - np.nanmin(days))
        return cls(
            column=column.name,
            fill=fill,
            flag_missing=_often_missing(days),
            periods=_periods(_measured(days)),
            reach=(1 + SPANS_BEYOND) * span,
            **_spread(days, fill),
        )

    def encode(self, cells: Cells, column: Column) -> Array:
        return self._encoded(cells, column, cells.dates(column))

    def plain(self, value: object) -> list[float] | None:
        text = text_of(value)
        with suppress(ValueError):
            if _PLAIN_DATE.fullmatch(text):
                days = (datetime.fromisoformat(text) - datetime(1970, 1, 1)) / timedelta(days=1)
                return list(self.stored(np.array(days)).tolist())
        return None

    def raw(self) -> RawColumn:
        limits = None if self.reach is None else (self.fill - self.reach, self.fill + self.reach)
        return RawColumn(self.column, None, self.fill, limits, self.fill, self.periods, self.flag_missing)

    def cell(self, numbers: Iterator[float]) -> str:
        days, *_ = (next(numbers) for _ in range(1 + 2 * len(self.periods)))
        moment = np.datetime64(round((days + self.fill) * _MINUTES_A_DAY), "m")
        return self._unless_missing(str(moment).removesuffix("T00:00").replace("T", " "), numbers)


class Category(Spec):
    """Stored as the place of the cell, in lower case, among `values`, or as −1. An empty value means missing.

    The first 200, which are the commonest, each have a flag.
    """

    type: Literal["category"] = "category"
    column: str
    values: list[str]
    complete: bool
    """False if training met further values, each too rare to learn from."""
    other_share: float = 1
    """Of the training rows, that had such a value."""
    spellings: list[str] = []
    """Training's cells that are not in lower case, for an export."""

    width: ClassVar[int] = 1

    @property
    def flags(self) -> int:
        return min(len(self.values), MOST_FLAGS)

    @classmethod
    def learn(cls, cells: Cells, column: Column, rows: Array) -> Self | None:
        spelled = column.take(rows)
        seen = spelled.map(category)
        counts = Counter(dict(sorted(zip(seen.texts, seen.counts().tolist(), strict=True))))
        ranked = [text for text, count in counts.most_common() if count > 1]
        values = sorted(ranked[:MOST_FLAGS]) + sorted(ranked[MOST_FLAGS:])
        if len(counts) < 2 or not values:
            return None
        other_share = round(1 - sum(map(counts.__getitem__, values)) / len(rows), 4)
        known = set(values)
        spellings = sorted(text for text in spelled.texts if text not in known and category(text) in known)
        is_complete = len(values) == len(counts)
        return cls(
            column=column.name, values=values, complete=is_complete, other_share=other_share, spellings=spellings
        )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values)}

    def plain(self, value: object) -> list[float] | None:
        place = self._places.get(category(tidy(text_of(value))))
        return None if place is None else [place]

    def encode(self, cells: Cells, column: Column) -> Array:
        column, places = column.map(category), self._places
        new = [text for text in column.texts if text and text not in places]
        is_new = column.rows_with(set(new).__contains__)
        if new and (self.complete or is_new.mean() > 2 * self.other_share + 0.25):
            rows = counted(int(is_new.sum()), "row")
            message = "%s: column %s has %s that training did not meet, in %s. They count as none of the known ones."
            logger.warning(message, cells.sheet.path, quoted(column.name), f"values ({some(map(quoted, new))})", rows)
        elif column.texts == [""] and "" not in places:
            logger.warning("%s: column %s is empty, so the net goes without it.", cells.sheet.path, quoted(column.name))
        by_row = np.array([places.get(text, -1) for text in column.texts], np.float32)[column.codes]
        return np.asarray(by_row[:, None])

    def raw(self) -> RawColumn:
        """ONNX cannot fold letter case without a locale, so the likely spellings are listed."""
        places, known = self._places, [*self.values, *self.spellings, "NA", "N/A", "NaN", "null", "?"]
        cases = {form for text in known for form in (text, text.lower(), text.upper(), text.title(), text.capitalize())}
        forms = cases | {f" {text}" for text in known} | {f"{text}.0" for text in self.values if text.isdecimal()}
        indices = {form: places.get(category(tidy(form)), -1) for form in sorted(forms)}
        return RawColumn(self.column, {form: place for form, place in indices.items() if place >= 0})

    def stored(self, cells: Array) -> Array:
        return np.array([self._places.get(cell, -1) for cell in cells.ravel()], np.float32).reshape(*cells.shape, 1)

    def example(self, random: np.random.Generator, shape: Shape) -> Array:
        return np.asarray(random.choice(np.array(self.values, object), shape))

    def cell(self, numbers: Iterator[float]) -> str:
        chosen = [value for value in self.values[:MOST_FLAGS] if next(numbers) > 0.5]
        return (chosen[0] or _MISSING) if chosen else "(other)"


Feature = Annotated[Number | Date | Category, Field(discriminator="type")]
"""`cell` takes a feature's own numbers from a row's, and turns them back into text."""
FEATURES: dict[str, type[Feature]] = {"number": Number, "date": Date, "category": Category}


def _varies(values: Array) -> bool:
    """Whether they differ, if only in being missing."""
    missing = np.isnan(values)
    return bool(not missing.all() and (missing.any() or values.min() < values.max()))


def _measured(values: Array) -> Array:
    """Those that are not missing, or an even spread of them."""
    present = values[~np.isnan(values)]
    return np.asarray(present[:: len(present) // _MEASURED_ROWS + 1])


def _spread(values: Array, start: float) -> dict[str, Any]:
    """Half of the knots follow the rows, and half the different values, so that a long tail gets some too."""
    values = np.sort(_measured(values)) - start
    distinct, bins = np.unique(values), min(MOST_BINS, max(4, len(values) // _ROWS_A_BIN))
    knots = distinct
    if len(distinct) > bins + 1:
        by_rows = np.unique(values[np.linspace(0, len(values) - 1, bins // 2 + 1).astype(int)])
        places = np.linspace(0, len(distinct) - 1, bins + 1 - len(by_rows) + 1)[:-1]
        knots = np.union1d(by_rows, distinct[(places + places[1] / 2).astype(int)])
    low, high = np.quantile(values, [0.25, 0.75])
    spread = float(high - low or np.ptp(values) / 2)
    return {"spread": spread if spread > 1e-30 else 1, "knots": tuple(float(f"{knot:.8g}") for knot in knots)}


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

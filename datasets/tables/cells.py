"""Reads whole columns as numbers or dates, and settles what a single cell leaves in doubt."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Literal, TypeVar

import numpy as np

from singa.datasets.keys import keys_of_numbers
from singa.datasets.tables.columns import Column
from singa.datasets.tables.dates import DateOrder, read_dates
from singa.datasets.tables.numbers import DecimalMark, are_abbreviated, has_no_value, read_numbers
from singa.datasets.tables.sheet import Sheet
from singa.datasets.tables.text import loose, words
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.parts import Spec

Kind = Literal["number", "date"]
Way = TypeVar("Way", bound=str)

_PROBED_TEXTS, _TEXTS_AT_ONCE = 200, 2**16


class Notation(Spec):
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    abbreviated: list[str] | None = None
    """The columns in which 50K is 50,000. `None` leaves that to their cells."""


class Cells:
    """A doubt is settled by the column's other cells, then by the other columns, the job and the training table."""

    def __init__(self, sheet: Sheet, chosen: Notation, trained: Notation) -> None:
        self.sheet, self._chosen, self._trained = sheet, chosen, trained
        self._mark = chosen.decimal_mark or trained.decimal_mark
        self._order = chosen.date_order or trained.date_order
        # The caches must not refer to `self`. A streamed table's pieces would pile up until the next full collection.
        self._expands = expands = partial(_expands, trained.abbreviated)
        self._numbers = cache(lambda column: read_numbers(column.texts, expands(column)))
        self._dates = cache(lambda column: read_dates(column.texts))
        self.kind: Callable[[Column], Kind | None] = cache(_kind)
        """What most of the column's filled cells are."""
        self._whole: Cells | None = None
        self._shown: Notation | None = None
        self.keys: dict[object, Array] = {}
        """Of its rows, by the columns that they were made of."""

    def expanding(self, column: Column) -> "Cells":
        """The same cells, with 50K as 50,000 in that column."""
        return Cells(self.sheet, self._chosen, self._trained.model_copy(update={"abbreviated": [column.name]}))

    def take(self, rows: Array) -> "Cells":
        """Some rows, which are read as the whole table is."""
        abbreviated = [
            column.name for column in self.sheet.columns if self.kind(column) == "number" and self._expands(column)
        ]
        taken = Cells(
            self.sheet.take(rows), self._chosen, self._trained.model_copy(update={"abbreviated": abbreviated})
        )
        taken._whole = self
        return taken

    def numbers(self, column: Column) -> Array:
        """float64 for each row, with NaN where the cell is missing."""
        if column.numbers is not None:
            return column.numbers
        readings, _ = self._numbers(column)
        mark = _better(readings)
        if mark is None and (doubt := _doubtful(column, readings)):
            is_stored_number = not self.sheet.separator and "." in doubt and not self._chosen.decimal_mark
            mark = "point" if is_stored_number else self.notation().decimal_mark or self._usual_mark(column, doubt)
        return self._by_row(column, readings[mark or "point"], "number")

    def unit(self, column: Column) -> str:
        return self._numbers(column)[1] if column.numbers is None else ""

    def digest(self) -> str:
        """Changes with the cells, and not with the order of the columns or the way that the file was saved."""
        state = hashlib.sha256()
        for column in sorted(self.sheet.columns, key=lambda column: loose(column.name)):
            numbers, unit = column.numbers, ""
            if numbers is None and self.kind(column) == "number":
                readings, unit = self._numbers(column)
                values = readings[_better(readings) or "point"]
                numbers = None if _unread(column, values).any() else values[column.codes]
            state.update(json.dumps([loose(column.name), unit]).encode())
            for start in range(0, column.distinct if numbers is None else 0, _TEXTS_AT_ONCE):
                texts = column.texts_at(range(start, min(start + _TEXTS_AT_ONCE, column.distinct)))
                state.update("\0".join(texts).encode(errors="surrogatepass"))
            state.update((column.codes.astype("<i4") if numbers is None else keys_of_numbers(numbers)).data)
        return state.hexdigest()

    def dates(self, column: Column) -> Array:
        """Days since 1970 for each row, with NaN where the cell is missing."""
        readings = self._dates(column)
        order = _better(readings)
        if order is None and (doubt := _doubtful(column, readings)):
            order = self.notation().date_order or self._order
            if order is None:
                raise UserError(
                    f"{self.sheet.where(column, doubt)} may have the day or the month first. "
                    "Write dates as 2024-01-31, or set data.date_order to day_first or month_first.",
                    ("data", "date_order"),
                )
        return self._by_row(column, readings[order or "day_first"], "date")

    def strays(self, column: Column) -> Array:
        """A mask of the column's texts that are neither missing nor of its kind, in any notation."""
        first, second = (self._dates(column) if self.kind(column) == "date" else self._numbers(column)[0]).values()
        return _unread(column, np.fmax(first, second))

    def _usual_mark(self, column: Column, doubt: str) -> DecimalMark:
        separator = self.sheet.separator
        # Where commas part the cells, a point is decimal, even if the net was trained on another kind of file.
        if separator == "," and "." in doubt and self._chosen.decimal_mark is None:
            return "point"
        if self._mark:
            return self._mark
        if separator in (",", "") or (separator == "\t" and "." in doubt):
            return "point"
        raise UserError(
            f"{self.sheet.where(column, doubt)} may have a decimal mark or a thousands mark. "
            "Set data.decimal_mark to point or comma.",
            ("data", "decimal_mark"),
        )

    def _by_row(self, column: Column, values: Array, kind: Kind) -> Array:
        unread = _unread(column, values)
        if unread.any():
            others = int(unread[column.codes].sum()) - 1
            raise UserError(
                f"{self.sheet.where(column, column.texts[int(unread.argmax())])} is not a {kind} like the rest"
                f"{f', nor are {others:,} more of its cells' if others else ''}. Correct the cell, or empty it."
            )
        by_row: Array = values[column.codes]
        return by_row

    def _shown_mark(self, column: Column) -> DecimalMark | None:
        if column.numbers is None:
            return _better(self._numbers(column)[0])
        return "point" if column.shows_point else None

    def notation(self) -> Notation:
        """What the table as a whole shows."""
        if self._whole is not None:
            return self._whole.notation()
        columns = self.sheet.columns
        self._shown = self._shown or Notation(
            decimal_mark=_agreed(self._shown_mark(each) for each in columns if self.kind(each) == "number"),
            date_order=_agreed(_better(self._dates(each)) for each in columns if self.kind(each) == "date"),
            abbreviated=[each.name for each in columns if self.kind(each) == "number" and self._expands(each)],
        )
        return self._shown


def _kind(column: Column) -> Kind | None:
    if column.numbers is not None:
        return "number"
    spread = range(0, column.distinct, column.distinct // _PROBED_TEXTS + 1)
    probed = {
        place: text for place, text in zip(spread, column.texts_at(spread), strict=True) if not has_no_value(text)
    }
    texts, counts = list(probed.values()), column.counts()[list(probed)]

    def mostly(values: Array) -> bool:
        return bool(2 * counts[np.isfinite(values)].sum() > counts.sum())

    is_number = mostly(np.fmax(*read_numbers(texts, expands=True)[0].values()))
    # 45322 and 20240131 are dates only where the column's name says so.
    if not is_number or "date" in words(column.name):
        days = np.fmax(*read_dates(texts).values())
        # Unix times that reach beyond the years that are recognised stay numbers.
        is_unix_time = is_number and any(text.isdecimal() and len(text) >= 10 for text in texts)
        if mostly(days) and not (is_unix_time and np.isnan(days).any()):
            return "date"
    return "number" if is_number else None


def _expands(names: list[str] | None, column: Column) -> bool:
    if column.numbers is not None:
        return False
    return are_abbreviated(column.texts) if names is None else loose(column.name) in map(loose, names)


def _unread(column: Column, values: Array) -> Array:
    unread: Array = np.isnan(values)
    unread[unread] = [not has_no_value(column.texts[place]) for place in np.flatnonzero(unread)]
    return unread


def _better(readings: Mapping[Way, Array]) -> Way | None:
    """The way of reading that makes sense of more texts."""
    counts = {way: int(np.isfinite(values).sum()) for way, values in readings.items()}
    return max(counts, key=counts.__getitem__) if len(set(counts.values())) > 1 else None


def _doubtful(column: Column, readings: Mapping[Way, Array]) -> str | None:
    """A text that has a value either way, but not the same one."""
    first, second = readings.values()
    places = np.flatnonzero(np.abs(first - second) > 0)
    return column.texts[places[0]] if len(places) else None


def _agreed(votes: Iterable[Way | None]) -> Way | None:
    cast = {vote for vote in votes if vote}
    return cast.pop() if len(cast) == 1 else None

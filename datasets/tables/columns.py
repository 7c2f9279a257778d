"""A table's columns in memory: as indices into their different texts, or as numbers."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from singa.datasets.tables.numbers import has_no_value
from singa.engine.arrays import Array


class Column:
    """Each different text is kept, and later parsed, once."""

    texts: list[str]
    codes: Array
    """For each row, the place of its cell in `texts`."""
    numbers: Array | None = None
    """float64 for each row, with NaN where it is missing, if the cells are known to be plain numbers."""
    shows_point = False
    """Whether those numbers show that the decimal mark is a point."""

    def __init__(self, name: str, texts: list[str], codes: Array) -> None:
        self.name, self.texts, self.codes = name, texts, codes

    def __getitem__(self, row: int) -> str:
        return self.texts_at([int(self.codes[row])])[0]

    @property
    def distinct(self) -> int:
        return len(self.texts)

    def texts_at(self, places: Sequence[int]) -> list[str]:
        return [self.texts[place] for place in places]

    def cells(self) -> list[str]:
        return list(map(self.texts.__getitem__, self.codes.tolist()))

    def holds(self, text: str) -> bool:
        return text in self.texts

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=self.distinct)

    def take(self, rows: Array) -> "Column":
        codes = self.codes[rows]
        is_used = np.zeros(self.distinct, bool)
        is_used[codes] = True
        return self._of_texts(np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[codes])

    def _of_texts(self, places: Array, codes: Array) -> "Column":
        return Column(self.name, self.texts_at(places.tolist()), codes)

    def map(self, change: Callable[[str], str]) -> "Column":
        places: dict[str, int] = {}
        moves = np.array([places.setdefault(change(text), len(places)) for text in self.texts], np.int32)
        return Column(self.name, list(places), moves[self.codes])

    def rows_with(self, test: Callable[[str], bool]) -> Array:
        """A mask of the rows whose cell passes."""
        mask: Array = np.array([test(text) for text in self.texts], bool)[self.codes]
        return mask

    def without_value(self) -> Array:
        return self.rows_with(has_no_value) if self.numbers is None else np.isnan(self.numbers)


class NumberColumn(Column):
    """Many different plain numbers. Their exact texts are seldom wanted, and are then read again."""

    numbers: Array

    def __init__(self, name: str, numbers: Array, shows_point: bool, as_text: Callable[[], Column]) -> None:
        self.name, self.numbers, self.shows_point, self._as_text = name, numbers, shows_point, as_text

    @cached_property
    def _exact(self) -> Column:
        return self._as_text()

    @cached_property
    def texts(self) -> list[str]:  # type: ignore[override]
        return self._exact.texts

    @cached_property
    def codes(self) -> Array:  # type: ignore[override]
        return self._exact.codes

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.numbers))

    def __getitem__(self, row: int) -> str:
        return "" if np.isnan(self.numbers[row]) else repr(float(self.numbers[row])).removesuffix(".0")

    def holds(self, text: str) -> bool:
        return False

    def counts(self) -> Array:
        return self._exact.counts()

    def take(self, rows: Array) -> Column:
        whole = self._as_text
        return NumberColumn(self.name, self.numbers[rows], self.shows_point, lambda: whole().take(rows))

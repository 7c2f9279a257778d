"""A table in memory: named columns of tidied text, and the line on which each row stood."""

import hashlib
import json
import logging
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from singa.datasets.tables.numbers import is_missing
from singa.datasets.tables.rows import PREVIEW_ROWS, Encoding, Row, Rows, find_header, is_numeric
from singa.datasets.tables.text import are_tidy, loose, tidy
from singa.engine.arrays import Array
from singa.engine.errors import KeyPath, UserError, suggest
from singa.engine.text import counted, every, quoted, some

logger = logging.getLogger(__name__)

_SUMMARY = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Column:
    """Each different text is kept, and later parsed, once."""

    name: str
    texts: list[str]
    codes: Array
    """For each row, the place of its cell in `texts`."""

    def __getitem__(self, row: int) -> str:
        return self.texts[int(self.codes[row])]

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.texts))

    def take(self, rows: Array) -> "Column":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Column(self.name, [self.texts[code] for code in used.tolist()], codes.astype(np.int32))

    def map(self, change: Callable[[str], str]) -> "Column":
        places: dict[str, int] = {}
        moves = np.array([places.setdefault(change(text), len(places)) for text in self.texts], np.int32)
        return Column(self.name, list(places), moves[self.codes])

    def rows_with(self, test: Callable[[str], bool]) -> Array:
        """A mask of the rows whose cell passes."""
        mask: Array = np.array([test(text) for text in self.texts], bool)[self.codes]
        return mask


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    separator: str
    columns: list[Column]
    lines: Array

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Array) -> "Sheet":
        return replace(self, columns=[column.take(rows) for column in self.columns], lines=self.lines[rows])

    def find(self, name: str) -> Column | None:
        """The column of that name, else the only one that differs from it in case, spaces or punctuation alone."""
        if exact := self._by_name.get(tidy(name)):
            return exact
        matches = [column for column in self.columns if loose(column.name) == loose(name)]
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def column(self, name: str, key: KeyPath = ()) -> Column:
        found = self.find(name)
        if found is None:
            names = [column.name for column in self.columns]
            advice = suggest(name, names) or f" Its columns are {every(names)}."
            raise UserError(f"{self.path} has no column {quoted(name)}.{advice}", key)
        return found

    def where(self, column: Column, text: str) -> str:
        """The first cell with this text, as the start of a message."""
        line = self.lines[np.argmax(column.codes == column.texts.index(text))]
        return f"{self.path}:{line}: {quoted(text)} in column {quoted(column.name)}"

    def line_list(self, mask: Array) -> str:
        lines = self.lines[mask]
        return f"line{'s' * (len(lines) > 1)} {some(map(str, lines))}"


def digest(columns: Iterable[Column]) -> str:
    """Changes with the cells, and not with the order of the columns or the way that the file was saved."""
    state = hashlib.sha256()
    for column in sorted(columns, key=lambda column: loose(column.name)):
        state.update(json.dumps([loose(column.name), column.texts]).encode())
        state.update(column.codes.astype("<i4").tobytes())
    return state.hexdigest()


def read_sheet(
    path: Path,
    encoding: Encoding | None = None,
    is_path: Callable[[str], bool] = lambda cell: False,
    cut: Callable[[list[str]], list[str]] | None = None,
) -> Sheet:
    """Cells that pass `is_path` keep their inner spaces, and one in the first row shows that there is no header.

    `cut` may part a row's cells further.
    """
    records = Rows(path, encoding)
    rows = iter(records) if cut is None else (Row(line, cut(cells)) for line, cells in records)
    preview = list(islice(rows, PREVIEW_ROWS))
    if not preview:
        raise UserError(f"{path} is empty.")
    if any(map(is_path, preview[0].cells)):
        names, first = [""] * max(len(record.cells) for record in preview), 0
    else:
        first = find_header(preview) + 1
        names = _names(path, preview, first - 1)
    sheet = _gather(path, records.separator, names, chain(preview[first:], rows))
    if not len(sheet):
        raise UserError(f"{path} has a header, but no rows below it.")
    columns = [
        column if are_tidy(column.texts) else column.map(lambda cell: cell.strip() if is_path(cell) else tidy(cell))
        for column in sheet.columns
    ]
    return _without_summaries(_without_headers(replace(sheet, columns=columns), names))


def _names(path: Path, preview: Sequence[Row], place: int) -> list[str]:
    line, cells = preview[place]
    names = [tidy(cell) for cell in cells]
    if _is_data(names, [[tidy(cell) for cell in record.cells] for record in preview[place + 1 :]]):
        raise UserError(f"{path}:{line}: the table starts with numbers. Add a first row that names the columns.")
    for name, count in Counter(names).items():
        if name and count > 1:
            raise UserError(f"{path}:{line}: two columns are called {quoted(name)}. Rename or remove one.")
    if place:
        logger.info("%s: line %d is the header; what stands above it is left out.", path, line)
    return names


def _is_data(names: list[str], below: list[list[str]]) -> bool:
    """Whether a first row holds nothing but numbers, and values that come again in their columns."""
    filled = [name for name in names if name]
    if len(filled) > 1 and filled == list(map(str, range(len(filled)))):  # pandas numbers columns that have no names.
        return False
    again = {pair for row in below if row != names for pair in enumerate(row)}
    are_values = (is_missing(name) or is_numeric(name) or (place, name) in again for place, name in enumerate(names))
    return any(map(is_numeric, names)) and all(are_values)


def _gather(path: Path, separator: str, names: list[str], records: Iterable[Row]) -> Sheet:
    places: list[dict[str, int]] = [{} for _ in names]
    codes, lines = array("i"), array("i")
    for line, cells in _evened(path, separator, len(names), records):
        lines.append(line)
        codes.extend([seen.setdefault(cell, len(seen)) for seen, cell in zip(places, cells, strict=False)])
    grid = np.array(codes, np.int32).reshape(len(lines), len(names))
    columns = [
        Column(name or unnamed(place), list(seen), grid[:, place])
        for place, (name, seen) in enumerate(zip(names, places, strict=True))
        if name or any(map(str.strip, seen))
    ]
    return Sheet(path, separator, columns, np.array(lines, np.int32))


def unnamed(place: int) -> str:
    return f"(column {place + 1})"


ROW_NUMBER_NAMES = (unnamed(0), "Unnamed: 0")
"""What the column of row numbers is called that pandas and R write."""


def _evened(path: Path, separator: str, width: int, records: Iterable[Row]) -> Iterator[Row]:
    """The rows with at least `width` cells each, less the notes among them."""
    short, notes = [], []
    for record in records:
        line, cells = record
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise UserError(
                f"{path}:{line}: this row has {len(cells)} cells, but the header has {width}. "
                f"Put a cell that holds {separator!r} in double quotes."
            )
        if len(cells) >= width:
            yield record
        elif len(cells) == 1 and width > 2:
            notes.append(str(line))
        else:
            short.append(str(line))
            yield Row(line, cells + [""] * (width - len(cells)))
    if notes:
        logger.warning("%s: left out %s with no separator (line %s).", path, counted(len(notes), "note"), some(notes))
    if short:
        rows = counted(len(short), "row")
        logger.warning("%s: the last cells of %s are absent, and count as empty (line %s).", path, rows, some(short))


def _without_headers(sheet: Sheet, names: list[str]) -> Sheet:
    """Files that were joined end to end each bring their header. Numbered columns cannot be told from a row."""
    given = set(names)
    named = [column for column in sheet.columns if column.name in given]
    if len(named) < 2 or all(is_numeric(column.name) for column in named):
        return sheet
    if not all(column.name in column.texts for column in named):
        return sheet
    repeats = np.logical_and.reduce([column.rows_with(column.name.__eq__) for column in named])
    if repeats.all() or not repeats.any():
        return sheet
    logger.info("%s: the header comes again on %s, and is left out there.", sheet.path, sheet.line_list(repeats))
    return sheet.take(np.flatnonzero(~repeats))


def _without_summaries(sheet: Sheet) -> Sheet:
    """Drops the totals below the data: last rows led by a word such as Total, which no other row has there."""
    end = len(sheet)
    while end > 2 and _is_summary(sheet, end - 1):
        end -= 1
        logger.warning("%s:%d: this row sums up the others, and is left out.", sheet.path, sheet.lines[end])
    return sheet if end == len(sheet) else sheet.take(np.arange(end))


def _is_summary(sheet: Sheet, row: int) -> bool:
    filled = [column for column in sheet.columns if column[row]]
    if len(filled) < 2 or not _SUMMARY.fullmatch(filled[0][row]):
        return False
    alone = filled[0].counts()[filled[0].codes[row]] == 1
    return bool(alone) and all(any(map(str.isdigit, column[row])) for column in filled[1:])

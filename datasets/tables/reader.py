"""Reading a table of any form: whole, or piece by piece in bounded memory."""

import logging
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from singa.datasets.tables.columns import Column
from singa.datasets.tables.files import form_of, is_large
from singa.datasets.tables.numbers import is_missing
from singa.datasets.tables.rows import PREVIEW_ROWS, Encoding, Row, Rows, find_header, is_numeric
from singa.datasets.tables.sheet import Sheet, unnamed
from singa.datasets.tables.text import are_tidy, tidy
from singa.engine.arrays import Array
from singa.engine.errors import UserError, import_extra
from singa.engine.text import counted, quoted, some

if TYPE_CHECKING:
    from singa.datasets.tables.batches import Batch

logger = logging.getLogger(__name__)

_SUMMARY = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_CELLS_A_PIECE = 2**19


@dataclass(frozen=True)
class TableFile:
    path: Path
    encoding: Encoding | None = None
    sheet_name: str | None = None
    kept: Sequence[str] = ()
    """The columns that are also wanted exactly as they are written."""
    is_path: Callable[[str], bool] | None = None
    """Cells that pass keep their inner spaces, and one in the first row shows that there is no header."""
    cut: Callable[[list[str]], list[str]] | None = None
    """May part a row's cells further."""
    is_for_training: bool = True
    """Otherwise a workbook may lack the named sheet, if it has only one."""

    def read(self) -> Sheet:
        (sheet,) = self._sheets(in_pieces=False)
        return sheet

    def pieces(self) -> Iterator[Sheet]:
        return self._sheets(in_pieces=True)

    def _sheets(self, in_pieces: bool) -> Iterator[Sheet]:
        content = self._content()
        found = (self._of_rows if content.batches is None else self._of_batches)(content, in_pieces)
        sheets, is_empty = (_without_headers(sheet, content.names) for sheet in found if len(sheet)), True
        for sheet, following in pairwise(_then_none(sheets)):
            assert sheet is not None
            yield _without_summaries(sheet) if following is None else sheet
            is_empty = False
        if is_empty:
            raise UserError(f"{self.path} has a header, but no rows below it.")

    def _content(self) -> "_Content":
        path, form = self.path, form_of(self.path)
        if form in ("parquet", "arrow"):
            import_extra("pyarrow", "tables", f"Reading {path}")
            from singa.datasets.tables.batches import typed_batches

            names, batches = typed_batches(path, form)
            return _Content("", _distinct(path, 1, list(map(tidy, names))), lambda: iter(()), batches)
        records = self._records(form)
        preview = list(islice(self._cut(records), PREVIEW_ROWS))
        if not preview:
            raise UserError(f"{path} is empty.")
        if self.is_path and any(map(self.is_path, preview[0].cells)):
            names, first = [""] * max(len(record.cells) for record in preview), 0
        elif form == "json":
            names, first = _distinct(path, 1, list(map(tidy, preview[0].cells))), 1
        else:
            first = find_header(preview) + 1
            names = _names(path, preview, first - 1)
        separator = records.separator if isinstance(records, Rows) else ""
        evened = partial(_evened, path, separator, len(names))
        content = _Content(separator, names, lambda: evened(islice(self._cut(records), first, None)))
        if self.is_path or first >= len(preview) or not is_large(path):
            return content
        if not find_spec("pyarrow"):
            logger.info("With the `tables` extra, %s would be read several times as fast, in less memory.", path)
            return content
        from singa.datasets.tables.batches import row_batches, text_batches

        if isinstance(records, Rows) and records.has_line_feeds:
            return replace(content, batches=lambda: text_batches(records, len(names), preview[first].line, evened))
        return replace(content, batches=lambda: row_batches(content.rows(), len(names)))

    def _records(self, form: str) -> Iterable[Row]:
        if form == "text":
            return Rows(self.path, self.encoding)
        from singa.datasets.tables.records import JsonRows, workbook_rows

        return (
            JsonRows(self.path) if form == "json" else workbook_rows(self.path, self.sheet_name, self.is_for_training)
        )

    def _cut(self, records: Iterable[Row]) -> Iterator[Row]:
        return iter(records) if self.cut is None else (Row(line, self.cut(cells)) for line, cells in records)

    def _of_rows(self, content: "_Content", in_pieces: bool) -> Iterator[Sheet]:
        rows, width, is_path = content.rows(), len(content.names), self.is_path or (lambda cell: False)
        while True:
            places: list[dict[str, int]] = [{} for _ in range(width)]
            codes, lines = array("i"), array("i")
            for line, cells in islice(rows, _CELLS_A_PIECE // width + 1 if in_pieces else None):
                lines.append(line)
                codes.extend([seen.setdefault(cell, len(seen)) for seen, cell in zip(places, cells, strict=False)])
            if not lines:
                return
            grid = np.array(codes, np.int32).reshape(len(lines), width)
            exact = [
                Column(name, list(seen), grid[:, at])
                for at, (name, seen) in enumerate(zip(content.headings, places, strict=True))
            ]
            columns = [
                one if are_tidy(one.texts) else one.map(lambda cell: cell.strip() if is_path(cell) else tidy(cell))
                for one in exact
            ]
            yield self._sheet(content, columns, np.array(lines, np.int32), exact.__getitem__)

    def _of_batches(self, content: "_Content", in_pieces: bool) -> Iterator[Sheet]:
        from singa.datasets.tables.packed import exact_column, gathered

        assert content.batches is not None
        pieces = (partial(iter, [batch]) for batch in content.batches()) if in_pieces else [content.batches]
        for batches in pieces:
            columns, lines = gathered(content.headings, batches)
            yield self._sheet(content, columns, lines, partial(exact_column, content.headings, batches))

    def _sheet(self, content: "_Content", columns: list[Column], lines: Array, exact: Callable[[int], Column]) -> Sheet:
        named = zip(content.names, columns, strict=False)
        filled = [column for name, column in named if name or column.distinct > 1 or column[0]]
        sheet = Sheet(self.path, content.separator, filled, lines)
        return replace(sheet, kept=[exact(columns.index(sheet.column(name))) for name in self.kept if len(lines)])


@dataclass(frozen=True)
class _Content:
    separator: str
    names: list[str]
    rows: Callable[[], Iterator[Row]]
    batches: "Callable[[], Iterator[Batch]] | None" = None
    """The same rows by Arrow, where that is worth loading."""

    @property
    def headings(self) -> list[str]:
        return [name or unnamed(place) for place, name in enumerate(self.names)]


def _then_none(sheets: Iterable[Sheet]) -> Iterator[Sheet | None]:
    yield from sheets
    yield None


def _names(path: Path, preview: Sequence[Row], place: int) -> list[str]:
    line, cells = preview[place]
    names = [tidy(cell) for cell in cells]
    if _is_data(names, [[tidy(cell) for cell in record.cells] for record in preview[place + 1 :]]):
        raise UserError(f"{path}:{line}: the table starts with numbers. Add a first row that names the columns.")
    if place:
        logger.info("%s: line %d is the header; what stands above it is left out.", path, line)
    return _distinct(path, line, names)


def _distinct(path: Path, line: int, names: list[str]) -> list[str]:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise UserError(f"{path}:{line}: two columns are called {quoted(name)}. Rename or remove one.")
    return names


def _is_data(names: list[str], below: list[list[str]]) -> bool:
    """Whether a first row holds nothing but numbers, and values that come again in their columns."""
    filled = [name for name in names if name]
    if len(filled) > 1 and filled == list(map(str, range(len(filled)))):  # pandas numbers columns that have no names.
        return False
    again = {pair for row in below if row != names for pair in enumerate(row)}
    are_values = (is_missing(name) or is_numeric(name) or (place, name) in again for place, name in enumerate(names))
    return any(map(is_numeric, names)) and all(are_values)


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
    if not all(column.holds(column.name) for column in named):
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

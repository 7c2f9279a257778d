"""Workbooks and JSON as rows of text, with each value as a CSV would have it."""

import datetime
import json
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from singa.datasets.tables.files import opened, start_of
from singa.datasets.tables.rows import Row, read_text
from singa.engine.errors import UserError, import_extra, suggest
from singa.engine.home import available_host_bytes
from singa.engine.text import every, quoted

_SHEET_KEY = ("data", "sheet")
_BYTES_A_CELL = 100


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return cell_text(value.total_seconds())
    return "" if value is None else str(value)


def workbook_rows(path: Path, name: str | None, needs_name: bool) -> list[Row]:
    """A formula gives the value that was saved with it, and is never computed."""
    calamine = import_extra("python_calamine", "tables", f"Reading {path}")
    _require_room(path)
    try:
        with path.open("rb") as file:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
        name = name if needs_name or name in workbook.sheet_names else None
        if name is not None and name not in workbook.sheet_names:
            advice = suggest(name, workbook.sheet_names) or f" It has {every(workbook.sheet_names)}."
            raise UserError(f"{path} has no sheet {quoted(name)}.{advice}", _SHEET_KEY)
        shown = [one.name for one in workbook.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible]
        sheets = [sheet for sheet in map(workbook.get_sheet_by_name, [name] if name else shown) if sheet.height]
        if len(sheets) > 1:
            names = every([sheet.name for sheet in sheets])
            raise UserError(f"{path} has the sheets {names}. Name one in data.sheet, or save it alone.", _SHEET_KEY)
        grid = sheets[0].to_python(skip_empty_area=False) if sheets else []
    except calamine.CalamineError as error:
        raise UserError(
            f"{path} is no workbook that can be read ({error}). Save it again, without a password."
        ) from error
    rows = (Row(line, list(map(cell_text, values))) for line, values in enumerate(grid, 1))
    return [row for row in rows if any(map(str.strip, row.cells))]


def _require_room(path: Path) -> None:
    """The library holds the whole rectangle around a sheet's cells, however empty."""
    if not zipfile.is_zipfile(path):
        return
    with opened(path) as file, zipfile.ZipFile(file) as archive:
        for part in archive.infolist():
            with archive.open(part) as content:
                found = re.search(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"', content.read(4096))
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(found[1][::-1])) if found else 0
            if max(part.file_size, _BYTES_A_CELL * columns * int(found[2] if found else 0)) > available_host_bytes():
                raise UserError(f"{path} spans more cells than fit in memory. Delete stray cells, or save it as CSV.")


def _is_by_columns(item: Any) -> bool:
    """As pandas writes a table by default: each column maps the rows' numbers to its cells."""
    columns = list(item.values()) if isinstance(item, dict) else []
    are_alike = all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns)
    return bool(columns and are_alike and all(map(str.isdecimal, columns[0])))


class JsonRows:
    """An object a line, or one list of objects. The first row has all their keys, with nested ones as `outer.inner`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._names = list({name: None for _, cells in self._objects() for name in cells})

    def __iter__(self) -> Iterator[Row]:
        yield Row(0, self._names)
        for line, cells in self._objects():
            if any(cells.values()):
                yield Row(line, [cells.get(name, "") for name in self._names])

    def _objects(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each with its line, or with its place in the list."""
        if start_of(self._path, 4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
            for place, item in enumerate(self._parsed(read_text(self._path), 1), 1):
                yield place, self._flat(item, place)
            return
        with opened(self._path) as file:
            items = ((line, self._parsed(text, line)) for line, text in enumerate(file, 1) if text.strip())
            first = list(islice(items, 2))
            if len(first) == 1 and _is_by_columns(columns := first[0][1]):
                rows = ({name: cells[row] for name, cells in columns.items()} for row in next(iter(columns.values())))
                first = list(enumerate(rows, 1))
            for line, item in chain(first, items):
                yield line, self._flat(item, line)

    def _parsed(self, text: str | bytes, line: int) -> Any:
        try:
            return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
        except (ValueError, RecursionError) as error:
            place = f"{self._path}:{line + (getattr(error, 'lineno', 1) - 1) * isinstance(text, str)}"
            problem = getattr(error, "msg", None) or getattr(error, "reason", "It nests too deeply")
            raise UserError(f"{place}: this is not one JSON object a line, nor a list of them. {problem}.") from error

    def _flat(self, item: Any, line: int, prefix: str = "") -> dict[str, str]:
        if not isinstance(item, dict) or prefix.count(".") > 50:
            raise UserError(f'{self._path}:{line}: a row must be an object of a few levels, as in {{"size": 3}}.')
        cells: dict[str, str] = {}
        for key, value in item.items():
            values = value if isinstance(value, list) else [value]
            if isinstance(value, dict):
                cells |= self._flat(value, line, f"{prefix}{key}.")
            elif any(isinstance(one, dict | list) for one in values):
                place = f"{self._path}:{line}: {quoted(prefix + key)}"
                raise UserError(f"{place} is a list of lists or objects, which no cell can hold. Flatten or remove it.")
            else:
                cells[prefix + key] = ";".join(map(cell_text, values)).encode(errors="replace").decode()
        return cells

"""From a file's bytes to rows of cells: its encoding, its separator and the place of its header."""

import codecs
import csv
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from singa.engine.errors import UserError
from singa.engine.text import quoted

logger = logging.getLogger(__name__)

PREVIEW_ROWS = 50
_END = "\ud800"  # No decoded text holds a lone surrogate.
_ENCODING_KEY = ("data", "encoding")
_WESTERN = ("windows-1252", "iso-8859-1")
_SEPARATORS = "\t;,|"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NUMERIC = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)

LONGEST_CELL = 2**24
"""A free-text column may hold whole documents, and the module's own limit is 128 kB a cell."""
csv.field_size_limit(LONGEST_CELL)

# What other code pages, and UTF-8, look like as Windows-1252.
_GARBLED = re.compile(r"[\x80-\x9f]|[^\0-\x7f\xa0]{4}|[À-ÿ]{3}|[ÂÃ][\xa0-\xbf]|[a-z][³¹£¿][a-z]|£ó|ƒ[^\0-\x7f]")


class Encoding(NamedTuple):
    """What is known of a file's encoding before it is read."""

    certain: str | None = None
    likely: str | None = None
    """Tried if the file is not Unicode."""
    is_checked: bool = False
    """Refuse a file that Windows-1252 makes no sense of."""


class Row(NamedTuple):
    line: int
    cells: list[str]


class Rows:
    """The rows of a file that hold anything. With `peek`, only its start is read, and nothing is logged."""

    def __init__(self, path: Path, encoding: Encoding | None = None, peek: bool = False) -> None:
        self._path, self._peek = path, peek
        self._data = _read(path, 2**18) if peek else read_text(path, encoding).encode()
        self._encoding = json.detect_encoding(self._data) if peek else "utf-8"
        self._hint = _SEPARATOR_HINT.match(self._lines().readline())
        self.separator = self._hint[1] if self._hint else max(_SEPARATORS, key=self._regularity)

    def __iter__(self) -> Iterator[Row]:
        return self._split(self.separator, checks_quotes=not self._peek)

    def _lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._data), self._encoding, errors="replace", newline="")

    def _split(self, separator: str, checks_quotes: bool = False) -> Iterator[Row]:
        # A quote that is never closed swallows this last line. The module's strict mode would refuse `"a" ,b` too.
        reader = csv.reader(chain(self._lines(), [_END]), delimiter=separator, skipinitialspace=True)
        line = 1
        for cells in self._within_limit(reader):
            if cells and cells[-1].endswith(_END):
                if checks_quotes and cells != [_END]:
                    raise UserError(f"{self._path}:{line}: a double quote opens a cell, but none closes it.")
                return
            if any(map(str.strip, cells)) and not (self._hint and line == 1):
                yield Row(line, cells)
            line = reader.line_num + 1

    def _within_limit(self, reader: Any) -> Iterator[list[str]]:
        try:
            yield from reader
        except csv.Error as error:
            message = (
                f"a cell has over {LONGEST_CELL:,} characters, which is the limit. A double quote may be unclosed."
            )
            raise UserError(f"{self._path}:{reader.line_num}: {message}") from error

    def _regularity(self, separator: str) -> float:
        """How many of the first rows the separator cuts into the same number of cells."""
        widths = Counter(len(row.cells) for row in islice(self._split(separator), PREVIEW_ROWS))
        cut = [count for width, count in widths.items() if width > 1]
        if len(cut) > 1 and not widths[1]:  # Rows that omit their last empty cells are uneven, but all are cut.
            return max(max(cut), sum(cut) - 1.5)
        # A file of one column has no separator, and counts as comma-separated.
        return max(cut) if sum(cut) >= widths[1] and cut else 0.5 * (separator == ",")


def read_text(path: Path, encoding: Encoding | None = None) -> str:
    from bs4 import UnicodeDammit

    # On short tables, libraries that guess from statistics miss half the code pages and some UTF-8. This one tries
    # each encoding in turn.
    data, (certain, likely, is_checked) = _read(path), encoding or Encoding()
    others = [json.detect_encoding(data), *filter(None, [likely]), *_WESTERN]
    decoded = UnicodeDammit(data, list(filter(None, [certain])), user_encodings=others)
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if certain and codecs.lookup(used) != codecs.lookup(certain):
        raise UserError(f"{path} is not in {certain}. Correct data.encoding, or remove it.", _ENCODING_KEY)
    if used in _WESTERN and not certain:
        _require_western(path, text, is_checked)
    return text.removeprefix("\ufeff")


def _require_western(path: Path, text: str, is_checked: bool) -> None:
    if "\0" in text:
        raise UserError(f"{path} is not text, or is damaged. Save it again as UTF-8.")
    if is_checked and (odd := _GARBLED.search(text)):
        line, shown = text.count("\n", 0, odd.start()) + 1, text[max(0, odd.start() - 5) : odd.end() + 5]
        raise UserError(
            f"{path}:{line}: the file is not all UTF-8, and as Windows-1252 it has {quoted(shown)}. Save it as "
            "UTF-8, or name its code page in data.encoding, such as cp1250, cp1251, cp1252, shift_jis or gbk.",
            _ENCODING_KEY,
        )
    logger.info("%s is not UTF-8, so it is read as Windows-1252. data.encoding names another code page.", path)


def _read(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(size)
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror}.") from error
    if data.startswith(_WORKBOOK_STARTS):
        raise UserError(f"{path} is a workbook or an archive, not text. Save the sheet as CSV UTF-8.")
    return data


def find_header(preview: Sequence[Row]) -> int:
    """The place of the first row that is not a title, a comment or a row of group names."""
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in preview]
    full = sorted(filled)[len(filled) * 3 // 4]
    for place, (_, cells) in enumerate(preview[:-1]):
        # pandas and R leave the name of their row numbers blank.
        width = filled[place] + (not cells[0].strip() and full > 2)
        if width >= full:
            return place
        names_follow = filled[place + 1] >= full and not any(map(is_numeric, preview[place + 1].cells))
        if width > full / 2 and not names_follow and not cells[0].startswith("#"):
            return place
    return len(preview) - 1


def is_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell.strip()))

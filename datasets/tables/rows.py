"""From a file's bytes to rows of cells: its encoding, its separator and the place of its header."""

import codecs
import csv
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from singa.datasets.tables.files import LARGE_BYTES, is_large, is_utf8, opened, start_of
from singa.engine.errors import UserError
from singa.engine.home import available_host_bytes
from singa.engine.text import quoted

logger = logging.getLogger(__name__)

PREVIEW_ROWS = 50
_END = "\ud800"  # No decoded text holds a lone surrogate.
_ENCODING_KEY = ("data", "encoding")
_WESTERN = ("windows-1252", "iso-8859-1")
_SEPARATORS = "\t;,|"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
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
        self.path, self._peek, self._encoding = path, peek, "utf-8"
        self._data: bytes | None = start_of(path, 2**18)
        self.has_line_feeds = not re.search(rb"\r[^\n]", self._data)
        if peek:
            self._encoding = json.detect_encoding(self._data)
        elif is_large(path) and _may_be_utf8(self._data, encoding) and is_utf8(path):
            self._data = None
        else:
            self._data = read_text(path, encoding).encode()
        self._hint = _SEPARATOR_HINT.match(next(self._lines(), ""))
        self.separator = self._hint[1] if self._hint else max(_SEPARATORS, key=self._regularity)

    def __iter__(self) -> Iterator[Row]:
        return self.split(self._lines(), self.separator, checks_quotes=not self._peek)

    def stream(self) -> AbstractContextManager[IO[bytes]]:
        return opened(self.path) if self._data is None else io.BytesIO(self._data)

    def _lines(self) -> Iterator[str]:
        with self.stream() as file:
            yield from io.TextIOWrapper(
                file, "utf-8-sig" if self._data is None else self._encoding, "replace", newline=""
            )

    def split(self, lines: Iterable[str], separator: str, first: int = 1, checks_quotes: bool = True) -> Iterator[Row]:
        """`first` is the number of the first of those lines."""
        # A quote that is never closed swallows this last line. The module's strict mode would refuse `"a" ,b` too.
        reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
        line = first
        for cells in self._within_limit(reader, first):
            if cells and cells[-1].endswith(_END):
                if checks_quotes and cells != [_END]:
                    raise UserError(f"{self.path}:{line}: a double quote opens a cell, but none closes it.")
                return
            if any(map(str.strip, cells)) and not (self._hint and line == 1):
                yield Row(line, cells)
            line = reader.line_num + first

    def _within_limit(self, reader: Any, first: int) -> Iterator[list[str]]:
        try:
            yield from reader
        except csv.Error as error:
            message = (
                f"a cell has over {LONGEST_CELL:,} characters, which is the limit. A double quote may be unclosed."
            )
            raise UserError(f"{self.path}:{reader.line_num + first - 1}: {message}") from error

    def _regularity(self, separator: str) -> float:
        """How many of the first rows the separator cuts into the same number of cells."""
        rows = self.split(self._lines(), separator, checks_quotes=False)
        widths = Counter(len(row.cells) for row in islice(rows, PREVIEW_ROWS))
        cut = [count for width, count in widths.items() if width > 1]
        if len(cut) > 1 and not widths[1]:  # Rows that omit their last empty cells are uneven, but all are cut.
            return max(max(cut), sum(cut) - 1.5)
        # A file of one column has no separator, and counts as comma-separated.
        return max(cut) if sum(cut) >= widths[1] and cut else 0.5 * (separator == ",")


def _may_be_utf8(start: bytes, encoding: Encoding | None) -> bool:
    named = encoding and encoding.certain
    return codecs.lookup(named or json.detect_encoding(start)).name.startswith("utf-8")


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


def _read(path: Path) -> bytes:
    """A small archive can unpack to any size."""
    blocks, most = list[bytes](), available_host_bytes() // 4 // LARGE_BYTES + 1
    with opened(path) as file:
        blocks += islice(iter(lambda: file.read(LARGE_BYTES), b""), most + 1)
    if len(blocks) > most:
        raise UserError(f"{path} is too large to decode in memory. Save it as UTF-8, which is read piece by piece.")
    return b"".join(blocks)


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

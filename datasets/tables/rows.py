"""From a file's bytes to rows of cells: its encoding, its separator and the place of its header."""

import csv
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from singa.engine.errors import UserError

logger = logging.getLogger(__name__)

PREVIEW_ROWS = 50
_END = "\ud800"  # No decoded text holds a lone surrogate.
_WESTERN = ("windows-1252", "iso-8859-1")
_SEPARATORS = "\t;,|"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NUMERIC = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)

# A free-text column may hold whole documents, and the module's own limit is 128 kB a cell.
csv.field_size_limit(2**31 - 1)


class Row(NamedTuple):
    line: int
    cells: list[str]


class Rows:
    """The rows of a file that hold anything. With `peek`, only its start is read, and nothing is logged."""

    def __init__(self, path: Path, peek: bool = False) -> None:
        self._path, self._peek = path, peek
        self._data = _read(path, 2**18) if peek else read_text(path).encode()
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
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if checks_quotes and cells != [_END]:
                    raise UserError(f"{self._path}:{line}: a double quote opens a cell, but none closes it.")
                return
            if any(map(str.strip, cells)) and not (self._hint and line == 1):
                yield Row(line, cells)
            line = reader.line_num + 1

    def _regularity(self, separator: str) -> float:
        """How many of the first rows the separator cuts into the same number of cells."""
        widths = Counter(len(row.cells) for row in islice(self._split(separator), PREVIEW_ROWS))
        cut = [count for width, count in widths.items() if width > 1]
        if len(cut) > 1 and not widths[1]:  # Rows that omit their last empty cells are uneven, but all are cut.
            return max(max(cut), sum(cut) - 1.5)
        # A file of one column has no separator, and counts as comma-separated.
        return max(cut) if sum(cut) >= widths[1] and cut else 0.5 * (separator == ",")


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    # Libraries that guess from statistics take some UTF-8 files for others. This one tries each in turn.
    data = _read(path)
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), *_WESTERN])
    if decoded.original_encoding in _WESTERN:
        if b"\0" in data:
            raise UserError(f"{path} is not text, or is damaged. Save it again as UTF-8.")
        logger.info("%s is not UTF-8, so it is read as Windows-1252.", path)
    return decoded.unicode_markup or ""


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

"""The samples of SINGA's CSV: `label,v1,...,vn` on each line, and no header."""

import codecs
import hashlib
import io
import logging
import math
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from singa.datasets.keys import keys_of_rows
from singa.datasets.sources.base import Request
from singa.datasets.sources.records.index import RESIDENT_BYTES, RecordColumn, settled_shape
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.formats.singa.damage import reading

log = logging.getLogger(__name__)

LONGEST_LINE = 2**25
_BLOCK_CHARACTERS = 2**20
_ENCODINGS = {codecs.BOM_UTF8: "latin-1", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
"""Numbers are ASCII, so Latin-1 serves for UTF-8, and a character is as wide as every other."""
_BLANK = " \t\r\n\x1a"
_NUMBER = re.compile(r'\s*("?)\s*[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)\s*\1\s*', re.I | re.A)


@dataclass(frozen=True)
class Dialect:
    start: int
    encoding: str
    separator: str | None
    """`None` for runs of spaces."""

    def trimmed(self, line: str) -> str:
        return line.strip(_BLANK).removesuffix(self.separator or "")

    def cells(self, line: str) -> list[str]:
        return self.trimmed(line).split(self.separator)

    def quoted(self, cell: str) -> str:
        typed = cell.encode("latin-1").decode(errors="replace") if self.encoding == "latin-1" else cell
        return repr(typed[:40])

    def parse(self, lines: list[str]) -> Array:
        trimmed = [self.trimmed(line) or "?" for line in lines]  # NumPy would pass over an empty one.
        load = partial(np.loadtxt, trimmed, comments=None, delimiter=self.separator, quotechar='"', ndmin=2)
        # Pixels parse much faster as whole numbers. Older NumPy would cut a fraction off, or wrap a large number.
        if not any(mark in line for line in trimmed for mark in ".eEnN"):
            with suppress(ValueError, DeprecationWarning):
                if np.abs(rows := load(dtype=np.int64).astype(np.float64)).max() < 2**53:
                    return rows
        return load(dtype=np.float64)


def dialect_of(start: bytes) -> Dialect | None:
    """How to read a file that starts so, or `None` if its first line is a header."""
    mark = next((mark for mark in _ENCODINGS if start.startswith(mark)), b"")
    encoding = _ENCODINGS.get(mark, "latin-1")
    line, *rest = re.split(r"[\r\n]", start[len(mark) :].decode(encoding, "replace").lstrip(_BLANK), maxsplit=1)
    dialect = Dialect(len(mark), encoding, next((separator for separator in "\t;," if separator in line.strip()), None))
    cells = dialect.cells(line)
    if not rest and len(cells) > 100:
        cells.pop()  # `start` may end within it.
    return dialect if cells and _is_sample(cells) else None


def _is_sample(cells: list[str]) -> bool:
    """Even with a bad value, which can then be named. A header's numbers, such as years, are in order."""
    numbers = [float(cell.replace('"', "")) for cell in cells if _NUMBER.fullmatch(cell)]
    if len(numbers) == len(cells):
        return True
    is_in_order = len({(first < second, first > second) for first, second in pairwise(numbers)}) < 2
    return bool(_NUMBER.fullmatch(cells[0])) and len(numbers) > len(cells) * 2 / 3 and not is_in_order


def first_row(path: Path) -> Array:
    with reading(path, "SINGA's CSV"), path.open("rb") as file:
        start = file.read(LONGEST_LINE)
    if dialect := dialect_of(start):
        with suppress(ValueError):
            row: Array = dialect.parse(start[dialect.start :].decode(dialect.encoding).lstrip().splitlines()[:1])[0]
            return row
    raise UserError(f"{path} does not start with a line of numbers.")


class LineColumn(RecordColumn):
    def __init__(self, path: Path, dialect: Dialect, request: Request) -> None:
        super().__init__(path)
        self._dialect, self._line_numbers = dialect, array("q")
        self._width = 0
        self._kept: list[Array] | None = []
        """The values that indexing parsed, while they are few enough."""
        labels = self._index(request)
        self.shape = settled_shape(self._width - self._has_label, None, request, self.where(0))
        known = request.sample_input()
        wants_bytes = known is None or known.stored_type == "uint8"
        self.dtype = "uint8" if self._are_bytes and wants_bytes and len(self.shape) == 3 else "float32"
        if request.needs_targets and self._has_label:
            if request.spec.task == "auto" and not request.wanted().outputs and len(self.shape) == 1:
                self._require_label_first(*labels.T)
            self.target = self.labelled(labels[:, 0], request)

    def _require_label_first(self, first: Array, last: Array) -> None:
        if (first % 1).any() and not (last % 1).any() and 2 <= len(np.unique(last)) <= min(20, len(last) / 5):
            raise UserError(
                f"{self.path} has no header, so its first column is the target, but its last looks like the classes. "
                "Add a first row that names the columns. If the first is the target, set data.task to regression.",
                ("data", "task"),
            )

    def where(self, index: int) -> str:
        return f"{self.path}:{self._line_numbers[index]}"

    def decode(self, index: int) -> Array:
        line = self.stored(index).decode(self._dialect.encoding)
        return self.arranged(self._dialect.parse([line])[0, int(self._has_label) :])

    def decode_all(self) -> Array:
        if self._kept is None:
            return super().decode_all()
        kept, self._kept = self._kept, None
        return np.concatenate([self.arranged(kept.pop(0)) for _ in range(len(kept))])

    def _index(self, request: Request) -> Array:
        digest, labels, kept_bytes, self._are_bytes = hashlib.sha256(), [], 0, True
        for lines in self._blocks():
            if not self._width:
                self._follow(lines[0], request)
            rows = self._rows(lines)
            with np.errstate(over="ignore"):
                values = rows[:, int(self._has_label) :].astype(np.float32)
            if not self.widen_range(values):
                where = self.where(len(self) - len(rows) + int(np.isfinite(values).all(axis=1).argmin()))
                raise UserError(f"{where} holds a NaN, an infinity or a number too large for float32. Replace it.")
            self._are_bytes &= self.low >= 0 and self.high <= 255 and bool((np.rint(values) == values).all())
            digest.update(rows.tobytes())
            self.sample_keys.frombytes(keys_of_rows(values).tobytes())
            labels.append(rows[:, [0, -1]])
            if self._kept is not None:
                self._kept.append(values.astype(np.uint8) if self._are_bytes else values)
                kept_bytes += self._kept[-1].nbytes
                self._kept = self._kept if kept_bytes <= RESIDENT_BYTES else None
        self.checksum = digest.hexdigest()
        return np.concatenate(labels)

    def _blocks(self) -> Iterator[list[str]]:
        """The lines that are not blank, whose places are noted on the way."""
        position, width = self.file.seek(self._dialect.start), len(" ".encode(self._dialect.encoding))
        text = io.TextIOWrapper(self.file, self._dialect.encoding, "replace", newline="")
        block, block_start = [], position
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise UserError(f"{self.path}:{number} is longer than {LONGEST_LINE:,} characters, which is the limit.")
            if line.strip(_BLANK + ",;"):
                block.append(line)
                self._line_numbers.append(number)
                self.offsets.append(position)
                self.lengths.append(len(line) * width)
            position += len(line) * width
            if block and position - block_start > _BLOCK_CHARACTERS:
                yield block
                block, block_start = [], position
        text.detach()
        if block:
            yield block

    def _follow(self, first: str, request: Request) -> None:
        cells = self._dialect.cells(first)
        self._width = len(cells)
        known = request.sample_input()
        self._has_label = not (known and math.prod(known.stored_shape) == self._width)
        if self._width == 1 and self._has_label:
            raise UserError(
                f"{self.where(0)} has one number. SINGA's CSV has a label and then the values on each line."
            )
        if self._width > 3 and cells == list(map(str, range(self._width))):
            log.warning("%s is read as a sample. If it is a header, name a column in `data.target`.", self.where(0))

    def _rows(self, lines: list[str]) -> Array:
        try:
            rows = self._dialect.parse(lines)
            if rows.shape == (len(lines), self._width):
                return rows
        except ValueError:
            pass
        first = len(self) - len(lines)
        for index, line in enumerate(lines, first):
            cells = self._dialect.cells(line)
            for column, cell in enumerate(cells, 1):
                if not _NUMBER.fullmatch(cell):
                    raise UserError(
                        f"{self.where(index)} has {self._dialect.quoted(cell)} in column {column}. "
                        "A file without a header is read as SINGA's CSV, which holds only numbers. "
                        "Mend the value, or add a header to have a table."
                    )
            if len(cells) != self._width:
                raise UserError(
                    f"{self.where(index)} (offset {self.offsets[index]}) has {len(cells)} numbers, and the first line "
                    f"{self._width}. Mend or remove the line."
                )
        raise UserError(f"{self.where(first)} or a line soon after it is not plain numbers. Remove spaces and quotes.")

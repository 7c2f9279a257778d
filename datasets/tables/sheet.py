"""A table in memory: named columns of tidied text, and the line on which each row stood."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from singa.datasets.tables.columns import Column
from singa.datasets.tables.text import loose, tidy
from singa.engine.arrays import Array
from singa.engine.errors import KeyPath, UserError, suggest
from singa.engine.text import every, quoted, some


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    separator: str
    """Empty for a file that stores numbers as such."""
    columns: list[Column]
    lines: Array
    kept: Sequence[Column] = ()
    """Some columns exactly as they were written."""

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Array) -> "Sheet":
        columns, kept = ([column.take(rows) for column in some] for some in (self.columns, self.kept))
        return replace(self, columns=columns, lines=self.lines[rows], kept=kept)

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
        return self.place(column, int(np.argmax(column.codes == column.texts.index(text))))

    def place(self, column: Column, row: int) -> str:
        return f"{self.path}:{self.lines[row]}: {quoted(column[row])} in column {quoted(column.name)}"

    def line_list(self, mask: Array) -> str:
        lines = self.lines[mask]
        return f"line{'s' * (len(lines) > 1)} {some(map(str, lines))}"


def format_1_digest(columns: Iterable[Column]) -> str:
    """What a snapshot of format 1 knows its table by."""
    state = hashlib.sha256()
    for column in sorted(columns, key=lambda column: loose(column.name)):
        state.update(json.dumps([loose(column.name), column.texts]).encode())
        state.update(column.codes.astype("<i4").tobytes())
    return state.hexdigest()


def unnamed(place: int) -> str:
    return f"(column {place + 1})"


ROW_NUMBER_NAMES = (unnamed(0), "Unnamed: 0")
"""What the column of row numbers is called that pandas and R write."""


class Lines:
    """Names each row as `FILE:LINE`, without keeping the cells alive."""

    def __init__(self, sheet: Sheet) -> None:
        self._path, self._lines = str(sheet.path), sheet.lines

    def __call__(self, row: int) -> str:
        return f"{self._path}:{self._lines[row]}"

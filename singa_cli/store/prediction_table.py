"""Predictions as a CSV or TSV that is safe to open in a spreadsheet, and embeddings as an array."""

import codecs
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from singa.datasets.targets.base import AnswerColumns, Given, label_text
from singa.engine.arrays import Array
from singa.engine.files import replacing

SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Where a spreadsheet could begin a formula. One that expects semicolons or tabs starts a new cell after those.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@＝＋－＠])|^(?=[\t\r])""")
_PLAIN_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_NEED_CARE = ',;"\t\r\n'


def write_table(path: Path, blocks: Iterable[AnswerColumns]) -> int:
    """Whole or not at all. It returns the number of rows, and holds one block at a time."""
    count, is_ascii, separator = 0, True, SEPARATORS[path.suffix.lower()]
    with replacing(path) as file, tempfile.TemporaryFile(dir=path.parent) as spool:
        for columns in blocks:
            form = separator.join("%.9g" if isinstance(one, np.ndarray) else "%s" for one in columns.values()) + "\r\n"
            cells = (
                one.tolist() if isinstance(one, np.ndarray) else _cells(one, separator) for one in columns.values()
            )
            lines = list(map(form.__mod__, zip(*cells, strict=True)))
            text = ("" if count else separator.join(_cells(list(columns), separator)) + "\r\n") + "".join(lines)
            spool.write(text.encode(errors="backslashreplace"))
            count, is_ascii = count + len(lines), is_ascii and text.isascii()
        # Excel reads UTF-8 only after a byte order mark, which would trouble other programs for nothing in ASCII.
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        spool.seek(0)
        shutil.copyfileobj(spool, file)
    return count


def write_rows(path: Path, rows: Iterable[Sequence[float]]) -> int:
    """As float32 in an .npy, in the same way."""
    count = width = 0
    with replacing(path) as file, tempfile.TemporaryFile(dir=path.parent) as spool:
        for row in rows:
            spool.write(np.array(row, "<f4").tobytes())
            count, width = count + 1, len(row)
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (count, width)})
        spool.seek(0)
        shutil.copyfileobj(spool, file)
    return count


def given_columns(heading: str, given: Sequence[Given], present: Array) -> AnswerColumns:
    def text(cell: Any, is_present: bool) -> str:
        return "" if not is_present else label_text(cell) if isinstance(cell, str | list) else f"{cell:.9g}"

    rows = [
        {f"{heading}_{name}": cell for name, cell in one.items()} if isinstance(one, dict) else {heading: one}
        for one in given
    ]
    return {name: list(map(text, (row[name] for row in rows), present)) for name in rows[0]}


def _cells(texts: Sequence[str], separator: str) -> Sequence[str]:
    together = "\0" + "\0".join(texts)
    if not (any(mark in together for mark in _NEED_CARE) or any(f"\0{mark}" in together for mark in " =+-@＝＋－＠")):
        return texts
    written = {text: _cell(text, separator) for text in set(texts)}
    return list(map(written.__getitem__, texts))


def _cell(text: str, separator: str) -> str:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run."""
    text = text if _PLAIN_NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)
    return '"{}"'.format(text.replace('"', '""')) if any(mark in text for mark in (separator, *'"\r\n')) else text

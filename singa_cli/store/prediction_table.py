"""Predictions as a CSV or TSV that is safe to open in a spreadsheet, and embeddings as an array."""

import codecs
import csv
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from singa.datasets.targets import Answer
from singa.datasets.targets.base import Given
from singa.engine.files import replacing

Row = Mapping[str, str | float]

SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Where a spreadsheet could begin a formula. One that expects semicolons or tabs starts a new cell after those.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@＝＋－＠])|^(?=[\t\r])""")
_PLAIN_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def write_table(path: Path, rows: Iterable[Row]) -> int:
    """Whole or not at all. It returns the number of rows, and holds one at a time."""
    count, is_ascii = 0, True
    with (
        replacing(path) as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", newline="", dir=path.parent) as spool,
    ):
        writer = csv.writer(spool, delimiter=SEPARATORS[path.suffix.lower()])
        for count, row in enumerate(rows, 1):
            lines = [list(map(_cell, cells)) for cells in ([row, row.values()] if count == 1 else [row.values()])]
            is_ascii = is_ascii and all("".join(cells).isascii() for cells in lines)
            writer.writerows(lines)
        # Excel reads UTF-8 only after a byte order mark, which would trouble other programs for nothing in ASCII.
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        spool.seek(0)
        file.writelines(line.encode() for line in spool)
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


def answer_columns(answer: Answer, ranked: bool) -> Row:
    label, value = answer.label, answer.value
    columns: dict[str, str | float] = {}
    if isinstance(value, dict):
        columns |= {f"value_{name}": number for name, number in value.items()}
    elif value is not None:
        columns["value"] = value
    if label is not None:
        columns["label"] = label if isinstance(label, str) else ";".join(label)
    for rank, (name, score) in enumerate((answer.scores or {}).items(), 1):
        columns |= {f"class_{rank}": name, f"score_{rank}": score} if ranked else {f"score_{name}": score}
    return columns


def given_columns(heading: str, given: Given, is_present: bool = True) -> Row:
    parts: Mapping[str, str | list[str] | float | None] = (
        {f"{heading}_{name}": one for name, one in given.items()} if isinstance(given, dict) else {heading: given}
    )
    return {
        name: "" if cell is None or not is_present else ";".join(cell) if isinstance(cell, list) else cell
        for name, cell in parts.items()
    }


def _cell(content: str | float) -> str:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run."""
    if not isinstance(content, str):
        return f"{content:.9g}"
    return content if _PLAIN_NUMBER.fullmatch(content) else _FORMULA_START.sub("'", content)

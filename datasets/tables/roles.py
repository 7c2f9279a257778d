"""Decides what each column is: a number, a date, a category, or something that a net cannot learn from."""

import re
from collections.abc import Callable

import numpy as np

from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.numbers import is_missing, without_zero_part
from singa.datasets.tables.sheet import ROW_NUMBER_NAMES
from singa.datasets.tables.text import folded, words
from singa.engine.arrays import Array

Role = str
"""One of `USABLE`, or the reason to leave a column out."""

NUMBER, DATE, CATEGORY = USABLE = ("number", "date", "category")
FEW_VALUES, _MANY = 20, 50_000
IDENTIFIER, FREE_TEXT, CONSTANT = "an identifier", "free text", "the same in every row"

_KEY_WORDS = {"id", "uuid", "guid"}
_CODE_WORDS = {*_KEY_WORDS, "code", "zip", "zipcode", "postcode"}
_COUNTER_WORDS = {"no", "nr", "number", "key", "row", "idx"}
_REMARK_WORDS = {"comment", "comments", "note", "notes", "remark", "remarks", "description"}
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_PADDED = re.compile(r"0\d+")


def category(text: str) -> str:
    return "" if is_missing(text) else folded(without_zero_part(text)).removesuffix(".")


def role_of(cells: Cells, column: Column) -> Role:
    if role := _plain_role(cells, column):
        return role
    values = column.map(category)
    counts = values.counts()[[bool(text) for text in values.texts]]
    if not len(counts):
        return "empty"
    if len(values.texts) == 1:
        return CONSTANT
    kind = cells.kind(column)
    if kind is None:
        return _text_role(values, counts)
    strays = column.counts()[cells.strays(column)]
    # Values such as 5+ among 1 to 4 come back again and again; a slip of the hand does not.
    is_scale = len(strays) and len(counts) <= FEW_VALUES and strays.min() > 1
    if is_scale or strays.sum() > max(1, counts.sum() / 10):
        return _text_role(values, counts) if len(counts) <= FEW_VALUES else f"a mix of {kind}s and text"
    return DATE if kind == "date" else _number_role(cells, values, counts)


def _plain_role(cells: Cells, column: Column) -> Role | None:
    """Of the usual columns of a large table, without comparing their many values as text."""
    kind, rows = cells.kind(column), len(cells.sheet)
    if column.numbers is not None and not _names_codes(column) and len(np.unique(column.numbers[:_MANY])) > FEW_VALUES:
        numbers = column.numbers[~np.isnan(column.numbers)]
        if numbers.min() < 0 or (numbers != np.floor(numbers)).any():
            return NUMBER
        return _whole_number_role(
            cells, column.name, column.distinct - (len(numbers) < rows), len(numbers), lambda: numbers
        )
    if column.distinct <= FEW_VALUES:
        return None
    if 2 * column.distinct > rows > _MANY and (kind is None or (kind == "number" and _names_codes(column))):
        some = [column[row] for row in range(0, rows, rows // 200)]
        return FREE_TEXT if np.mean([word_count(text) for text in some if text] or [0]) >= 2 else IDENTIFIER
    if kind is None or column.numbers is not None or cells.strays(column).any():
        return None
    if kind == "date":
        return DATE
    return NUMBER if _CODE_WORDS.isdisjoint(words(column.name)) and (cells.numbers(column) % 1 > 0).any() else None


def _names_codes(column: Column) -> bool:
    name = words(column.name)
    return bool(name) and (name[-1] in _CODE_WORDS or name[0] in _KEY_WORDS)


def _number_role(cells: Cells, values: Column, counts: Array) -> Role:
    texts = [text for text in values.texts if text]
    if _names_codes(values):
        return _text_role(values, counts)
    if not all(map(str.isdecimal, texts)):
        return NUMBER
    # Months and hours are padded too, but to two digits.
    if any(len(text) > 2 and _PADDED.fullmatch(text) for text in texts) and len(set(map(len, texts))) == 1:
        return _text_role(values, counts)
    return _whole_number_role(cells, values.name, len(counts), counts.sum(), lambda: np.array(texts, np.float64))


def _whole_number_role(cells: Cells, heading: str, distinct: int, filled: int, numbers: Callable[[], Array]) -> Role:
    name = words(heading) or ["no"]  # A column called # numbers the rows.
    if name[-1] in _COUNTER_WORDS and distinct > max(FEW_VALUES, filled / 4):
        return IDENTIFIER
    if distinct == len(cells.sheet) and (
        heading in ROW_NUMBER_NAMES or name == ["index"] or _counts_rows(cells, numbers())
    ):
        return IDENTIFIER
    return NUMBER


def _counts_rows(cells: Cells, numbers: Array) -> bool:
    """In a table of two columns, 1, 2, 3... is all that there is to learn from."""
    return len(cells.sheet.columns) > 2 and np.array_equal(numbers, np.arange(len(numbers)) + (numbers[0] == 1))


def word_count(text: str) -> int:
    """Scripts without spaces have a word in about two characters."""
    return max(len(text.split()), len(_UNSPACED.findall(text)) // 2)


def _text_role(values: Column, counts: Array) -> Role:
    name = words(values.name)
    mean_words = np.mean([word_count(text) for text in values.texts if text])
    mostly_single = 2 * (counts == 1).sum() >= len(counts)
    if mean_words >= 3 and (_REMARK_WORDS.intersection(name) or (mostly_single and len(counts) > FEW_VALUES)):
        return FREE_TEXT
    if counts.max() == 1 or len(counts) > max(FEW_VALUES, counts.sum() / 3):
        return FREE_TEXT if mean_words >= 2 else IDENTIFIER
    return CATEGORY

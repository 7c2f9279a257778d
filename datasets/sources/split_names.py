"""What people call their splits, in a folder's name or in a column."""

import re
from functools import partial

import numpy as np

from singa.datasets.examples import SplitName
from singa.datasets.tables.columns import Column
from singa.datasets.tables.sheet import Sheet
from singa.datasets.tables.text import loose
from singa.engine.arrays import Array
from singa.engine.errors import UserError

SPLIT_NAMES: dict[SplitName, str] = {
    "train": "train|training",
    "validation": "val|valid|validation|validate|dev|eval|publictest",
    "test": "test|testing|holdout|privatetest",
}


def split_named(name: str) -> SplitName | None:
    for split, spellings in SPLIT_NAMES.items():
        if re.fullmatch(rf"({spellings})(set|data|images)?", loose(name)):
            return split
    return None


def names_splits(column: Column) -> bool:
    """By its name and some of its cells, or by all its cells."""
    if column.numbers is not None or column.distinct > 20:
        return False
    splits = list(map(split_named, column.texts))
    if loose(column.name) in ("split", "set", "subset", "dataset", "partition", "usage"):
        return bool(2 * column.counts()[list(map(bool, splits))].sum() > len(column.codes))
    return all(splits) and {"train", "test"} <= set(splits)


def rows_by_split(sheet: Sheet, column: Column) -> dict[SplitName, Array]:
    for text in column.texts:
        if split_named(text) is None:
            raise UserError(f"{sheet.where(column, text)} is not train, validation or test.")
    rows = {split: np.flatnonzero(column.rows_with(partial(_is_named, split))) for split in SPLIT_NAMES}
    return {split: chosen for split, chosen in rows.items() if len(chosen)}


def _is_named(split: SplitName, text: str) -> bool:
    return split_named(text) == split

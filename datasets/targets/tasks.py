"""Telling the task from a column's or an array's values, where neither the net nor the job has settled it."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from singa.datasets.examples import TargetColumn, Wanted, Where
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.numbers import has_no_value, without_zero_part
from singa.datasets.targets import Classes, Labels, Target, Values
from singa.datasets.targets.base import require
from singa.datasets.targets.classes import is_binary, sum_to_one
from singa.datasets.targets.labels import MARKS, are_spaced_labels, labels_in
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import quoted

logger = logging.getLogger(__name__)


def kind_of_cells(cells: Cells, column: Column, wanted: Wanted, most_classes: int) -> type[Target]:
    """Up to `most_classes` whole numbers are classes."""
    if wanted.task:
        return Target.for_task(wanted.task)
    if column.numbers is not None and not wanted.outputs and column.distinct > most_classes + 1:
        return Values
    labels = {without_zero_part(text) for text in column.texts if not has_no_value(text)}
    are_numbers = cells.kind(column) == "number"
    if _are_label_sets(labels, ";|" if are_numbers else MARKS) or are_spaced_labels(column):
        return Labels
    if not are_numbers or wanted.outputs or len(labels) <= 2:
        return Classes
    if any(re.search(r"[.,]\d", label) for label in labels) or len(labels) > most_classes:
        return Values
    message = "%s: the %d whole numbers in column %s count as classes. For amounts, set data.task to regression."
    logger.info(message, cells.sheet.path, len(labels), quoted(column.name))
    return Classes


def _are_label_sets(cells: set[str], marks: str) -> bool:
    """A mark parts labels if some label stands in different cells. `Adult, 1 Egg Stage` alone is one label."""
    for mark in marks:
        uses = Counter(label for cell in cells for label in labels_in(cell, mark))
        # Names such as `Washington, DC` and `Georgetown, DC` share a part too, but then no part stands alone.
        shared = [label for label, count in uses.items() if count > 1 and (mark != "," or label in cells)]
        if shared and any(mark in cell for cell in cells):
            return True
    return False


def read_cells(kind: type[Target], cells: Cells, column: Column, wanted: Wanted, lacking: Array) -> TargetColumn:
    """The rows in the mask `lacking` are marked as having no target."""
    if not lacking.any():
        return kind.from_cells(cells, column, wanted)
    others = cells.take(np.flatnonzero(~lacking))
    return _with_gaps(kind.from_cells(others, others.sheet.column(column.name), wanted), lacking)


def _with_gaps(found: TargetColumn, lacking: Array) -> TargetColumn:
    gap = -1 if found.values.ndim == 1 else np.nan
    values = np.full((len(lacking), *found.values.shape[1:]), gap, found.values.dtype)
    values[~lacking] = found.values
    return replace(found, values=values)


def read_array(name: str, array: Array, where: Where, wanted: Wanted, may_lack: bool = False) -> TargetColumn:
    """`array` is (n,) or (n, k). With `may_lack`, NaN or empty text marks a sample without this target."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype.kind in "US":
        array = np.char.strip(np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array)
    gaps = array == "" if array.dtype.kind == "U" else np.isnan(array)
    lacking = np.asarray(gaps.reshape(len(array), -1).all(axis=1) & may_lack)
    if lacking.all():
        raise UserError(f"{where(0)} has no {quoted(name)}, nor has any other sample.")
    rows = np.flatnonzero(~lacking)
    return _with_gaps(_read_array(name, array[rows], lambda index: where(int(rows[index])), wanted), lacking)


def _read_array(name: str, array: Array, where: Where, wanted: Wanted) -> TargetColumn:
    if array.dtype.kind == "U":
        if array.ndim != 1 or (wanted.task and not Target.for_task(wanted.task).has_classes):
            raise UserError(f"{where(0)} has text as its target, which can only be the name of one class a sample.")
        require(array != "", where, "has an empty label")
        names, places = np.unique(array, return_inverse=True)
        return TargetColumn(name, Classes.task, tuple(names.tolist()), places.astype(np.int32))
    require(np.isfinite(array), where, "has a target that is NaN or infinite. Leave out such samples")
    if wanted.task:
        kind = Target.for_task(wanted.task)
    else:
        kind = (
            _kind_of_rows(array, wanted.outputs) if array.ndim == 2 else _kind_of_numbers(array, where, wanted.outputs)
        )
    return kind.from_array(name, array, where, wanted)


def _kind_of_rows(rows: Array, names: Sequence[str] | None) -> type[Target]:
    if rows.min() >= 0 and rows.max() <= 1:
        if sum_to_one(rows).all():
            return Classes
        if names is not None or is_binary(rows):
            return Labels
    return Values


def _kind_of_numbers(numbers: Array, where: Where, names: Sequence[str] | None) -> type[Target]:
    if names is not None:
        return Classes
    distinct = np.unique(numbers).astype(np.float64)
    # Class numbers leave few gaps. Prices and years leave many.
    are_classes = (distinct % 1 == 0).all() and distinct[0] >= 0 and distinct[-1] < 2 * len(distinct) + 10
    if numbers.dtype.kind == "f":
        if are_classes:
            logger.info("The targets are whole numbers, so they are read as classes. `data.task` can say otherwise.")
        return Classes if are_classes else Values
    if not are_classes:
        row = int(numbers.argmin() if distinct[0] < 0 else numbers.argmax())
        raise UserError(
            f"{where(row)} has the label {numbers[row]}, out of range for {len(distinct)} classes that count from 0. "
            "Mend it, or list the labels in `data.classes`. For numbers to predict, set `data.task: regression`."
        )
    return Classes

"""Turns a column into answers. Tables and lists of photos share these rules."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from singa.datasets.examples import Answers, Request
from singa.datasets.matching import are_whole_numbers
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.features import without_zero_part
from singa.datasets.tables.numbers import has_no_value, is_missing
from singa.datasets.tables.sheet import Column
from singa.datasets.tables.text import folded, quoted
from singa.engine.arrays import Array
from singa.engine.errors import counted
from singa.engine.preprocessing import Task

logger = logging.getLogger(__name__)

_LABEL_MARKS = ";|,"


def task_of(cells: Cells, column: Column, request: Request, most_classes: int) -> Task:
    """The net's task, else the job's, else what the cells suggest. Up to `most_classes` whole numbers are classes."""
    if request.task:
        return request.task
    labels = {without_zero_part(text) for text in column.texts if not has_no_value(text)}
    are_numbers = cells.kind(column) == "number"
    if _are_label_sets(labels, ";|" if are_numbers else _LABEL_MARKS):
        return "multi_label"
    if not are_numbers:
        return "classification"
    if request.spec.classes or len(labels) <= 2:
        return "classification"
    if any(map(_is_fraction, labels)) or len(labels) > most_classes:
        return "regression"
    message = "%s: the %d whole numbers in column %s count as classes. For amounts, set data.task to regression."
    logger.info(message, cells.sheet.path, len(labels), quoted(column.name))
    return "classification"


def _is_fraction(label: str) -> bool:
    return bool(re.search(r"[.,]\d", label))


def unanswered(cells: Cells, column: Column, task: Task, request: Request) -> Array:
    """A mask of the rows that lack a target. The net's own classes give the same rows as its training did."""
    labels = {*(request.outputs or ()), *([""] if task == "multi_label" else [])}
    if task == "regression" or cells.kind(column) == "number":
        return column.rows_with(lambda text: has_no_value(text) and text not in labels)
    # Only a list of the classes can show that NA is none of them.
    return column.rows_with(lambda text: (is_missing(text) if request.outputs else not text) and text not in labels)


def answers_of(cells: Cells, column: Column, task: Task, request: Request) -> Answers:
    """Every row must have its target."""
    if task == "regression":
        names = request.known.outputs if request.known else (column.name,)
        return Answers(task, names, cells.numbers(column).astype(np.float32)[:, None])
    if task == "classification" and cells.kind(column) == "number":
        column = _by_place(column.map(without_zero_part), request.outputs or ())
    _warn_of_odd_labels(cells, column)
    if task == "multi_label":
        return _label_sets(column)
    names = in_order(column.texts)
    places = {name: place for place, name in enumerate(names)}
    return Answers(task, names, np.array([places[text] for text in column.texts], np.int32)[column.codes])


def _by_place(column: Column, classes: tuple[str, ...]) -> Column:
    """As in an .npz, the labels 0, 1, 2... are places among the classes, unless a class is called by a number."""
    names = {str(place): name for place, name in enumerate(classes)}
    is_by_place = set(column.texts) <= set(names) and not any(are_whole_numbers([name]) for name in classes)
    return column.map(names.__getitem__) if is_by_place else column


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sorted, and by value if all are whole numbers."""
    ordered = sorted(names)
    return tuple(sorted(ordered, key=int) if are_whole_numbers(ordered) else ordered)


def _are_label_sets(cells: set[str], marks: str) -> bool:
    """A mark parts labels if some label stands in different cells. `Adult, 1 Egg Stage` alone is one label."""
    for mark in marks:
        uses = Counter(label for cell in cells for label in _split(cell, mark))
        # Names such as `Washington, DC` and `Georgetown, DC` share a part too, but then no part stands alone.
        shared = [label for label, count in uses.items() if count > 1 and (mark != "," or label in cells)]
        if shared and any(mark in cell for cell in cells):
            return True
    return False


def _split(cell: str, mark: str) -> set[str]:
    return {label.strip() for label in cell.split(mark)} - {""}


def _label_sets(column: Column) -> Answers:
    mark = next((mark for mark in _LABEL_MARKS if any(mark in text for text in column.texts)), ";")
    sets = [_split(text, mark) for text in column.texts]
    names = in_order(set().union(*sets))
    places = {name: place for place, name in enumerate(names)}
    rows = np.zeros((len(sets), len(names)), np.float32)
    for row, labels in zip(rows, sets, strict=True):
        row[[places[label] for label in labels]] = 1
    return Answers("multi_label", names, rows[column.codes])


def _warn_of_odd_labels(cells: Cells, column: Column) -> None:
    """Labels are text, taken as written. These are the ones that may not have been meant."""
    commonest: dict[str, str] = {}
    for count, text in sorted(zip(column.counts().tolist(), column.texts, strict=True), reverse=True):
        twin = commonest.setdefault(folded(text).rstrip("."), text)
        if text and is_missing(text):
            message = "%s counts as a class (%s). If it means no label, list the real classes in data.classes."
            logger.warning(message, cells.sheet.where(column, text), counted(count, "row"))
        elif twin != text and len(text) > 1:
            message = "%s and %s count as two classes. If they are one, spell them alike."
            logger.warning(message, cells.sheet.where(column, text), quoted(twin))

"""What an array of targets means: classes by number or by name, rows of labels, or values to predict."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from singa.datasets.examples import Answers
from singa.datasets.matching import are_whole_numbers, listing
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.preprocessing import Task

log = logging.getLogger(__name__)

MOST_CLASSES = 1_000_000
SUM_TOLERANCE = 1e-3

Where = Callable[[int], str]
"""Names a row for a message."""


def read_answers(targets: Array, where: Where, task: Task | None, names: Sequence[str] | None) -> Answers:
    """`targets` is (n,) or (n, k). `task` and `names` are what the job or the net has settled, if anything."""
    if targets.ndim == 2 and targets.shape[1] == 1:
        targets = targets[:, 0]
    if targets.dtype.kind in "US":
        return _named_classes(targets, where, task)
    _require(np.isfinite(targets), where, "has a target that is NaN or infinite. Leave out such samples")
    if task is None:
        task = _task_of_rows(targets, names) if targets.ndim == 2 else _task_of_numbers(targets, where, names)
    if task == "classification" and targets.ndim == 1:
        return _numbered_classes(targets, where, names)
    if task == "multi_label" and targets.ndim == 1 and names is not None and len(names) > 1:
        return _numbered_classes(targets, where, names)
    return _rows(targets.reshape(len(targets), -1), where, task, names)


def _require(holds: Array, where: Where, complaint: str) -> None:
    if not holds.all():
        raise UserError(f"{where(int(np.argwhere(~holds)[0, 0]))} {complaint}.")


def _named_classes(targets: Array, where: Where, task: Task | None) -> Answers:
    if task == "regression" or targets.ndim != 1:
        raise UserError(f"{where(0)} has text as its target, which can only be the name of one class a sample.")
    if targets.dtype.kind == "S":
        targets = np.char.decode(targets, "utf-8", "replace")
    targets = np.char.strip(targets)
    _require(targets != "", where, "has an empty label")
    names, places = np.unique(targets, return_inverse=True)
    return Answers("classification", tuple(names.tolist()), places.astype(np.int32))


def _task_of_rows(rows: Array, names: Sequence[str] | None) -> Task:
    if rows.min() >= 0 and rows.max() <= 1:
        if _sum_to_one(rows).all():
            return "classification"
        if names is not None or _is_binary(rows):
            return "multi_label"
    return "regression"


def _task_of_numbers(numbers: Array, where: Where, names: Sequence[str] | None) -> Task:
    if names is not None:
        return "classification"
    distinct = np.unique(numbers).astype(np.float64)
    # Class numbers leave few gaps. Prices and years leave many.
    are_classes = (distinct % 1 == 0).all() and distinct[0] >= 0 and distinct[-1] < 2 * len(distinct) + 10
    if numbers.dtype.kind == "f":
        if are_classes:
            log.info("The targets are whole numbers, so they are read as classes. `data.task` can say otherwise.")
        return "classification" if are_classes else "regression"
    if not are_classes:
        row = int(numbers.argmin() if distinct[0] < 0 else numbers.argmax())
        raise UserError(
            f"{where(row)} has the label {numbers[row]}, out of range for {len(distinct)} classes that count from 0. "
            "Mend it, or list the labels in `data.classes`. For numbers to predict, set `data.task: regression`."
        )
    return "classification"


def _numbered_classes(numbers: Array, where: Where, names: Sequence[str] | None) -> Answers:
    """A label is a place among the classes, unless those are themselves called by whole numbers."""
    if numbers.dtype.kind == "f":
        _require(numbers % 1 == 0, where, "has a label that is not a whole number, so it names no class")
    if names and are_whole_numbers(names):
        name_of = {int(name): name for name in names}
        labels, places = np.unique(numbers, return_inverse=True)
        called = tuple(name_of.get(int(label), str(int(label))) for label in labels)
        return Answers("classification", called, places.astype(np.int32))
    count = min(int(numbers.max()) + 1, MOST_CLASSES) if names is None else len(names)
    outside = (numbers < 0) | (numbers.astype(np.float64) >= count)
    if outside.any():
        row = int(outside.argmax())
        classes = f" ({listing(names)})" if names else ""
        raise UserError(f"{where(row)} has the label {numbers[row]}, out of the range 0 to {count - 1}{classes}.")
    return Answers("classification", tuple(names or map(str, range(count))), numbers.astype(np.int32))


def _rows(rows: Array, where: Where, task: Task, names: Sequence[str] | None) -> Answers:
    width = rows.shape[1]
    if names is None:
        prefix = "y" if task == "regression" else ""
        names = ["y"] if prefix and width == 1 else [f"{prefix}{column}" for column in range(width)]
    if len(names) != width:
        raise UserError(f"{where(0)} has {width} target(s), but {len(names)} are expected: {listing(names)}.")
    if task != "regression":
        _require((rows >= 0) & (rows <= 1), where, "has a target outside 0 to 1, which cannot be a class's chance")
    if task == "classification":
        _require(_sum_to_one(rows), where, "has chances that do not add up to 1. For labels, set `task: multi_label`")
        if _is_binary(rows):
            return Answers(task, tuple(names), rows.argmax(axis=1).astype(np.int32))
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(rows, np.float32)
    _require(np.isfinite(values), where, "has a target too large for float32. Scale the targets down")
    return Answers(task, tuple(names), values)


def _sum_to_one(rows: Array) -> Array:
    return np.asarray(np.abs(rows.sum(axis=1, dtype=np.float64) - 1) <= SUM_TOLERANCE)


def _is_binary(rows: Array) -> bool:
    return bool(((rows == 0) | (rows == 1)).all())

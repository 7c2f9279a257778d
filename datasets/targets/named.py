"""What classes and labels share: outputs that are names, each with a probability."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from singa.datasets.examples import TargetColumn, Wanted, Where
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.numbers import has_no_value, is_blank, is_missing
from singa.datasets.tables.text import folded
from singa.datasets.targets.base import Answer, AnswerColumns, Target, few, label_text, require, rows_named
from singa.engine.arrays import Array
from singa.engine.errors import UserError, suggest
from singa.engine.text import counted, listing, quoted

logger = logging.getLogger(__name__)

MOST_CLASSES = 1_000_000


class NamedOutputs(Target):
    @classmethod
    def lacking(cls, cells: Cells, column: Column, wanted: Wanted) -> Array:
        """The net's own classes give the same rows as its training did."""
        labels = {*(wanted.outputs or ()), *([] if cls.has_one_class else [""])}
        if cells.kind(column) == "number":
            return column.rows_with(lambda text: has_no_value(text) and text not in labels)
        # Only a list of the classes can show that NA is none of them. A spreadsheet's error is no answer.
        is_gap = is_missing if wanted.outputs else is_blank
        return column.rows_with(lambda text: is_gap(text) and text not in labels)

    @classmethod
    def chances(cls, name: str, array: Array, where: Where, wanted: Wanted) -> TargetColumn:
        """From an array with a column for each output."""
        outputs = wanted.outputs or tuple(map(str, range(array[0].size)))
        rows = rows_named(array, outputs, where)
        require((rows >= 0) & (rows <= 1), where, "has a target outside 0 to 1, which cannot be a class's chance")
        return TargetColumn(name, cls.task, outputs, rows)

    @classmethod
    def settled_outputs(cls, found: tuple[str, ...], spec: DataSpec) -> tuple[str, ...]:
        outputs = found if spec.classes is None else tuple(spec.classes)
        key = ("data", "source" if spec.classes is None else "classes")
        if twice := [name for name, count in Counter(outputs).items() if count > 1]:
            raise UserError(f"The classes name {listing(twice)} twice.", key)
        if len(outputs) < 1 + cls.has_one_class:
            raise UserError(f"There is nothing to tell apart: the classes are {listing(outputs) or 'none'}.", key)
        return outputs

    def matched(self, column: TargetColumn, where: Where) -> Array:
        self.require_task(column, where, "classification")
        place_of, values = {name: place for place, name in enumerate(self.outputs)}, column.values
        places = np.array([place_of.get(name, -1) for name in column.outputs], np.int32)
        if (places < 0).any():
            self._refuse_unknown(column, places < 0, where)
        if values.ndim == 1 and self.has_one_class:
            return np.where(values < 0, np.int32(-1), places[values])
        rows = np.zeros((len(values), len(self.outputs)), np.float32)
        if values.ndim == 1:
            rows[np.arange(len(rows)), places[values]] = 1
        else:
            rows[:, places[places >= 0]] = values[:, places >= 0]
        rows[~self.present(values)] = np.nan
        return rows

    def _refuse_unknown(self, column: TargetColumn, is_unknown: Array, where: Where) -> None:
        values = column.values
        strays = np.argwhere(is_unknown[values] & (values >= 0) if values.ndim == 1 else (values > 0) & is_unknown)
        if len(strays):
            row = int(strays[0, 0])
            name = column.outputs[values[row] if values.ndim == 1 else strays[0, 1]]
            raise UserError(
                f"{where(row)} has the class {name!r}, which is not one of the net's: {listing(self.outputs)}."
                f"{suggest(name, self.outputs) or ' Leave out its samples, or train with that class.'}"
            )

    def averages(self, totals: Array, count: int) -> Array:
        """A class that training lacks gets a small chance, so that the baseline's loss is finite."""
        least = max(0.5 / (count + 1), 1e-8)
        return np.clip(super().averages(totals, count), least, 1 - least).round(9)

    def label(self, outputs: Array, order: Sequence[int]) -> str | list[str]:
        """What the net says, given one sample's outputs and their places, the largest first."""
        raise NotImplementedError

    def answers(self, outputs: Array, top: int | None) -> list[Answer]:
        # By the outputs, as the metrics decide: probabilities near 0 or 1 round to ties.
        orders, answers = np.argsort(-outputs, kind="stable"), []
        for row, order, scores in zip(outputs, orders, self.scores(outputs), strict=True):
            shown = np.arange(len(row)) if top is None else order[:top]
            names = self.outputs if top is None else [self.outputs[place] for place in shown]
            answers.append(Answer(self.label(row, order), dict(zip(names, scores[shown].tolist(), strict=True))))
        return answers

    def answer_columns(self, outputs: Array, top: int | None) -> AnswerColumns:
        if top is not None:
            return super().answer_columns(outputs, top)
        scores = {f"score_{name}": one for name, one in zip(self.outputs, self.scores(outputs).T, strict=True)}
        return {"label": self.label_texts(outputs), **scores}

    def label_texts(self, outputs: Array) -> list[str]:
        return [
            label_text(self.label(*each)) for each in zip(outputs, np.argsort(-outputs, kind="stable"), strict=True)
        ]

    def shares_text(self, shares: Mapping[int, float]) -> str:
        """A mixed or soft target shows its shares."""
        shown = sorted((item for item in shares.items() if item[1] >= 0.005), key=lambda item: -item[1])
        return few([self.outputs[place] + f" ({share:.0%})" * (share < 0.995) for place, share in shown])


def are_whole_numbers(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sorted, and by value if all are whole numbers."""
    ordered = sorted(names)
    return tuple(sorted(ordered, key=int) if are_whole_numbers(ordered) else ordered)


def warn_of_odd_labels(cells: Cells, column: Column) -> None:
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


def numbered_classes(name: str, numbers: Array, where: Where, names: Sequence[str] | None) -> TargetColumn:
    """A label is a place among the classes, unless those are themselves called by whole numbers."""
    if numbers.dtype.kind == "f":
        require(numbers % 1 == 0, where, "has a label that is not a whole number, so it names no class")
    if names and are_whole_numbers(names):
        name_of = {int(each): each for each in names}
        labels, places = np.unique(numbers, return_inverse=True)
        called = tuple(name_of.get(int(label), str(int(label))) for label in labels)
        return TargetColumn(name, "classification", called, places.astype(np.int32))
    count = min(int(numbers.max()) + 1, MOST_CLASSES) if names is None else len(names)
    outside = (numbers < 0) | (numbers.astype(np.float64) >= count)
    if outside.any():
        row = int(outside.argmax())
        classes = f" ({listing(names)})" if names else ""
        raise UserError(f"{where(row)} has the label {numbers[row]}, out of the range 0 to {count - 1}{classes}.")
    return TargetColumn(name, "classification", tuple(names or map(str, range(count))), numbers.astype(np.int32))

"""Any number of labels a sample."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from singa.datasets.examples import TargetColumn, Wanted, Where
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.text import loose
from singa.datasets.targets.base import LEAST_CHANCE, few
from singa.datasets.targets.named import NamedOutputs, in_order, numbered_classes, warn_of_odd_labels
from singa.engine.arrays import Array
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Batch, Comparison, Findings, Outcomes
from singa.engine.nn.losses import SigmoidCrossEntropy
from singa.engine.nn.metrics import F1, Accuracy
from singa.engine.nn.ranking import Ranking
from singa.engine.text import quoted, some

MARKS = ";|,"
"""What may part the labels in a cell."""


class Labels(NamedOutputs, type="labels"):
    """Stored as a row with each label's chance. A label counts as given from one half."""

    task = "multi_label"
    usual_loss = SigmoidCrossEntropy
    usual_metrics = (F1, Accuracy)

    @classmethod
    def from_cells(cls, cells: Cells, column: Column, wanted: Wanted) -> TargetColumn:
        warn_of_odd_labels(cells, column)
        mark = next((mark for mark in MARKS if any(mark in text for text in column.texts)), ";")
        known = wanted.outputs
        if mark == ";" and (_are_all_words(column, known) if known else are_spaced_labels(column)):
            mark = " "
        sets = [labels_in(text, mark) for text in column.texts]
        names = in_order(set().union(*sets))
        places = {name: place for place, name in enumerate(names)}
        rows = np.zeros((len(sets), len(names)), np.float32)
        for row, labels in zip(rows, sets, strict=True):
            row[[places[label] for label in labels]] = 1
        return TargetColumn(column.name, cls.task, names, rows[column.codes])

    @classmethod
    def from_array(cls, name: str, array: Array, where: Where, wanted: Wanted) -> TargetColumn:
        if array.ndim == 1 and len(wanted.outputs or ()) > 1:
            return numbered_classes(name, array, where, wanted.outputs)
        return cls.chances(name, array, where, wanted)

    def outputs_for(self, scores: Array) -> Array:
        return np.asarray(np.log(np.maximum(scores, LEAST_CHANCE)) - np.log(np.maximum(1 - scores, LEAST_CHANCE)))

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison:
        comparison = _Comparison(outputs, rows, weights)
        comparison.calls = len(self.outputs)
        return comparison

    def outcomes(self, outputs: Array, expected: Array) -> Outcomes:
        return Outcomes(outputs, expected, outputs > 0, expected >= 0.5)

    def scores(self, outputs: Array) -> Array:
        return np.asarray(np.exp(-np.logaddexp(-outputs.astype(np.float64), 0)))

    def exported_scores(self, outputs: Value) -> Value:
        return maths.sigmoid(outputs)

    def label(self, outputs: Array, order: Sequence[int]) -> list[str]:
        return [self.outputs[place] for place in order[: int((outputs > 0).sum())]]

    def findings(self, decoded: Array, stored: Array) -> Findings:
        said, true = decoded > 0, stored >= 0.5
        marks = np.stack([said & true, said, true])
        rankings = dict(zip(self.outputs, map(Ranking, decoded.T, true.T), strict=True))
        mistakes = (said != true).mean(axis=1)
        return Findings(mistakes, lambda weights: np.einsum("n,cnk->ck", weights, marks), rankings=rankings)

    def said_text(self, decoded: Array) -> str:
        chances = self.scores(decoded)
        return few([f"{self.outputs[place]} ({chances[place]:.0%})" for place in np.flatnonzero(decoded > 0)])

    def true_text(self, rows: Batch) -> str:
        return self.shares_text(dict(enumerate(rows["expected"].tolist())))

    def summary(self) -> str:
        return f"each with any of {len(self.outputs):,} labels: {some(map(quoted, self.outputs), 8)}"


class _Comparison(Comparison):
    def right(self) -> Value:
        return maths.equal(self.outputs > 0, self.expected() >= 0.5)

    @cached_property
    def class_counts(self) -> Value:
        marks = [(self.outputs > 0) * (self.expected() >= 0.5), self.outputs > 0, self.expected() >= 0.5]
        return maths.concatenate([(each * self.present()).sum(0, keepdims=True) for each in marks], 0)


def are_spaced_labels(column: Column) -> bool:
    """As in `clear road water`: the cells are many mixes of few words, while names such as `New York` share few."""
    if any(mark in text for text in column.texts for mark in MARKS):
        return False
    sets = [labels_in(text, " ") for text in column.texts if text]
    words, sizes = set().union(*sets), set(map(len, sets))
    # Names that are built of parts, such as `red small` and `blue large`, all have as many words.
    is_named_so = loose(column.name) in ("tags", "labels")
    return len(sizes) > 1 and (len(sets) > len(words) if is_named_so else len(sets) >= 2 * len(words))


def _are_all_words(column: Column, labels: Sequence[str]) -> bool:
    return not any(" " in label for label in labels) and not any(";" in text for text in column.texts)


def labels_in(cell: str, mark: str) -> set[str]:
    return {label.strip() for label in cell.split(mark)} - {""}

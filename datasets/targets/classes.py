"""One class a sample. The device gets its place, and never a row as long as the list of classes."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from singa.datasets.examples import TargetColumn, Wanted, Where
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.numbers import without_zero_part
from singa.datasets.targets.base import LEAST_CHANCE, Given, Target, require, softmax
from singa.datasets.targets.named import (
    NamedOutputs,
    are_whole_numbers,
    in_order,
    numbered_classes,
    warn_of_odd_labels,
)
from singa.engine.arrays import Array
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Batch, Comparison, Findings, Outcomes
from singa.engine.nn.losses import SoftmaxCrossEntropy
from singa.engine.nn.metrics import Accuracy
from singa.engine.nn.ranking import Ranking
from singa.engine.text import listing, quoted, some

logger = logging.getLogger(__name__)

SUM_TOLERANCE = 1e-3


class Classes(NamedOutputs, type="classes"):
    """Stored as places, or as rows of probabilities.

    Its rows are `class`, the likeliest; `other` and its `share`, where samples are mixed; and `expected`, where the
    source gives probabilities.
    """

    task = "classification"
    usual_loss = SoftmaxCrossEntropy
    usual_metrics = (Accuracy,)
    has_one_class = True

    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Of two classes, the probability from which the rarer is the answer."""

    @property
    def has_threshold(self) -> bool:
        return self.threshold is not None

    def with_threshold(self, threshold: float) -> Self:
        return self.model_copy(update={"threshold": threshold}) if len(self.outputs) == 2 else self

    @property
    def _rarer(self) -> int:
        return int(self.usual is None or self.usual[1] <= self.usual[0])

    def _said(self, outputs: Array) -> Array:
        if self.threshold is None:
            return np.asarray(outputs.argmax(axis=1))
        log_odds = outputs[:, self._rarer] - outputs[:, 1 - self._rarer]
        return np.where(log_odds >= math.log(self.threshold / (1 - self.threshold)), self._rarer, 1 - self._rarer)

    def carried(self, fresh: Target) -> Target:
        kept = super().carried(fresh)
        return kept if kept is fresh else kept.model_copy(update={"threshold": None})

    def export_facts(self) -> dict[str, Any]:
        rule = {"threshold": {self.outputs[self._rarer]: self.threshold}} if self.threshold else {}
        return super().export_facts() | rule

    @classmethod
    def from_cells(cls, cells: Cells, column: Column, wanted: Wanted) -> TargetColumn:
        if cells.kind(column) == "number":
            column = _by_place(column.map(without_zero_part), wanted.outputs or ())
        warn_of_odd_labels(cells, column)
        names = in_order(column.texts)
        places = {name: place for place, name in enumerate(names)}
        values = np.array([places[text] for text in column.texts], np.int32)[column.codes]
        return TargetColumn(column.name, cls.task, names, values)

    @classmethod
    def from_array(cls, name: str, array: Array, where: Where, wanted: Wanted) -> TargetColumn:
        if array.ndim == 1:
            return numbered_classes(name, array, where, wanted.outputs)
        column = cls.chances(name, array, where, wanted)
        require(sum_to_one(array), where, "has chances that do not add up to 1. For labels, set `task: multi_label`")
        if is_binary(array):
            return TargetColumn(name, cls.task, column.outputs, array.argmax(axis=1).astype(np.int32))
        return column

    @classmethod
    def strata(cls, values: Array) -> Array:
        places = _likeliest(values)
        return np.where(places < 0, places.max() + 1, places)

    @classmethod
    def named_strata(cls, column: TargetColumn) -> tuple[Array, Sequence[str]]:
        places = _likeliest(column.values)
        return np.where(places < 0, len(column.outputs), places), [*column.outputs, ""]

    @classmethod
    def learn(cls, column: TargetColumn, rows: Array, spec: DataSpec) -> Self:
        target = super().learn(column, rows, spec)
        if column.values.ndim == 1:
            present = {column.outputs[place] for place in np.flatnonzero(np.bincount(column.values[rows] + 1)[1:])}
            if empty := [name for name in target.outputs if name not in present]:
                logger.warning("No training sample has the class %s.", listing(empty))
        return target

    def outputs_for(self, scores: Array) -> Array:
        return np.asarray(np.log(np.maximum(scores, LEAST_CHANCE)))

    def given(self, stored: Array) -> list[Given]:
        return [self.outputs[place] for place in _likeliest(stored).tolist()]

    def doubts(self, outputs: Array, stored: Array) -> Array:
        return np.asarray(1 - self.scores(outputs)[np.arange(len(stored)), _likeliest(stored)])

    def example(self, random: np.random.Generator, count: int) -> Array:
        return random.integers(0, len(self.outputs), count).astype(np.int32)

    def encode(self, stored: Array) -> Batch:
        rows = {"class": _likeliest(stored).astype(np.float32)[:, None]}
        return rows if stored.ndim == 1 else {**rows, **super().encode(stored)}

    def mix(self, own: Batch, partners: Batch, shares: Array) -> Batch:
        if "expected" in own:
            return self.encode(super().mix(own, partners, shares)["expected"])
        first, second = own["class"], partners["class"]
        swaps = (shares > 0.5) | ((shares == 0.5) & (second < first))
        share = np.where(swaps, 1 - shares, shares).astype(np.float32)
        return {"class": np.where(swaps, second, first), "other": np.where(swaps, first, second), "share": share}

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison:
        return _Comparison(outputs, rows, weights)

    def outcomes(self, outputs: Array, expected: Array) -> Outcomes:
        said, true = (each.argmax(axis=1)[:, None] == np.arange(len(self.outputs)) for each in (outputs, expected))
        return Outcomes(outputs, expected, said, true)

    def scores(self, outputs: Array) -> Array:
        return softmax(outputs)

    def exported_scores(self, outputs: Value) -> Value:
        return maths.softmax(outputs)

    def label(self, outputs: Array, order: Sequence[int]) -> str:
        return self.outputs[self._said(outputs[None])[0] if self.threshold else order[0]]

    def label_texts(self, outputs: Array) -> list[str]:
        return list(map(self.outputs.__getitem__, self._said(outputs).tolist()))

    def _rankings(self, logits: Array, true: Array) -> dict[str, Ranking]:
        if logits.shape[1] == 2:
            rarer = self._rarer
            return {self.outputs[rarer]: Ranking(logits[:, rarer] - logits[:, 1 - rarer], true == rarer)}
        chances = softmax(logits).clip(LEAST_CHANCE, 1 - 2**-53) if logits.size else logits
        log_odds = np.log(chances) - np.log1p(-chances)
        return {self.outputs[place]: Ranking(own, true == place) for place, own in enumerate(log_odds.T)}

    def findings(self, decoded: Array, stored: Array) -> Findings:
        true, said = _likeliest(stored).astype(np.int64), decoded[:, 0].astype(np.int64)
        said = self._said(decoded[:, 2:]) if self.threshold else said

        def counts(weights: Array) -> Array:
            pairs = [(true, weights * (true == said)), (said, weights), (true, weights)]
            return np.stack([np.bincount(*pair, minlength=len(self.outputs)) for pair in pairs])

        return Findings(true != said, counts, classes=(true, said), rankings=self._rankings(decoded[:, 2:], true))

    def said_text(self, decoded: Array) -> str:
        said = int(self._said(decoded[None, 2:])[0] if self.threshold else decoded[0])
        return f"{self.outputs[said]} ({decoded[1] if said == decoded[0] else 1 - decoded[1]:.0%})"

    def true_text(self, rows: Batch) -> str:
        if "expected" in rows:
            return self.shares_text(dict(enumerate(rows["expected"].tolist())))
        own = int(rows["class"][0])
        if "other" not in rows or rows["other"][0] == own:
            return self.outputs[own]
        return self.shares_text({own: 1 - float(rows["share"][0]), int(rows["other"][0]): float(rows["share"][0])})

    def summary(self) -> str:
        return f"in {len(self.outputs):,} classes: {some(map(quoted, self.outputs), 8)}"


class _Comparison(Comparison):
    def _marks(self, row: str) -> Value:
        return maths.equal(maths.iota(self.outputs.channels), self.rows[row])

    def expected(self) -> Value:
        if "expected" in self.rows:
            return super().expected()
        if "other" not in self.rows:
            return self._marks("class")
        return self._marks("class") * (1 - self.rows["share"]) + self._marks("other") * self.rows["share"]

    @cached_property
    def _said(self) -> Value:
        return maths.argmax(self.outputs)

    @cached_property
    def decoded(self) -> Value:
        """The class and its probability; then the logits, where they are few or wanted."""
        top = self.outputs.max(-1, keepdims=True)
        logits = [self.outputs] * (self.keeps_scores or self.outputs.channels == 2)
        return maths.concatenate([self._said, 1 / maths.exp(self.outputs - top).sum(-1, keepdims=True), *logits])

    def right(self) -> Value:
        return maths.equal(self._said, self.rows["class"])

    @cached_property
    def class_counts(self) -> Value:
        true = self.rows["class"]
        pairs = [(self.right() * self.present(), true), (self.present(), self._said), (self.present(), true)]
        return maths.concatenate([maths.scatter_add(*pair, self.outputs.channels)[None] for pair in pairs], 0)

    def rank(self) -> Value:
        own = maths.where(self._marks("class"), self.outputs, 0).sum(-1, keepdims=True)
        is_earlier = maths.iota(self.outputs.channels) < self.rows["class"]
        return ((self.outputs > own) + maths.equal(self.outputs, own) * is_earlier).sum(-1, keepdims=True)


def _likeliest(stored: Array) -> Array:
    return stored if stored.ndim == 1 else np.asarray(stored.argmax(axis=1))


def _by_place(column: Column, classes: tuple[str, ...]) -> Column:
    """As in an .npz, the labels 0, 1, 2... are places among the classes, unless a class is called by a number."""
    names = {str(place): name for place, name in enumerate(classes)}
    is_by_place = set(column.texts) <= set(names) and not any(are_whole_numbers([name]) for name in classes)
    return column.map(names.__getitem__) if is_by_place else column


def sum_to_one(rows: Array) -> Array:
    return np.asarray(np.abs(rows.sum(axis=1, dtype=np.float64) - 1) <= SUM_TOLERANCE)


def is_binary(rows: Array) -> bool:
    return bool(((rows == 0) | (rows == 1)).all())

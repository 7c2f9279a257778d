"""A class for each pixel."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from singa.datasets.augment.base import augmented_shape
from singa.datasets.examples import TargetColumn, Where
from singa.datasets.inputs.mask import MASK, Mask
from singa.datasets.legend import Legend, value_text
from singa.datasets.samples import Samples
from singa.datasets.spec import DataSpec
from singa.datasets.targets.base import LEAST_CHANCE, Target, softmax
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Comparison, Findings
from singa.engine.nn.losses import SoftmaxCrossEntropy
from singa.engine.nn.metrics import Dice, Iou
from singa.engine.parts import Count
from singa.engine.text import quoted, some

Sides = tuple[Count, Count]


class Masks(Target, type="masks"):
    """They are fed beside the pictures. Of each, evaluation keeps only its counts of pixels."""

    task = "segmentation"
    usual_loss = SoftmaxCrossEntropy
    usual_metrics = (Dice, Iou)
    has_values = False

    legend: Legend = Legend(values=[0, 255])
    stored: Sides = (1, 1)
    seen: Sides = (1, 1)
    """Heights and widths."""
    least: Sides = (1, 1)
    most: Sides = (1, 1)
    """The widths and heights of the training files. They tell at which scale the net knows its objects."""

    @classmethod
    def learn(cls, column: TargetColumn, rows: Array, spec: DataSpec) -> Self:
        if (masks := column.masks) is None:
            raise UserError(f"{spec.source} holds no masks. Give pictures beside masks.", ("data", "task"))
        for place, one in enumerate(spec.augment):
            if not one.suits_masks:
                raise UserError(f"{one.type_name} cannot be applied to masks. Remove it.", ("data", "augment", place))
        shape, sizes = masks.samples.shape, masks.sizes[rows]
        found = {
            "legend": masks.legend,
            "stored": shape[:2],
            "seen": augmented_shape(spec.augment, shape, "uint8")[:2],
            "least": tuple(sizes.min(axis=0).tolist()),
            "most": tuple(sizes.max(axis=0).tolist()),
            "usual": tuple(masks.areas[rows].mean(axis=0).clip(1e-8).tolist()),
        }
        return cls.named(column.name, column.outputs, spec).model_copy(update=found)

    @classmethod
    def settled_outputs(cls, found: tuple[str, ...], spec: DataSpec) -> tuple[str, ...]:
        return found

    def carried(self, fresh: Target) -> Target:
        return fresh

    def with_usual(self, stored: Array) -> Self:
        return self

    @property
    def truth(self) -> Mask:
        return Mask.beside(self.stored, self.seen, len(self.outputs))

    def truth_samples(self, column: TargetColumn) -> dict[str, Samples]:
        return {MASK: column.masks.samples} if column.masks else {}

    def matched(self, column: TargetColumn, where: Where) -> Array:
        self.require_task(column, where)
        return column.values

    def example(self, random: np.random.Generator, count: int) -> Array:
        return np.zeros((count, 1), np.float32)

    def made_shape(self, sample: Shape) -> Shape:
        return *sample[:2], len(self.outputs)

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison:
        return _Comparison(outputs, rows, weights)

    def outputs_for(self, scores: Array) -> Array:
        logits = np.log(np.maximum(scores, LEAST_CHANCE))
        return np.asarray(np.moveaxis(logits, 1, -1))

    def scores(self, outputs: Array) -> Array:
        """With the classes first."""
        return np.moveaxis(softmax(outputs), -1, 1)

    def exported_scores(self, outputs: Value) -> Value:
        return maths.softmax(outputs).permute(0, 3, 1, 2)

    def export_facts(self) -> dict[str, Any]:
        return super().export_facts() | {"mask_values": list(map(value_text, self.legend.values))}

    @property
    def units(self) -> Array:
        return np.ones(1)

    def findings(self, decoded: Array, stored: Array) -> Findings:
        counts = decoded.astype(np.float64).reshape(len(decoded), 3, -1)
        mistakes = 1 - counts[:, 0].sum(axis=1) / np.maximum(counts[:, 2].sum(axis=1), 1)
        return Findings(mistakes, lambda weights: np.einsum("n,nck->ck", weights, counts), overlaps=counts)

    def summary(self) -> str:
        return f"each with a mask of {len(self.outputs)} classes: {some(map(quoted, self.outputs), 8)}"


class _Comparison(Comparison):
    def expected(self) -> Value:
        return maths.equal(maths.iota(self.outputs.channels) + 1, self.rows["truth"])

    def losses(self, terms: Callable[[Value, Value], Value], summed: bool) -> Value:
        truth = self.rows["truth"]
        totals = maths.where(truth, terms(self.outputs, self.expected()), 0).sum((1, 2, 3))[:, None]
        means = totals / maths.maximum((truth > 0).sum((1, 2, 3))[:, None], 1)
        return maths.where(self.weights, means * self.weights, 0).sum(None if summed else -1)

    @cached_property
    def decoded(self) -> Value:
        """(N, 3 · classes): each one's right, predicted and true pixels."""
        truth, said, classes = self.rows["truth"], maths.argmax(self.outputs), maths.iota(self.outputs.channels)
        marks = maths.equal(classes, said) * self.expected(), maths.equal(classes, said) * (truth > 0), self.expected()
        return maths.concatenate([each.sum((1, 2)) for each in marks])

    def right(self) -> Value:
        count = self.outputs.channels
        right, true = (each.sum(-1, keepdims=True) for each in (self.decoded[:, :count], self.decoded[:, -count:]))
        return right / maths.maximum(true, 1)

    @cached_property
    def class_counts(self) -> Value:
        return maths.where(self.weights, self.decoded, 0).sum(0).reshape(3, -1)

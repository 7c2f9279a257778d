"""Targets that need no labels: the sample itself, and whether a sample is real."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from singa.datasets.examples import TargetColumn, Where
from singa.datasets.inputs import Input
from singa.datasets.samples import Samples, stored_batches
from singa.datasets.spec import DataSpec
from singa.datasets.targets.base import Target
from singa.datasets.targets.values import Values
from singa.engine.arrays import Array, Shape
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Batch, Comparison, Findings
from singa.engine.nn.losses import Adversarial
from singa.engine.nn.metrics import Accuracy, RootMeanSquaredError
from singa.engine.trainer.objectives import Supervised


class Unlabelled(Target):
    has_classes = has_values = needs_labels = False
    own_name: ClassVar[str]
    own_outputs: ClassVar[tuple[str, ...]]

    classes: tuple[str, ...] = ()
    """Those that a conditional net is given."""

    @classmethod
    def column(cls, count: int) -> TargetColumn:
        return TargetColumn.without_values(cls.own_name, cls.task, cls.own_outputs, count)

    @classmethod
    def learn(cls, column: TargetColumn, rows: Array, spec: DataSpec) -> Self:
        return cls.named(column.name, column.outputs, spec)

    @classmethod
    def settled_outputs(cls, found: tuple[str, ...], spec: DataSpec) -> tuple[str, ...]:
        return found

    def carried(self, fresh: Target) -> Target:
        return fresh

    def with_usual(self, stored: Array) -> Self:
        return self

    def in_units(self, keeps_scale: bool) -> Self:
        return self

    def matched(self, column: TargetColumn, where: Where) -> Array:
        return column.values

    def example(self, random: np.random.Generator, count: int) -> Array:
        return np.zeros((count, 1), np.float32)


class Reconstruction(Unlabelled, Values, type="reconstruction"):
    """Its one output is the root of the mean squared error of the rebuilt sample, which should be 0."""

    task = "reconstruction"
    usual_metrics = (RootMeanSquaredError,)
    own_name, own_outputs = "error", ("error",)

    def made_shape(self, sample: Shape) -> Shape:
        return sample

    def summarised(self, made: Value, sample: Value) -> Value:
        return maths.sqrt(((made - sample) ** 2).mean(tuple(range(1, len(made.shape))))[:, None] + 1e-12)

    def naive_answers(self, first: Input, samples: Samples, rows: Array) -> dict[str, Array]:
        """The errors of rebuilding each sample as their mean."""

        def batches() -> Any:
            return (first.normalised(batch[""]) for batch in stored_batches({"": samples}, rows, 256))

        mean = sum(batch.sum(axis=0, dtype=np.float64) for batch in batches()) / len(rows)
        squares = (np.square(batch - mean).reshape(len(batch), -1).mean(axis=1) for batch in batches())
        return {"": np.sqrt(np.concatenate(list(squares)))[:, None]}

    def summary(self) -> str:
        return "to rebuild"


class Generation(Unlabelled, type="generation"):
    """Its outputs are the critic's scores for the sample and for a made one. An export makes samples."""

    task = "generation"
    usual_loss = Adversarial
    usual_metrics = (Accuracy,)
    usual_objectives = (
        Supervised(moves=["critic"], weights={"critic": 1}),
        Supervised(moves=["generator"], weights={"generator": 1}),
    )
    has_answers = False
    caveat = "The figures are the critic's, and do not say how good the samples are."
    own_name, own_outputs = "critic", ("real", "made")

    def trivial_outputs(self) -> Array:
        return np.zeros(2)

    def outputs_for(self, scores: Array) -> Array:
        return scores

    def encode(self, stored: Array) -> Batch:
        return {"expected": np.tile(np.array([1, -1], np.float32), (len(stored), 1))}

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison:
        comparison = _Comparison(outputs, rows, weights)
        comparison.calls = 2
        return comparison

    def findings(self, decoded: Array, stored: Array) -> Findings:
        return Findings(((decoded > 0) != [True, False]).mean(axis=1))

    def scores(self, outputs: Array) -> Array:
        return np.moveaxis(outputs.astype(np.float64), -1, 1)

    def exported_scores(self, outputs: Value) -> Value:
        return outputs.permute(0, 3, 1, 2) if len(outputs.shape) == 4 else outputs

    @property
    def units(self) -> Array:
        return np.ones(1)

    def export_facts(self) -> dict[str, Any]:
        classes = {"classes": self.classes} if self.classes else {}
        return {"output": "samples", "task": self.task, "samples": "From 0 to 1, with any channels first.", **classes}

    def summary(self) -> str:
        return "to make more of"


class _Comparison(Comparison):
    def right(self) -> Value:
        return maths.equal(self.outputs > 0, self.expected() > 0)

    def further_losses(self, loss: Any) -> Mapping[str, Value]:
        return {"generator": (loss.of_generator(self.outputs[:, 1:]) * self.weights).sum()}

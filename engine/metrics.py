"""Figures of merit. Each is made from sums, so batches, workers and resumed runs simply add up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.parts import Count, Part
from singa.engine.preprocessing import Preprocessing, Task

LONGEST_SHORT_ROW = 16


@dataclass(frozen=True)
class Outcomes:
    """What the net said of some samples, beside what it should have said. Both are (N, outputs)."""

    outputs: Array
    targets: Array
    data: Preprocessing

    @cached_property
    def said_class(self) -> Array:
        """The place of each sample's highest output."""
        return _place_of_largest(self.outputs)

    @cached_property
    def true_class(self) -> Array:
        return _place_of_largest(self.targets)

    @cached_property
    def said(self) -> Array:
        """Which classes or labels were predicted, as booleans."""
        return self.outputs > 0 if self.data.task == "multi_label" else self._marked(self.said_class)

    @cached_property
    def true(self) -> Array:
        return self.targets >= 0.5 if self.data.task == "multi_label" else self._marked(self.true_class)

    @cached_property
    def errors(self) -> Array:
        """In the targets' own units."""
        errors: Array = (self.outputs - self.targets) * np.array(self.data.target_std)
        return errors

    def class_counts(self) -> Array:
        """For each class: right predictions, all predictions, and true cases."""
        return np.stack([(self.said & self.true).sum(axis=0), self.said.sum(axis=0), self.true.sum(axis=0)])

    def _marked(self, classes: Array) -> Array:
        marks: Array = classes[:, None] == np.arange(self.outputs.shape[1])
        return marks


def _place_of_largest(rows: Array) -> Array:
    """Ties go to the earlier place. A GPU waits for this, and over short rows `argmax` takes several times as long."""
    length = rows.shape[1]
    if length > LONGEST_SHORT_ROW:
        return np.asarray(rows.argmax(axis=1))
    columns, countdown = np.ascontiguousarray(rows.T), np.arange(length, 0, -1, dtype=np.uint8)[:, None]
    # Nothing is below a NaN, so a row that has one gets place 0.
    places: Array = length - (~(columns < columns.max(axis=0)) * countdown).max(axis=0)
    return places


def class_scores(counts: Array) -> dict[str, Array]:
    """Each class's precision, recall and F1 from its counts. Where one is undefined it is 0."""
    right, said, true = counts
    return {
        "precision": right / np.maximum(said, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / np.maximum(said + true, 1),
    }


class Metric(Part, kind="metric"):
    """A figure that is reported beside the loss."""

    tasks: ClassVar[tuple[Task, ...]] = ("classification", "multi_label")
    higher_is_better: ClassVar[bool] = True

    @classmethod
    def member(cls, name: str) -> type[Self]:
        if name.lower() == "loss":
            raise ValueError("The loss is always reported. Leave it out of the list.")
        return super().member(name)

    @property
    def label(self) -> str:
        """Its key in results."""
        return self.type_name

    def sums(self, outcomes: Outcomes) -> Array | float:
        raise NotImplementedError

    def value(self, sums: Array, samples: int) -> float:
        return float(sums / samples)


class Accuracy(Metric, type="accuracy"):
    """The share of samples whose highest output is the right class; with several labels, of right yes-or-no calls."""

    def sums(self, outcomes: Outcomes) -> float:
        if outcomes.data.task == "multi_label":
            return float((outcomes.said == outcomes.true).sum() / outcomes.outputs.shape[1])
        return float(np.count_nonzero(outcomes.said_class == outcomes.true_class))


class TopK(Metric, type="top_k"):
    """The share of samples whose class is among the k highest outputs. It is reported as `top_5`, say."""

    tasks = ("classification",)

    k: Count = 5
    """Ties go to the earlier class."""

    @property
    def label(self) -> str:
        return f"top_{self.k}"

    def sums(self, outcomes: Outcomes) -> float:
        outputs, truth = outcomes.outputs, outcomes.true_class[:, None]
        own = np.take_along_axis(outputs, truth, axis=1)
        ahead = (outputs > own) | ((outputs == own) & (np.arange(outputs.shape[1]) < truth))
        return float(np.count_nonzero((ahead.sum(axis=1) < self.k) & ~np.isnan(own[:, 0])))


class _MeanOverClasses(Metric):
    def sums(self, outcomes: Outcomes) -> Array:
        return outcomes.class_counts()

    def value(self, sums: Array, samples: int) -> float:
        occurs = sums.any(axis=0)
        return float(class_scores(sums)[self.type_name][occurs].sum() / max(occurs.sum(), 1))


class Precision(_MeanOverClasses, type="precision"):
    """The share of a class's predictions that are right, averaged over the classes that occur or are predicted."""


class Recall(_MeanOverClasses, type="recall"):
    """The share of a class's samples that are found, averaged over the classes that occur or are predicted."""


class F1(_MeanOverClasses, type="f1"):
    """The harmonic mean of a class's precision and recall, averaged over the classes that occur or are predicted."""


class MeanAbsoluteError(Metric, type="mae"):
    """The mean absolute error, in the target's units."""

    tasks = ("regression",)
    higher_is_better = False

    def sums(self, outcomes: Outcomes) -> float:
        return float(np.abs(outcomes.errors).mean(axis=1).sum())


class RootMeanSquaredError(Metric, type="rmse"):
    """The root of the mean squared error, in the target's units."""

    tasks = ("regression",)
    higher_is_better = False

    def sums(self, outcomes: Outcomes) -> float:
        return float(np.square(outcomes.errors).mean(axis=1).sum())

    def value(self, sums: Array, samples: int) -> float:
        return float(np.sqrt(sums / samples))


def is_share(label: str) -> bool:
    """Whether the built-in figure with this label is a fraction of 1, which people read as a percentage."""
    return label in ("accuracy", "precision", "recall", "f1") or label.startswith("top_")


def choose_metrics(named: Sequence[Metric] | None, task: Task) -> list[Metric]:
    """The job's metrics, checked against the task, or the usual ones."""
    if named is None:
        usual: dict[Task, list[Metric]] = {
            "classification": [Accuracy()],
            "multi_label": [F1(), Accuracy()],
            "regression": [RootMeanSquaredError(), MeanAbsoluteError()],
        }
        return usual[task]
    for place, metric in enumerate(named):
        if task not in metric.tasks:
            suitable = ", ".join(name for name, other in Metric.members.items() if task in other.tasks)
            raise UserError(
                f"{metric.type_name} does not suit {task} targets. These do: {suitable}.", ("metrics", place)
            )
    return list(named)


@dataclass
class Tally:
    """Running sums of the loss and of each metric, by label."""

    samples: int = 0
    sums: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, metrics: Sequence[Metric], outcomes: Outcomes, losses: Array) -> "Tally":
        sums = {metric.label: np.asarray(metric.sums(outcomes), np.float64) for metric in metrics}
        return cls(len(outcomes.outputs), {"loss": np.asarray(losses.sum(dtype=np.float64)), **sums})

    def __add__(self, other: "Tally") -> "Tally":
        labels = self.sums | other.sums
        sums = {label: np.asarray(self.sums.get(label, 0) + other.sums.get(label, 0)) for label in labels}
        return Tally(self.samples + other.samples, sums)

    def values(self, metrics: Sequence[Metric]) -> dict[str, float]:
        if not self.samples:
            return {}
        figures = {metric.label: metric.value(self.sums[metric.label], self.samples) for metric in metrics}
        return {"loss": float(self.sums["loss"] / self.samples), **figures}

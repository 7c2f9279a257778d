"""Figures of merit. Each is made from sums, so batches, workers and resumed runs simply add up."""

import math
from typing import ClassVar, Self

import numpy as np

from singa.engine.arrays import Array
from singa.engine.graph.core import Value
from singa.engine.graph.maths import where
from singa.engine.nn.ends import Comparison, Findings, Outcomes, Task
from singa.engine.nn.intervals import Interval, Sampling
from singa.engine.parts import Count, Part


def class_scores(counts: Array) -> dict[str, Array]:
    """Each class's precision, recall and F1 from its counts. Where one is undefined it is 0."""
    right, said, true = counts
    return {
        "precision": right / np.maximum(said, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / np.maximum(said + true, 1),
    }


def overlap_scores(counts: Array) -> dict[str, Array]:
    right, said, true = counts
    return {"dice": class_scores(counts)["f1"], "iou": right / np.maximum(said + true - right, 1)}


class Metric(Part, kind="metric"):
    """A figure that is reported beside the loss."""

    tasks: ClassVar[tuple[Task, ...]] = ("classification", "multi_label")
    higher_is_better: ClassVar[bool] = True
    needs_all_samples: ClassVar[bool] = False
    """It is no sum, so only evaluation gives it, through `of_findings`."""

    @classmethod
    def member(cls, name: str) -> type[Self]:
        if name.lower() == "loss":
            raise ValueError("The loss is always reported. Leave it out of the list.")
        return super().member(name)

    @property
    def label(self) -> str:
        """Its key in results."""
        return self.type_name

    def device_sums(self, comparison: Comparison) -> Value | None:
        """Sums over a batch, taken on the device. With `None`, every output is fetched for `sums` instead."""
        return None

    def scaled(self, device_sums: Array, comparison: Comparison) -> Array:
        """Those sums as `value` takes them. It must be linear."""
        return device_sums

    def sums(self, outcomes: Outcomes) -> Array | float:
        raise NotImplementedError

    def value(self, sums: Array, samples: int) -> float:
        return float(sums / samples)

    def of_findings(self, findings: Findings) -> float | None:
        """The figure from each sample's answer, if it can be told from those."""
        return None

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval | None:
        """Around its figure on some samples, if it can tell."""
        return None

    def weighted(self, findings: Findings, weights: Array) -> float | None:
        """Its figure if each sample counted that many times, if it can tell."""
        return None


class Accuracy(Metric, type="accuracy"):
    """The share of samples whose highest output is the right class; with several labels, of right yes-or-no calls."""

    tasks = ("classification", "multi_label", "language_model", "segmentation", "generation")

    def device_sums(self, comparison: Comparison) -> Value:
        return (comparison.right() * comparison.present()).sum()

    def scaled(self, device_sums: Array, comparison: Comparison) -> Array:
        return device_sums / comparison.calls

    def of_findings(self, findings: Findings) -> float | None:
        return None if findings.mistakes is None else 1 - float(findings.mistakes.mean())

    def weighted(self, findings: Findings, weights: Array) -> float | None:
        return None if findings.mistakes is None else 1 - float(np.average(findings.mistakes, 0, weights))

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        return sampling.share(figure)


class TopK(Metric, type="top_k"):
    """The share of samples whose class is among the k highest outputs. It is reported as `top_5`, say."""

    tasks = ("classification",)

    k: Count = 5
    """Ties go to the earlier class."""

    @property
    def label(self) -> str:
        return f"top_{self.k}"

    def device_sums(self, comparison: Comparison) -> Value:
        return ((comparison.rank() < self.k) * comparison.present()).sum()

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        return sampling.share(figure)


class _MeanOverClasses(Metric):
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "multi_label", "segmentation")

    def device_sums(self, comparison: Comparison) -> Value:
        return comparison.class_counts

    def value(self, sums: Array, samples: int) -> float:
        occurs = sums.any(axis=0)
        return float(class_scores(sums)[self.type_name][occurs].sum() / max(occurs.sum(), 1))

    def of_findings(self, findings: Findings) -> float:
        assert findings.class_counts is not None and findings.mistakes is not None
        return self.value(findings.class_counts(np.ones(len(findings.mistakes))), 0)

    def weighted(self, findings: Findings, weights: Array) -> float:
        assert findings.class_counts is not None
        return self.value(findings.class_counts(weights), 0)

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        """Resampling sees no doubt in a perfect score, which a share's interval does."""
        counts, mistakes = findings.class_counts, findings.mistakes
        assert counts is not None and mistakes is not None
        cost = len(mistakes) * (1 if findings.classes else counts(mistakes).shape[1])
        lows, highs = zip(
            sampling.percentiles(lambda weights: self.value(counts(weights), 0), cost),
            sampling.share(figure),
            strict=True,
        )
        return min(lows), max(highs)


class Precision(_MeanOverClasses, type="precision"):
    """The share of a class's predictions that are right, averaged over the classes that occur or are predicted."""


class Recall(_MeanOverClasses, type="recall"):
    """The share of a class's samples that are found, averaged over the classes that occur or are predicted."""


class F1(_MeanOverClasses, type="f1"):
    """The harmonic mean of a class's precision and recall, averaged over the classes that occur or are predicted."""


class _Overlap(_MeanOverClasses):
    tasks = ("segmentation",)

    def value(self, sums: Array, samples: int) -> float:
        sums = sums[:, 1:] if sums.shape[1] == 2 else sums
        scores = overlap_scores(sums)[self.type_name][sums.any(axis=0)]
        return float(scores.mean()) if len(scores) else 1

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        counts, mistakes = findings.class_counts, findings.mistakes
        assert counts is not None and mistakes is not None
        return sampling.percentiles(lambda weights: self.value(counts(weights), 0), 3 * len(mistakes))


class Dice(_Overlap, type="dice"):
    """2 · overlap / (predicted + true), over all the split's pixels: of the foreground where there are two classes,
    else the mean over those that occur or are predicted."""


class Iou(_Overlap, type="iou"):
    """The overlap over the union, in the same way."""


class _OfRankings(Metric):
    needs_all_samples = True

    def of_findings(self, findings: Findings, weights: Array | float = 1) -> float | None:
        figures = [getattr(ranking, self.type_name)(weights) for ranking in findings.rankings.values()]
        defined = [figure for figure in figures if figure is not None]
        return float(np.mean(defined)) if defined else None

    weighted = of_findings

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        """A draw may lack the rare class, and a few cases may all be ranked first by luck."""
        rankings = findings.rankings.values()
        cost, cases = sum(len(one.is_true) for one in rankings), sum(int(one.is_true.sum()) for one in rankings)
        low, high = sampling.percentiles(lambda weights: self.of_findings(findings, weights) or 0, cost)
        return min(low, figure, cases / (cases + 2)), max(high, figure)


class Auc(_OfRankings, type="auc"):
    """The area under the ROC curve: how often a class's sample scores above another. With more than two classes, it is
    the mean over each against the rest."""


class AveragePrecision(_OfRankings, type="average_precision"):
    """The area under the precision-recall curve: of the rarer of two classes, or else the mean over all."""


class MeanAbsoluteError(Metric, type="mae"):
    """The mean absolute error, in the target's units."""

    tasks = ("regression",)
    higher_is_better = False

    def device_sums(self, comparison: Comparison) -> Value:
        return where(comparison.weights, abs(comparison.errors()), 0).sum(0)

    def scaled(self, device_sums: Array, comparison: Comparison) -> Array:
        return np.asarray(np.mean(device_sums * comparison.units))

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        return sampling.mean(np.abs(findings.errors).mean(axis=1))

    def weighted(self, findings: Findings, weights: Array) -> float:
        return float(np.average(np.abs(findings.errors), 0, weights).mean())


class RootMeanSquaredError(Metric, type="rmse"):
    """The root of the mean squared error, in the target's units. For a reconstruction, in those that the net sees."""

    tasks = ("regression", "reconstruction")
    higher_is_better = False

    def device_sums(self, comparison: Comparison) -> Value:
        return where(comparison.weights, comparison.errors() ** 2, 0).sum(0)

    def scaled(self, device_sums: Array, comparison: Comparison) -> Array:
        return np.asarray(np.mean(device_sums * comparison.units**2))

    def value(self, sums: Array, samples: int) -> float:
        return float(np.sqrt(sums / samples))

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        low, high = sampling.mean(np.square(findings.errors).mean(axis=1))
        return low**0.5, high**0.5

    def weighted(self, findings: Findings, weights: Array) -> float:
        return float(np.average(np.square(findings.errors), 0, weights).mean() ** 0.5)


class R2(Metric, type="r2"):
    """The share of the target's variance that the net explains, averaged over several values."""

    tasks = ("regression",)
    needs_all_samples = True

    def of_findings(self, findings: Findings, weights: Array | None = None) -> float | None:
        assert findings.values is not None
        true = findings.values[0]
        variance = np.average((true - np.average(true, 0, weights)) ** 2, 0, weights)
        squares, varies = np.average(findings.errors**2, 0, weights), np.ptp(true, axis=0) * variance > 0
        return float(np.mean(1 - squares[varies] / variance[varies])) if varies.any() else None

    weighted = of_findings

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        return sampling.percentiles(lambda weights: self.of_findings(findings, weights) or 0, findings.errors.size)


class Perplexity(Metric, type="perplexity"):
    """e to the power of a language model's loss: among how many tokens it chooses, in effect."""

    tasks = ("language_model",)
    higher_is_better = False

    def device_sums(self, comparison: Comparison) -> Value:
        return comparison.decoded.sum()

    def value(self, sums: Array, samples: int) -> float:
        return math.exp(min(float(sums / samples), 700))

    def interval(self, figure: float, findings: Findings, sampling: Sampling) -> Interval:
        assert findings.losses is not None
        low, high = (self.value(np.asarray(end), 1) for end in sampling.mean(findings.losses))
        return low, high


def is_share(label: str) -> bool:
    """Whether the built-in figure with this label is a fraction of 1, which people read as a percentage."""
    label = label.rpartition("/")[2]
    return label in ("accuracy", "precision", "recall", "f1") or label.startswith("top_")

"""Each target with its loss and metrics: the rows that it is fed, and the sums that the device takes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from singa.engine.arrays import Array
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.token_loss import Decoder
from singa.engine.nn.ends import Batch, NetTarget
from singa.engine.nn.losses import Loss
from singa.engine.nn.metrics import Metric

LOSS, SAMPLES, WEIGHT = "loss", "samples", "weight"


@dataclass(frozen=True)
class Head:
    target: NetTarget
    loss: Loss
    metrics: Sequence[Metric]
    prefix: str = ""
    """Goes before its figures' labels where there are several targets. Only then may samples lack one."""

    @property
    def summed_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if not metric.needs_all_samples]

    def with_truth(self, rows: Mapping[str, Value], fed: Mapping[str, Value]) -> Mapping[str, Value]:
        return {**rows, "truth": fed[self.target.truth.name]} if self.target.truth else rows

    def scales(self, stored: Array, batches: int = 1) -> Array:
        """For each of so many batches in a row, what makes the mean of its losses a weighted one without the absent."""
        weights = np.where(self.target.present(stored), self.loss.sample_weights(self.target, stored), 0)
        means = weights.reshape(batches, -1).mean(axis=1)
        return np.asarray(1 / np.where(means > 0, means, 1))

    def rows(self, stored: Array, scales: Array, partners: Array | None = None, shares: Array | None = None) -> Batch:
        """What the device gets of these samples. `scales` and `shares` have a number for each."""
        rows, present = self.target.encode(stored), self.target.present(stored)
        if partners is not None and shares is not None:
            rows = self.target.mix(rows, self.target.encode(partners), shares[:, None])
            present = present & self.target.present(partners)
        return {**rows, WEIGHT: (present * scales).astype(np.float32)[:, None]}


def row_values(rows: Batch, batch_size: int) -> dict[str, Value]:
    """Values for a batch of rows like these."""
    return {
        name: Value((batch_size, *array.shape[1:]), "int32" if array.dtype.kind == "i" else "float32", name)
        for name, array in rows.items()
    }


@dataclass
class Tally:
    """Running sums of each loss and metric, by label."""

    samples: int = 0
    sums: dict[str, Array] = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        labels = self.sums | other.sums
        sums = {label: np.asarray(self.sums.get(label, 0) + other.sums.get(label, 0)) for label in labels}
        return Tally(self.samples + other.samples, sums)

    def values(self, heads: Sequence[Head]) -> dict[str, float]:
        """`loss` is the sum of the targets' losses. A target that none of the samples has gets no figures."""
        figures = {LOSS: 0.0} if self.samples else {}
        for head in heads if self.samples else ():
            if count := int(self.sums.get(head.prefix + SAMPLES, self.samples)):
                loss = float(self.sums[head.prefix + LOSS] / self.samples)
                figures |= {head.prefix + LOSS: loss, LOSS: figures[LOSS] + loss}
                for metric in head.summed_metrics:
                    figures[head.prefix + metric.label] = metric.value(self.sums[head.prefix + metric.label], count)
        return figures


class HeadGraph:
    """A head's nodes. The loss is added at once, and the metrics when they are asked for."""

    def __init__(
        self,
        graph: Graph,
        head: Head,
        outputs: Value,
        rows: Mapping[str, Value],
        sums_loss: bool,
        decode: Decoder | None = None,
        members: Value | None = None,
    ) -> None:
        self.head, self.rows = head, {name: row for name, row in rows.items() if name != "truth"}
        self.comparison = comparison = head.target.compare(outputs, rows, rows[WEIGHT])
        graph.label, comparison.decode = head.prefix + LOSS, decode
        comparison.keeps_scores = any(metric.needs_all_samples for metric in head.metrics)

        def terms(outputs: Value, expected: Value) -> Value:
            aims = head.loss.aims(head.target, expected)
            if members is None:
                return head.loss.terms(graph, outputs, aims)
            each = aims[:, None] * graph.constant(np.ones((members.shape[1], 1)))
            flat = (one.reshape(-1, one.channels) for one in (members, each))
            return head.loss.terms(graph, *flat).reshape(*members.shape).mean(1)

        with graph.active():
            self.loss = comparison.losses(terms, sums_loss)
            """The batch's with `sums_loss`, else each sample's."""
        self._on_device: list[Value | None] = []
        self._count: Value | None = None
        self._whole: list[Value] = []

    def add_metrics(self, graph: Graph) -> list[Value]:
        """Returns all that `sums` needs."""
        head, comparison = self.head, self.comparison
        graph.label = "metrics"
        with graph.active():
            self._on_device = [metric.device_sums(comparison) for metric in head.summed_metrics]
            self._count = comparison.present().sum() if head.prefix else None
            if None in self._on_device:
                self._whole = [comparison.outputs, comparison.expected(), comparison.weights]
        return list(dict.fromkeys(filter(None, [self.loss, *self._on_device, self._count, *self._whole])))

    def sums(self, results: Mapping[Value, Array]) -> dict[str, Array]:
        """`results` have a first axis for any number of batches."""
        head, sums = self.head, {LOSS: np.asarray(results[self.loss].sum(dtype=np.float64))}
        if self._count is not None:
            sums[SAMPLES] = results[self._count].sum(dtype=np.float64)
        if self._whole:
            outputs, expected, weights = (results[value].reshape(-1, value.channels) for value in self._whole)
            outcomes = head.target.outcomes(outputs[weights[:, 0] > 0], expected[weights[:, 0] > 0])
        for metric, value in zip(head.summed_metrics, self._on_device, strict=True):
            if value is None:
                sums[metric.label] = np.asarray(metric.sums(outcomes), np.float64)
            else:
                sums[metric.label] = metric.scaled(results[value].sum(axis=0, dtype=np.float64), self.comparison)
        return {head.prefix + label: total for label, total in sums.items()}

"""Judging a net on a split. The device takes the sums, and of each sample the host keeps only a few numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from singa.engine.arrays import Array
from singa.engine.nn.ends import Batch, Findings
from singa.engine.trainer.heads import LOSS, Head, Tally
from singa.engine.trainer.predictor import Predictor


@dataclass(frozen=True)
class Evaluation:
    heads: Sequence[Head]
    tally: Tally
    losses: list[Array]
    decoded: list[Array]
    """For each head, of each sample: its loss, and what the net answered."""
    stored: list[Array]
    """And its target."""

    @cached_property
    def metrics(self) -> dict[str, float]:
        """A figure that these samples do not define, such as the AUC of a single class, is left out."""
        figures = self.tally.values(self.heads)
        for place, head in enumerate(self.heads):
            own = [one for one in head.metrics if one.needs_all_samples or head.target.has_threshold]
            if own and head.prefix + LOSS in figures:
                findings = self.findings(place)
                for metric in own:
                    figure = metric.of_findings(findings)
                    figures |= {} if figure is None else {head.prefix + metric.label: figure}
        labels = [
            LOSS,
            *(head.prefix + label for head in self.heads for label in (LOSS, *(one.label for one in head.metrics))),
        ]
        return {label: figures[label] for label in labels if label in figures}

    def findings(self, place: int) -> Findings:
        """Of that head, among the samples that have its target."""
        target = self.heads[place].target
        present = target.present(self.stored[place])
        return target.findings(self.decoded[place][present], self.stored[place][present])

    @classmethod
    def joined(cls, heads: Sequence[Head], parts: Sequence[Self]) -> Self:
        losses, decoded, stored = (
            [np.concatenate(arrays) for arrays in zip(*lists, strict=True)]
            for lists in zip(*((part.losses, part.decoded, part.stored) for part in parts), strict=True)
        )
        return cls(heads, sum((part.tally for part in parts), Tally()), losses, decoded, stored)


def evaluate(
    predictor: Predictor,
    batches: Iterable[Batch],
    targets: Batch,
    rows: range,
    interrupted: Callable[[], bool] = lambda: False,
) -> Evaluation:
    """Of the samples at `rows` among a split's `targets`, which `batches` bring; or the first, if it is interrupted."""
    graphs, heads = predictor.planned.heads, predictor.planned.inference.setup.heads
    scales = [head.scales(targets[head.target.name]) for head in heads]
    tally = Tally()
    losses: list[list[Array]] = [[] for _ in heads]
    decoded: list[list[Array]] = [[] for _ in heads]
    for start, samples in zip(rows[:: predictor.batch_size], batches, strict=True):
        stop = min(start + predictor.batch_size, rows.stop)
        given = [
            head.rows(targets[head.target.name][start:stop], scale) for head, scale in zip(heads, scales, strict=True)
        ]
        results = predictor.judge(samples, given)
        batch = {value: array[None] for value, array in results.items()}
        tally += Tally(stop - start, {label: total for one in graphs for label, total in one.sums(batch).items()})
        for place, one in enumerate(graphs):
            losses[place].append(results[one.loss][: stop - start])
            decoded[place].append(results[one.comparison.decoded][: stop - start])
        if interrupted():
            break
    stored = [targets[head.target.name][rows.start : rows.start + tally.samples] for head in heads]
    return Evaluation(heads, tally, list(map(np.concatenate, losses)), list(map(np.concatenate, decoded)), stored)


Truths = Callable[[int], Iterable[Batch]]
"""The targets that are pictures, in batches of a size."""


def evaluate_answer(predictor: Predictor, outputs: Sequence[Array], targets: Batch, truths: Truths) -> Evaluation:
    """Of giving every sample the same outputs, a row for each target."""
    predictor.answer(outputs)
    return evaluate(predictor, truths(predictor.batch_size), targets, range(len(next(iter(targets.values())))))


def evaluate_outputs(
    predictor: Predictor, outputs: Iterable[Sequence[Array]], targets: Batch, truths: Truths
) -> Evaluation:
    """Of outputs that were made elsewhere. They come by target, in batches of any size."""
    rows, size = (row for batch in outputs for row in zip(*batch, strict=True)), predictor.batch_size

    def answered() -> Iterator[Batch]:
        for truth in truths(size):
            batch = list(islice(rows, size))
            predictor.answer([np.stack(own) for own in zip(*batch, *batch[:1] * (size - len(batch)), strict=True)])
            yield truth

    return evaluate(predictor, answered(), targets, range(len(next(iter(targets.values())))))

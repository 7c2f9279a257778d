"""Judging a net on a split. The device takes the sums, and of each sample the host keeps only a few numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from singa.engine.arrays import Array
from singa.engine.nn.ends import Batch
from singa.engine.trainer.heads import Head, Tally
from singa.engine.trainer.predictor import Predictor


@dataclass(frozen=True)
class Evaluation:
    heads: Sequence[Head]
    tally: Tally
    losses: list[Array]
    decoded: list[Array]
    """For each head, of each sample: its loss, and what the net answered."""

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self.tally.values(self.heads)

    @classmethod
    def joined(cls, heads: Sequence[Head], parts: Sequence[Self]) -> Self:
        losses, decoded = (
            [np.concatenate(arrays) for arrays in zip(*lists, strict=True)]
            for lists in ([part.losses for part in parts], [part.decoded for part in parts])
        )
        return cls(heads, sum((part.tally for part in parts), Tally()), losses, decoded)


def evaluate(
    predictor: Predictor,
    batches: Iterable[Batch | None],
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
    return Evaluation(heads, tally, list(map(np.concatenate, losses)), list(map(np.concatenate, decoded)))


def evaluate_answer(predictor: Predictor, outputs: Sequence[Array], targets: Batch) -> Evaluation:
    """Of giving every sample the same outputs, a row for each target."""
    rows = range(len(next(iter(targets.values()))))
    predictor.answer(outputs)
    return evaluate(predictor, [None] * len(rows[:: predictor.batch_size]), targets, rows)


def evaluate_outputs(predictor: Predictor, outputs: Iterable[Sequence[Array]], targets: Batch) -> Evaluation:
    """Of outputs that were made elsewhere. They come by target, in batches of any size."""
    rows, size = (row for batch in outputs for row in zip(*batch, strict=True)), predictor.batch_size

    def answered() -> Iterator[None]:
        while batch := list(islice(rows, size)):
            predictor.answer([np.stack(own) for own in zip(*batch, *batch[:1] * (size - len(batch)), strict=True)])
            yield None

    return evaluate(predictor, answered(), targets, range(len(next(iter(targets.values())))))

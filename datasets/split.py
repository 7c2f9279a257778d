"""Samples that are ready for a net, with their targets in its order."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from singa.datasets.examples import ArraySamples, Samples
from singa.datasets.prefetch import Task, filling, when_ready
from singa.engine.arrays import Array


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    """`train`, `validation` or `test`; `all` for a whole source, and `inputs` for prediction."""
    samples: Samples
    """The source's samples, which the training and validation splits may share."""
    stored_count: int
    rows: Array
    """Which of the `stored_count` samples belong to this split."""
    targets: Array | None
    """int32 places among the net's classes, or float32 rows in the user's units. `None` without labels."""
    stored_name: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.rows)

    def sample_name(self, index: int) -> str:
        return self.stored_name(int(self.rows[index]))

    def load(self, index: int) -> Array:
        return self.samples.load(int(self.rows[index]))

    def batches(self, size: int, rows: range | None = None) -> Iterator[Array]:
        """The raw samples in order, or those at `rows`. The last batch may be short."""
        chosen = self.rows if rows is None else self.rows[np.arange(rows.start, rows.stop, rows.step)]
        return stored_batches(self.samples, chosen, size)


def stored_batches(samples: Samples, rows: Array, size: int) -> Iterator[Array]:
    pieces = (rows[start : start + size] for start in range(0, len(rows), size))
    if isinstance(samples, ArraySamples):
        return (samples.array().take(piece, axis=0) for piece in pieces)
    return when_ready(order_samples(samples, piece) for piece in pieces)


def order_samples(samples: Samples, rows: Array) -> tuple[Array, list[Task]]:
    """An array for the samples at `rows`, and the tasks that fill it."""
    batch = np.empty((len(rows), *samples.shape), samples.dtype)
    if not isinstance(samples, ArraySamples):
        return batch, filling(batch, lambda index: samples.load(int(rows[index])))

    def copy() -> None:
        samples.array().take(rows, axis=0, out=batch, mode="clip")  # The default mode copies twice.

    return batch, [copy]


class _Joined(Samples):
    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = splits
        self._starts = [0, *accumulate(map(len, splits))]
        self.shape, self.dtype = splits[0].samples.shape, splits[0].samples.dtype

    def _find(self, index: int) -> tuple[Split, int]:
        place = bisect_right(self._starts, index) - 1
        return self._splits[place], index - self._starts[place]

    def load(self, index: int) -> Array:
        return Split.load(*self._find(index))

    def name(self, index: int) -> str:
        return Split.sample_name(*self._find(index))


def join(splits: Sequence[Split]) -> Split:
    """Unlabelled splits, one after another."""
    if len(splits) == 1:
        return splits[0]
    joined, count = _Joined(splits), sum(map(len, splits))
    return Split(splits[0].name, joined, count, np.arange(count), None, joined.name)

"""Samples that are ready for a net, with their targets in its order."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from singa.datasets.examples import Where
from singa.datasets.inputs.mask import MASK
from singa.datasets.samples import Samples, stored_batches
from singa.engine.arrays import Array
from singa.engine.nn.ends import Batch


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    """`train`, `validation` or `test`; `all` for a whole source, and `inputs` for prediction."""
    samples: Mapping[str, Samples]
    """By input: the source's samples, which the training and validation splits may share."""
    stored_count: int
    rows: Array
    """Which of the `stored_count` samples belong to this split."""
    targets: Batch
    """By target, for those rows. Empty without labels."""
    where: Where
    clusters: Array | None = None
    """For those rows: equal where they are copies, of one group, or close in time."""

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, name: str, indices: Array) -> "Split":
        targets = {target: stored[indices] for target, stored in self.targets.items()}
        clusters = None if self.clusters is None else self.clusters[indices]
        return replace(self, name=name, rows=self.rows[indices], targets=targets, clusters=clusters)

    def for_epoch(self, random: np.random.Generator) -> "Split":
        """As many samples, for one pass of training."""
        return self

    def sample_name(self, index: int) -> str:
        return self.where(int(self.rows[index]))

    def load(self, indices: Array) -> Batch:
        (batch,) = stored_batches(self.samples, self.rows[indices], len(indices))
        return batch

    def batches(self, size: int, rows: range | None = None) -> Iterator[Batch]:
        """The stored samples in order, or those at `rows`. The last batch may be short."""
        return stored_batches(self.samples, self.rows if rows is None else self.rows[rows.start : rows.stop], size)

    def truths(self, size: int) -> Iterator[Batch]:
        """The same, of nothing but the targets that are pictures."""
        return stored_batches({name: one for name, one in self.samples.items() if name == MASK}, self.rows, size)


class _Places:
    """Counts through several splits, one after another."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self.splits, self._starts = splits, [0, *accumulate(map(len, splits))]

    def find(self, index: int) -> tuple[Split, int]:
        place = bisect_right(self._starts, index) - 1
        return self.splits[place], int(self.splits[place].rows[index - self._starts[place]])

    def where(self, index: int) -> str:
        split, row = self.find(index)
        return split.where(row)


class _Joined(Samples):
    def __init__(self, places: _Places, name: str) -> None:
        self._places, self._name, first = places, name, places.splits[0].samples[name]
        self.shape, self.dtype = first.shape, first.dtype

    def load(self, index: int) -> Array:
        split, row = self._places.find(index)
        return split.samples[self._name].load(row)


def join(splits: Sequence[Split]) -> Split:
    """One after another."""
    first, count = splits[0], sum(map(len, splits))
    if len(splits) == 1:
        return first
    targets = {name: np.concatenate([split.targets[name] for split in splits]) for name in first.targets}
    known = [split.clusters for split in splits if split.clusters is not None]
    clusters = np.concatenate([one.astype(np.uint64) for one in known]) if len(known) == len(splits) else None
    if all(split.samples is first.samples for split in splits):
        return replace(first, rows=np.concatenate([one.rows for one in splits]), targets=targets, clusters=clusters)
    places = _Places(splits)
    samples = {name: _Joined(places, name) for name in first.samples}
    return Split(first.name, samples, count, np.arange(count), targets, places.where, clusters)

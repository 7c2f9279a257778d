"""A split that follows from each sample's content, or its group's, so that neither copies nor added rows leak."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from singa.datasets.examples import Examples, cell_keys
from singa.datasets.keys import as_shares
from singa.datasets.spec import Fold
from singa.datasets.splits.base import TEST, TRAIN, VALIDATION, Division, Shares, SplitRule
from singa.datasets.tables.roles import CATEGORY
from singa.datasets.targets import Target
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.parts import Share
from singa.engine.text import quoted

MOST_STRATA = 10_000
"""More classes share one pair of cuts, which keeps a snapshot's header small."""
SPLIT_BY = ("data", "split_by")
Cuts = tuple[Share, Share]
NOTHING_HELD: Cuts = (0, 1)


class ByContent(SplitRule, type="content"):
    """A sample's key gives it a place in [0, 1). Test samples lie below a cut, and validation samples from another."""

    seed: int = 0
    group: str | None = None
    """The column whose cells are the keys, instead of the content."""
    cuts: dict[str, Cuts] = {}
    """For each class, or for all samples under the empty name. Without any, nothing is held out."""
    turns: dict[str, Share] = {}
    """For a fold: the place from which each class's are counted, as on a circle."""

    @property
    def column_names(self) -> list[str]:
        return [*self.columns, *filter(None, [self.group])]

    def _keys(self, examples: Examples) -> Array:
        if self.group is None:
            return self.content_keys(examples)
        if examples.cells is None:
            raise UserError(f"The split goes by the column {quoted(self.group)}, which this source lacks.", SPLIT_BY)
        column = examples.cells.sheet.column(self.group, SPLIT_BY)
        # A row without a group belongs with no other.
        return np.where(
            column.rows_with(bool), cell_keys(examples.cells, column, CATEGORY), self.content_keys(examples)
        )

    def _strata(self, examples: Examples) -> tuple[Array, Sequence[str]]:
        first = examples.targets[0]
        if self.group is not None or len(first.outputs) > MOST_STRATA:
            return np.zeros(len(examples), np.int32), [""]
        return Target.for_task(first.task).named_strata(first)

    def _places(self, keys: Array, strata: Array, names: Sequence[str]) -> Array:
        return np.asarray(
            (as_shares(keys, self.seed) - np.array([self.turns.get(name, 0) for name in names])[strata]) % 1
        )

    def divide(self, examples: Examples, shares: Shares) -> Division:
        keys, (strata, names) = self._keys(examples), self._strata(examples)
        places = self._places(keys, strata, names)
        below, start = np.array([self.cuts.get(name, NOTHING_HELD) for name in names])[strata].T
        splits = np.where(places < below, TEST, np.where(places >= start, VALIDATION, TRAIN))
        # Copies that were given different classes may have fallen apart.
        distinct, clusters = np.unique(keys, return_inverse=True)
        is_torn = np.bincount(np.unique(clusters * 3 + splits) // 3, minlength=len(distinct)) > 1
        return Division(np.where(is_torn[clusters], TRAIN, splits), clusters)

    def fitted(self, examples: Examples, shares: Shares) -> Self:
        """With cuts that take the shares of these samples."""
        strata, names = self._strata(examples)
        found = _cuts(strata, self._places(self._keys(examples), strata, names), shares) if any(shares) else {}
        return self.model_copy(update={"cuts": {names[stratum]: cuts for stratum, cuts in found.items()}})

    def folded(self, examples: Examples, shares: Shares, fold: Fold) -> Self:
        """Each class's places are cut into stretches of equally many samples, and the fold tests on one."""
        (strata, names), turns, widths = self._strata(examples), dict[str, float](), dict[str, float]()
        places, order = as_shares(self._keys(examples), self.seed), np.argsort(strata, kind="stable")
        present, starts = np.unique(strata[order], return_index=True)
        for turn, (stratum, own) in enumerate(zip(present.tolist(), np.split(places[order], starts[1:]), strict=True)):
            units, weights = np.unique(own, return_counts=True)
            # Each class starts at another fold, so that what does not divide evenly is spread.
            numbers = ((np.cumsum(weights) - weights / 2) / len(own) * fold.of).astype(np.int64)
            chosen = np.flatnonzero((numbers + turn) % fold.of == fold.number - 1)
            if 0 < len(chosen) < len(units):
                turns[names[stratum]] = float(units[chosen[0]])
                widths[names[stratum]] = float(np.r_[units, 1][chosen[-1] + 1] - units[chosen[0]])
        turned = self.model_copy(update={"turns": turns})
        validation = turned.fitted(examples, Shares(shares.validation * (1 - 1 / fold.of), 0)).cuts
        cuts = {}
        for name in (names[stratum] for stratum in present.tolist()):
            below, start = widths.get(name, 0), validation.get(name, NOTHING_HELD)[1]
            cuts[name] = below, start if start > below + (1 - below) / 2 else 1
        return turned.model_copy(update={"cuts": cuts})

    @property
    def holds(self) -> Shares:
        """The least that it holds out of any class."""
        below, start = np.array(list(self.cuts.values()) or [NOTHING_HELD]).T
        return Shares(1 - start.max(), below.min())

    def continued(self, examples: Examples, shares: Shares) -> Self:
        """For a run that starts from this one's weights. Whatever these may have learned stays training data."""
        cuts, least = self.fitted(examples, shares).cuts, Shares(0, 0) if self.turns else self.holds
        if self.knows(examples):  # A class of another name may hold the same samples.
            cuts = {
                name: (min(below, least.test), max(start, 1 - least.validation))
                for name, (below, start) in cuts.items()
            }
        wanted = {
            name: (below if shares.test else 0, start if shares.validation else 1)
            for name, (below, start) in (cuts | self.cuts).items()
        }
        return self.model_copy(update={"cuts": wanted})


def _cuts(strata: Array, places: Array, shares: Shares) -> dict[int, Cuts]:
    """Classes give in proportion to their size, and each keeps something to train on. Copies count as one unit."""
    order = np.lexsort((places, strata))
    is_new = np.r_[True, (np.diff(strata[order]) != 0) | (np.diff(places[order]) != 0)]
    strata, places = strata[order][is_new], places[order][is_new]
    weights = np.diff(np.r_[np.flatnonzero(is_new), len(order)])
    present, starts, which, units = np.unique(strata, return_index=True, return_inverse=True, return_counts=True)
    ends, rank = np.cumsum(weights), np.arange(len(strata)) - starts[which]
    # Spreading each class evenly over (0, 1) makes every first part of the order a stratified sample.
    position = (ends - weights / 2 - (ends - weights)[starts][which]) / np.bincount(which, weights)[which]

    def taken(share: float, position: Array, ties: Array, may_go: Array) -> Array:
        line, wanted = np.lexsort((ties, position)), round(share * len(order))
        line = line[may_go[line]]
        count = max(np.count_nonzero(np.cumsum(weights[line]) - weights[line] / 2 < wanted), wanted > 0)
        return np.bincount(which[line[:count]], minlength=len(present))

    tests = taken(shares.test, position, places, rank + 1 < units[which])
    validations = taken(shares.validation, -position, -places, rank > tests[which])
    first, last = starts + tests, starts + units - validations - 1
    after = np.nextafter(np.r_[places, 0], 1)
    below = np.clip(shares.test, np.where(tests, after[first - 1], 0), places[first])
    start = np.clip(1 - shares.validation, after[last], np.where(validations, np.r_[places, 1][last + 1], 1))
    return dict(zip(present.tolist(), zip(below.tolist(), start.tolist(), strict=True), strict=True))

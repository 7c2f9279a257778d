"""Holding out the latest rows, and knowing a series in time when no column is named."""

import math
from contextlib import suppress
from typing import Self

import numpy as np

from singa.datasets.examples import Examples
from singa.datasets.keys import combined, keys_of_numbers
from singa.datasets.spec import Fold
from singa.datasets.splits.base import TEST, TRAIN, UNUSED, VALIDATION, Division, Shares, SplitRule
from singa.datasets.splits.by_content import SPLIT_BY
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import quoted

FEWEST_MOMENTS = 20
NEVER = 1e30
_REGULAR_SHARE, _MUCH_NEARER = 0.75, 0.7


class ByTime(SplitRule, type="time"):
    """Training, then validation, then test. Rows without a date are trained on."""

    column: str
    validation_from: float = NEVER
    test_from: float = NEVER
    """In days since 1970. A split that is not wanted starts after the last row."""
    unused_from: float = NEVER
    """A fold knows nothing of what comes after its test rows."""

    @property
    def column_names(self) -> list[str]:
        return [*self.columns, *filter(None, [self.column])]

    def _days(self, examples: Examples) -> Array:
        if examples.times is not None:
            return examples.times[:, 0]
        if examples.cells is None:
            raise UserError(f"The split goes by the column {quoted(self.column)}, which this source lacks.", SPLIT_BY)
        return examples.cells.dates(examples.cells.sheet.column(self.column, SPLIT_BY))

    def divide(self, examples: Examples, shares: Shares) -> Division:
        days = self._days(examples)
        splits = np.where(days >= self.test_from, TEST, np.where(days >= self.validation_from, VALIDATION, TRAIN))
        splits[days >= self.unused_from] = UNUSED
        if examples.times is not None:  # What one split is asked to predict is no other's target.
            cuts = np.array([self.validation_from, self.test_from, self.unused_from])
            splits[((days[:, None] < cuts) & (examples.times[:, 1:] >= cuts)).any(axis=1)] = UNUSED
        moments, places = np.unique(days, return_inverse=True)
        # Errors on neighbouring days go together, so stretches of days count as the independent samples.
        return Division(splits, places // max(1, round((max(shares) * len(moments)) ** (1 / 3))))

    def fitted(self, examples: Examples, shares: Shares) -> Self:
        days = self._days(examples)
        moments, counts = np.unique(days[~np.isnan(days)], return_counts=True)
        starts, later = np.r_[moments, np.nextafter(moments[-1], NEVER)], np.r_[np.cumsum(counts[::-1])[::-1], 0]

        def start(share: float, rows: float, before: int) -> int:
            wanted = round(share * len(days))
            return min(before, max(1, min(int(np.abs(later - rows - wanted).argmin()), before - (wanted > 0))))

        test = start(shares.test, 0, len(moments))
        cuts = {"validation_from": starts[start(shares.validation, later[test], test)], "test_from": starts[test]}
        return self.model_copy(update={key: float(day) for key, day in cuts.items()})

    def folded(self, examples: Examples, shares: Shares, fold: Fold) -> Self:
        """Time is cut into one stretch more than there are folds, and each fold trains on those before its own."""
        days = self._days(examples)
        moments = np.r_[np.unique(days[~np.isnan(days)]), NEVER]
        start, stop = ((len(moments) - 1) * number // (fold.of + 1) for number in (fold.number, fold.number + 1))
        places = {"validation_from": start - int(shares.validation * start), "test_from": start, "unused_from": stop}
        return self.model_copy(update={key: float(moments[place]) for key, place in places.items()})

    def continued(self, examples: Examples, shares: Shares) -> Self:
        """For a run that starts from this one's weights. The cuts move on with the data, and never back."""
        fresh = self.fitted(examples, shares)
        test = max(fresh.test_from, self.test_from)
        validation = max(fresh.validation_from, self.validation_from) if shares.validation else test
        return self.model_copy(update={"validation_from": validation, "test_from": test, "unused_from": NEVER})


def series_column(examples: Examples) -> str | None:
    """A column of dates along which the rows are a series: they come at a steady pace, or neighbours are alike."""
    cells, targets = examples.cells, [target.name for target in examples.targets]
    if cells is None:
        return None
    for column in sorted(cells.sheet.columns, key=lambda column: column.name):
        with suppress(UserError):  # Whoever needs the column says what is wrong with it.
            if (
                column.name not in targets
                and cells.kind(column) == "date"
                and _is_series(cells.dates(column), examples)
            ):
                return column.name
    return None


def _is_series(days: Array, examples: Examples) -> bool:
    moments, counts = np.unique(days[~np.isnan(days)], return_counts=True)
    if len(moments) < FEWEST_MOMENTS or 2 * counts.sum() <= len(days):
        return False
    return _is_steady(moments, counts) or _neighbours_are_alike(days, examples)


def _is_steady(moments: Array, counts: Array) -> bool:
    """Birthdays fall on every day too, given enough people, but not equally many on each."""
    gaps = np.diff(moments)
    is_usual = [np.abs(each - np.median(each)) <= np.median(each) / 9 for each in (gaps, counts)]
    return all(marks.mean() >= _REGULAR_SHARE for marks in is_usual)


def _neighbours_are_alike(days: Array, examples: Examples) -> bool:
    """More alike than a smooth trend explains: a random split would let the net copy from the day before."""
    target = examples.targets[0]
    keys = combined(examples.inputs[0].keys(), target.keys(), keys_of_numbers(days))
    rows = np.unique(keys, return_index=True)[1]  # In an order that is not the file's, and without copies.
    rows = rows[~np.isnan(days[rows]) & ~np.isnan(target.values[rows].reshape(len(rows), -1)).any(axis=1)]
    values = target.values[rows[np.argsort(days[rows], kind="stable")]]
    if len(values) < FEWEST_MOMENTS:
        return False
    ranks = values if values.ndim == 1 else np.column_stack([np.searchsorted(np.sort(one), one) for one in values.T])

    def distance(lag: int) -> float:
        steps = ranks[lag:] - ranks[:-lag].astype(np.float64)
        return float(np.mean(steps != 0 if values.ndim == 1 else steps**2))

    return distance(1) < min(_MUCH_NEARER, 1 - 4 / math.sqrt(len(values))) * distance(max(3, len(values) // 20))

"""95% intervals: where a figure would lie on all data of the kind that the samples were drawn from."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from singa.engine.arrays import Array
from singa.engine.randomness import generator

Interval = tuple[float, float]

TAIL = 2.5
NORMAL_QUANTILE = 1.96
RESAMPLES = 2000
_MOST_DRAWS = 2 * 10**7
"""Large splits get fewer resamples, and need fewer."""


class Sampling:
    """Some samples, of which those in one cluster may be alike. Resampling draws whole clusters."""

    def __init__(self, clusters: Array, mistakes: Array | None = None) -> None:
        """`mistakes` shows how alike a cluster's samples are. Without it they count as copies."""
        _, self._clusters, self._sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        self.independent = len(self._sizes)
        self._effective = float(self._sizes.sum() ** 2 / (self._sizes**2.0).sum())
        if mistakes is not None and self.independent < len(clusters) and (spread := self._variance(mistakes)):
            self._effective = min(len(clusters), max(self._effective, float(mistakes.var()) / spread))

    def _variance(self, values: Array) -> float:
        """Of their mean."""
        return float((np.bincount(self._clusters, values - values.mean()) ** 2).sum()) / len(values) ** 2

    def share(self, figure: float) -> Interval:
        """Wilson's, widened as Student's is where few clusters stand behind many samples."""
        quantile, count = NORMAL_QUANTILE, self._effective
        if count > self.independent * 1.01:
            quantile += (quantile**3 + quantile) / (4 * max(1, self.independent - 2))
        pull = quantile**2 / count
        reach = math.sqrt(pull * figure * (1 - figure) + pull**2 / 4)
        return max(0, (figure + pull / 2 - reach) / (1 + pull)), min(1, (figure + pull / 2 + reach) / (1 + pull))

    def _draws(self, cost: int) -> Iterator[Array]:
        """How often each cluster is drawn."""
        random, count = generator(0, "resampling"), self.independent
        for _ in range(max(50, min(RESAMPLES, _MOST_DRAWS // cost))):
            yield np.bincount(random.integers(count, size=count), minlength=count)

    def mean(self, values: Array) -> Interval:
        """By the studentised bootstrap, as errors have a long tail; and of the mean's logarithm, if it has one."""
        values = values.astype(np.float64)
        mean, error = float(values.mean()), math.sqrt(self._variance(values))
        if not error > 0:
            return mean, mean
        totals, is_positive = np.bincount(self._clusters, values), values.min() >= 0
        scores: list[float] = []
        for times in self._draws(self.independent):
            count = float(times @ self._sizes)
            drawn = float(times @ totals / count)
            if spread := math.sqrt(times @ (totals - drawn * self._sizes) ** 2) / count:
                scores.append((drawn * math.log(drawn / mean) if is_positive else drawn - mean) / spread)
        above, below = np.percentile(scores or [0], [TAIL, 100 - TAIL])
        reaches = -max(below, NORMAL_QUANTILE) * error, -min(above, -NORMAL_QUANTILE) * error
        low, high = (mean * math.exp(min(reach / mean, 50)) if is_positive else mean + reach for reach in reaches)
        return low, high

    def chance_of(self, differences: Array) -> float:
        """How often their mean would be this far from 0 if each cluster's sign were a coin's toss."""
        totals, random = np.bincount(self._clusters, differences), generator(0, "signs")
        totals = totals[totals != 0]
        count = max(200, min(10 * RESAMPLES, _MOST_DRAWS // max(1, len(totals))))
        sums = (abs(totals @ (2.0 * random.integers(2, size=len(totals)) - 1)) for _ in range(count))
        least = abs(totals.sum()) * (1 - 1e-9)
        return (1 + sum(bool(one >= least) for one in sums)) / (1 + count)

    def influences(self, figure: Callable[[Array], float], most: int) -> tuple["Sampling", Array]:
        """Each cluster's part in a figure of weighted samples, by the jackknife over `most` groups of clusters."""
        groups = generator(0, "groups").permutation(self.independent)[self._clusters] % most
        count, whole = min(most, self.independent), figure(np.ones(len(groups)))
        without = np.array([figure((groups != group).astype(float)) for group in range(count)])
        return Sampling(np.arange(count)), whole + (count - 1) * (without.mean() - without)

    def percentiles(self, figure: Callable[[Array], float], cost: int) -> Interval:
        """`figure` takes a weight for each sample, and reads about `cost` numbers."""
        low, high = np.percentile(
            [figure(times[self._clusters]) for times in self._draws(10 * cost)], [TAIL, 100 - TAIL]
        )
        return float(low), float(high)

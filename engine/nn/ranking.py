"""How well scores put a class's samples before the others."""

from functools import cached_property

import numpy as np

from singa.engine.arrays import Array

_RECALL_WEIGHT = 4
"""That of F2. A rare case that is missed mostly costs more than a false alarm."""


class Ranking:
    """Of one class against the rest. Equal scores are passed together."""

    def __init__(self, log_odds: Array, is_true: Array) -> None:
        self.log_odds, self.is_true = log_odds, is_true

    @cached_property
    def _levels(self) -> tuple[Array, Array]:
        """The different scores, falling, and each sample's place among them."""
        levels, places = np.unique(-self.log_odds, return_inverse=True)
        return -levels, places

    @property
    def chances(self) -> Array:
        return np.asarray(np.exp(-np.logaddexp(-self.log_odds.astype(np.float64), 0)))

    def _passed(self, weights: Array) -> Array:
        return np.cumsum(np.r_[0, np.bincount(self._levels[1], weights)])

    def counts(self, weights: Array | float = 1) -> tuple[Array, Array]:
        """The true and the false cases that are found, from none to all."""
        return self._passed(weights * self.is_true), self._passed(weights * ~self.is_true)

    def auc(self, weights: Array | float = 1) -> float | None:
        true, false = self.counts(weights)
        pairs = true[-1] * false[-1]
        return float(np.diff(false) @ (true[1:] + true[:-1]) / 2 / pairs) if pairs else None

    def average_precision(self, weights: Array | float = 1) -> float | None:
        true, false = self.counts(weights)
        return float(np.diff(true) @ (true / np.maximum(true + false, 1e-30))[1:] / true[-1]) if true[-1] else None

    def best_threshold(self) -> float:
        """The probability with the best F2. A few rare cases are a noisy guide, so their scores have half the say."""
        true, said = self._passed((self.is_true + self.chances) / 2), self._passed(np.ones(len(self.is_true)))
        best, levels = int((true / (_RECALL_WEIGHT * true[-1] + said + 1e-30))[1:].argmax()), self._levels[0]
        middle = float(levels[best : best + 2].mean(dtype=np.float64))
        return float(np.clip(np.exp(-np.logaddexp(-middle, 0)), 1e-6, 0.5))

"""The split of snapshot format 1, which such runs keep."""

import numpy as np

from singa.datasets.examples import Examples
from singa.datasets.splits.base import TRAIN, VALIDATION, Division, Shares, SplitRule
from singa.datasets.targets import Target
from singa.engine.parts import Whole
from singa.engine.randomness import generator


class Shuffled(SplitRule, type="shuffled"):
    """A stratified draw of validation rows, by their places in the source."""

    is_format_1 = True

    seed: int
    most: Whole
    """How many it held out."""

    def divide(self, examples: Examples, shares: Shares) -> Division:
        first, total = examples.targets[0], len(examples)
        classes, count = Target.for_task(first.task).strata(first.values), self.most if shares.validation else 0
        random = generator(self.seed, "validation")
        shuffled = random.permutation(total)
        by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
        sizes = np.bincount(classes)
        size = np.repeat(sizes, sizes)
        rank = np.arange(total) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        # Spreading each class evenly over (0, 1) makes every first part of the order a stratified sample.
        order = np.lexsort((random.random(total), (rank + 0.5) / size))
        order = order[(rank + 1 < size)[order]]
        splits = np.full(total, TRAIN)
        splits[by_class[order[:count]]] = VALIDATION
        return Division(splits)

"""Setting a share of the training data aside for validation."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.randomness import generator


def hold_out(classes: Array, count: int, seed: int) -> tuple[Array, Array]:
    """The rows that stay and up to `count` rows that go, each in the source's order.

    Classes give in proportion to their size, and each keeps at least one sample.
    """
    total = len(classes)
    random = generator(seed, "validation")
    shuffled = random.permutation(total)
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    sizes = np.bincount(classes)
    size = np.repeat(sizes, sizes)
    rank = np.arange(total) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Spreading each class evenly over (0, 1) makes every first part of the order a stratified sample.
    order = np.lexsort((random.random(total), (rank + 0.5) / size))
    order = order[(rank + 1 < size)[order]]
    goes = np.zeros(total, bool)
    goes[by_class[order[:count]]] = True
    return np.flatnonzero(~goes), np.flatnonzero(goes)

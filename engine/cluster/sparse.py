"""Choosing the entries that a sparse transfer sends."""

import math

import numpy as np

from singa.engine.arrays import Array
from singa.engine.cluster.transfers import Sparsity

ENTRY = np.dtype([("index", np.uint32), ("value", np.float32)])


def take_entries(content: Array, sparsity: Sparsity) -> Array:
    """Removes the chosen entries from `content`. A NaN is always chosen, so that none hides in a residual."""
    magnitudes = np.abs(content)
    if sparsity.fraction is None:
        chosen = np.flatnonzero(~(magnitudes < sparsity.threshold))
    else:
        chosen = _largest(magnitudes, max(1, math.ceil(round(sparsity.fraction * len(content), 6))))
    entries = np.empty(len(chosen), ENTRY)
    entries["index"], entries["value"] = chosen, content[chosen]
    content[chosen] = 0
    return entries


def _largest(magnitudes: Array, count: int) -> Array:
    """Ties go to the first, and zeros are never worth sending."""
    least = np.partition(magnitudes, -count)[-count]
    larger = np.flatnonzero(~(magnitudes <= least))
    if not least > 0:
        return larger
    return np.concatenate([larger, np.flatnonzero(magnitudes == least)[: count - len(larger)]])

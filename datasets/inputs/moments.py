"""Each channel's mean and deviation, as the job gives them or as the training data has them."""

import json
import math
from collections.abc import Iterable

import numpy as np

from singa.datasets.samples import ArraySamples, Samples, stored_batches
from singa.datasets.spec import Normalization
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.memos import Memo

Moments = tuple[tuple[float, ...], tuple[float, ...]]
"""Means and deviations."""

MOST_VALUES = 2**28
MOST_DECODED = 1024
"""Larger sets are measured on evenly spread samples."""
WORTH_CACHING = 2**24
BLOCK_VALUES = 2**18


def given_moments(given: Normalization, channels: int) -> Moments:
    def spread(numbers: list[float], key: str) -> tuple[float, ...]:
        if len(numbers) not in (1, channels):
            raise UserError(
                f"`{key}` has {len(numbers)} numbers, but a sample has {channels} channel(s) or feature(s). "
                "Give one number, or one for each.",
                ("data", "normalize", key),
            )
        return tuple(numbers * (channels // len(numbers)))

    return spread(given.mean, "mean"), spread(given.std, "std")


def measured_moments(samples: Samples, rows: Array, divisor: float, identity: str | None) -> Moments:
    """The moments of raw / divisor. `identity` names these very samples in the cache; without it, fewer count."""
    size = math.prod(samples.shape)
    is_decoded = len(samples.shape) == 3 and not isinstance(samples, ArraySamples)
    count = min(
        len(rows),
        max(1, (MOST_VALUES if identity else WORTH_CACHING // 4) // size),
        MOST_DECODED if is_decoded else len(rows),
    )
    is_slow, memo = identity is not None and count * size >= WORTH_CACHING, Memo("moments", f"{identity}-2.json")
    if is_slow and (cached := _recall(memo, samples.shape[-1])):
        return cached
    spread = rows[np.arange(count) * len(rows) // count]

    def blocks() -> Iterable[Array]:
        return (batch[""] for batch in stored_batches({"": samples}, spread, max(1, BLOCK_VALUES // size)))

    mean, variance = _byte_moments(blocks()) if samples.dtype == "uint8" else _float_moments(blocks())
    if len(samples.shape) == 1:
        mean, variance = _sparing_flags(blocks(), mean, variance)
    moments = _finish(mean, variance, divisor, 2.0**-24)
    if is_slow:
        memo.write(json.dumps(moments).encode())
    return moments


def column_moments(rows: Array) -> Moments:
    return _finish(*_float_moments([rows]), 1, float(np.finfo(rows.dtype).eps) / 2)


def _byte_moments(blocks: Iterable[Array]) -> tuple[Array, Array]:
    """Whole-number sums are exact, and several times faster than a float copy."""
    sums, count = np.zeros((), np.float64), 0
    for block in blocks:
        wide, channels = block.reshape(len(block), -1).astype(np.uint16), block.shape[-1]
        accumulator = np.uint32 if len(block) <= 2**16 else np.uint64
        sums = sums + np.stack([wide.sum(axis=0, dtype=accumulator), (wide * wide).sum(axis=0, dtype=accumulator)])
        count += block.size // channels
    mean, mean_square = sums.reshape(2, -1, channels).sum(axis=1) / count
    return mean, mean_square - mean * mean


def _float_moments(blocks: Iterable[Array]) -> tuple[Array, Array]:
    """Sums are taken about the first value, so a large offset costs no precision and a constant gives exactly 0."""
    sums, count = np.zeros((), np.float64), 0
    for block in blocks:
        values = block.reshape(-1, block.shape[-1]).astype(np.float64)
        if not count:
            origin = values[0].copy()
        values -= origin
        sums = sums + np.stack([np.einsum("nc->c", values), np.einsum("nc,nc->c", values, values)])
        count += len(values)
    mean, mean_square = sums / count
    return origin + mean, mean_square - mean * mean


def _sparing_flags(blocks: Iterable[Array], mean: Array, variance: Array) -> tuple[Array, Array]:
    """Standardised, a feature that is seldom set would be huge where it is, and drown out the others.

    So flags stay 0 and 1, and a feature that is mostly 0 is scaled by the size of its other values.
    """
    set_count, ones, count = np.zeros(len(mean)), np.zeros(len(mean)), 0
    for block in blocks:
        set_count, ones, count = (
            set_count + (block != 0).sum(axis=0),
            ones + (block == 1).sum(axis=0),
            count + len(block),
        )
    is_flag, is_sparse = ones == set_count, 2 * set_count < count
    mean_square = np.where(is_flag, 1, (variance + mean * mean) * count / np.maximum(set_count, 1))
    return np.where(is_flag | is_sparse, 0, mean), np.where(is_flag | is_sparse, mean_square, variance)


def _finish(mean: Array, variance: Array, divisor: float, rounding: float) -> Moments:
    deviation = np.sqrt(np.maximum(variance, 0))
    # A spread within the mean's rounding is a constant too.
    varies = deviation > np.maximum(np.abs(mean) * rounding, 1e-30)
    return tuple((mean / divisor).tolist()), tuple(np.where(varies, deviation / divisor, 1).tolist())


def _recall(memo: Memo, channels: int) -> Moments | None:
    try:
        mean, std = np.array(json.loads(memo.read()), np.float64)
    except (ValueError, TypeError):
        return None
    is_sound = mean.shape == (channels,) and np.isfinite([mean, std]).all() and (std > 0).all()
    return (tuple(mean.tolist()), tuple(std.tolist())) if is_sound else None

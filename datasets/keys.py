"""64-bit keys of samples' content. Stored splits depend on them, so no release may change them."""

import hashlib
from collections.abc import Iterable

import numpy as np

from singa.engine.arrays import Array

_BLOCK_WORDS, _IN_CACHE = 2**19, 2**14


def scrambled(keys: Array, salt: int = 0) -> Array:
    """SplitMix64's step."""
    mixed = keys.astype(np.uint64)
    for start in range(0, len(mixed), _IN_CACHE):
        block = mixed[start : start + _IN_CACHE]
        block += np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            block ^= block >> np.uint64(shift)
            block *= np.uint64(factor)
        block ^= block >> np.uint64(31)
    return mixed


def combined(first: Array, *others: Array) -> Array:
    for other in others:
        first = scrambled(first)
        first ^= scrambled(other, 1)
    return first


def key_of_bytes(content: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def keys_of_texts(texts: Iterable[str]) -> Array:
    return np.array([key_of_bytes(text.encode(errors="surrogatepass")) for text in texts], np.uint64)


def keys_of_numbers(numbers: Array) -> Array:
    """All missing values are alike, and so are 0 and −0."""
    keys = np.add(numbers, 0.0, dtype=np.float64)
    keys[np.isnan(keys)] = np.inf
    return np.asarray(keys.view(np.uint64))


def keys_of_rows(array: Array) -> Array:
    """Each row's 32-bit words, times a random odd number for each place, summed."""
    flat = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    padding, keys = -flat.shape[1] % 4, np.empty(len(array), np.uint64)
    factors = scrambled(np.arange((flat.shape[1] + padding) // 4)) | np.uint64(1)
    rows = max(1, _BLOCK_WORDS // len(factors))
    for start in range(0, len(array), rows):
        block = np.pad(flat[start : start + rows], [(0, 0), (0, padding)]) if padding else flat[start : start + rows]
        keys[start : start + rows] = block.view("<u4").astype(np.uint64) @ factors
    return scrambled(keys)


def as_shares(keys: Array, seed: int) -> Array:
    """Spread evenly over [0, 1), in another order for each seed."""
    return np.asarray((scrambled(scrambled(keys, seed), 2) >> np.uint64(11)) / 2.0**53)

"""Randomness as a pure function of the seed, a purpose and a position. No generator state is ever kept."""

import hashlib

import numpy as np

from singa.engine.arrays import Array


def derive_key(seed: int, *purpose: str | int) -> int:
    """A 64-bit key that differs for every seed and purpose."""
    digest = hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    """A fresh generator for one use, such as one tensor's initial values or one epoch's order."""
    return np.random.Generator(np.random.Philox(key=derive_key(seed, *purpose)))


def uniform_draws(seed: int, purpose: str, first: int, count: int) -> Array:
    """Four numbers in [0, 1) for each of the positions `first` to `first + count`, as (count, 4).

    A position's numbers do not depend on which other positions are asked for with it.
    """
    words = np.random.Philox(key=derive_key(seed, purpose), counter=first).random_raw(4 * count)
    return ((words >> np.uint64(11)) * 2.0**-53).reshape(count, 4)

"""How values lie in GPU memory.

Kernels and tensor cores want channels in whole vectors of 8, so temporary values and filters are padded with
zeros. Other persistent values (samples, tables, per-channel weights) are dense, as the host has them.
"""

import math
from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Array, Shape
from singa.engine.devices.storage import decode, encode, storage_type
from singa.engine.graph.core import Value

LANES = 8
MOST_ELEMENTS = 2**31 - 2**16
"""Kernels count in int32, and the last group's threads count a little past the end."""


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


def padded(count: int) -> int:
    return divide_up(count, LANES) * LANES


def stored_shape(value: Value) -> Shape:
    shape = list(value.shape or (1,))
    if value.filter_groups:
        shape[0] = padded(shape[0])
    # The groups' channels lie side by side in the activations, so a grouped filter's cannot be padded.
    if value.filter_groups == 1 or not (value.filter_groups or value.persistent or value.dtype == "uint8"):
        shape[-1] = padded(shape[-1])
    return tuple(shape)


def stored_size(value: Value) -> int:
    return math.prod(stored_shape(value))


def pitch(value: Value) -> int:
    """Elements from one row to the next."""
    return stored_shape(value)[-1]


def columns(value: Value) -> int:
    return divide_up(value.channels, LANES)


def vectors(value: Value) -> int:
    return divide_up(stored_size(value), LANES)


def are_stored_alike(first: Value, second: Value) -> bool:
    """For two shapes of the same elements."""
    return first.channels == second.channels or not (first.channels % LANES or second.channels % LANES)


def has_whole_vectors(value: Value) -> bool:
    """A single dense row counts, because the memory plan's alignment leaves zeros after it."""
    return bool(value.filter_groups) or value.rows == 1 or pitch(value) % LANES == 0


@dataclass(frozen=True)
class Extent:
    """Tells elements from padding. Lane k of vector i is an element when 8·(i mod columns) + k < channels and
    8·i + k < limit."""

    vectors: int
    columns: int
    channels: int
    limit: int

    @staticmethod
    def of(value: Value) -> "Extent":
        if value.filter_groups > 1:
            return Extent(vectors(value), 1, LANES, value.size)
        return Extent(vectors(value), columns(value), value.channels, value.rows * padded(value.channels))


def to_stored(array: Array, value: Value) -> Array:
    """The bytes that hold `array` on the device."""
    stored = encode(array, value.dtype).reshape(value.shape or (1,))
    if stored_shape(value) != stored.shape:
        stored = np.pad(
            stored, [(0, full - real) for full, real in zip(stored_shape(value), stored.shape, strict=True)]
        )
    return stored.reshape(-1).view(np.uint8)


def from_stored(content: Array, value: Value) -> Array:
    stored = content.view(storage_type(value.dtype)).reshape(stored_shape(value))
    real = stored[tuple(map(slice, value.shape or (1,)))]
    return decode(np.ascontiguousarray(real), value.dtype).reshape(value.shape)

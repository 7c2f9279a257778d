"""Resizing along one axis, as the product with a matrix that the host makes."""

import math
from collections.abc import Callable

import numpy as np

from singa.engine.arrays import Array
from singa.engine.graph.core import Value, active_graph

Kernel = Callable[[Array], Array]
"""A neighbour's weight, by its distance. It is 0 from 2 on."""


def linear(distances: Array) -> Array:
    return np.asarray(np.maximum(1 - distances, 0))


def cubic(distances: Array, sharpness: float = -0.75) -> Array:
    """Keys's. The default is PyTorch's."""
    near = ((sharpness + 2) * distances - (sharpness + 3)) * distances**2 + 1
    far = sharpness * (distances - 1) * (distances - 2) ** 2
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))


def centres(length: int, new_length: int) -> Array:
    """Where the new pixels lie among the old, with the corners not aligned."""
    return (np.arange(new_length) + 0.5) * (length / new_length) - 0.5


def interpolation(length: int, places: Array, kernel: Kernel, spread: float = 1, repeats_edge: bool = True) -> Array:
    """(len(places), length). `spread` widens the kernel, against aliasing."""
    reach = math.ceil(2 * spread)
    neighbours = np.floor(places).astype(np.int64)[:, None] + np.arange(-reach, reach + 1)
    weights = kernel(np.abs(neighbours - places[:, None]) / spread)
    weights *= repeats_edge | ((neighbours >= 0) & (neighbours < length))
    matrix = np.zeros((len(places), length))
    np.add.at(matrix, (np.arange(len(places))[:, None], neighbours.clip(0, length - 1)), weights)
    totals = matrix.sum(axis=1, keepdims=True)
    return np.asarray(matrix / np.where(totals == 0, 1, totals))


def resampled(source: Value, axis: int, matrix: Array) -> Value:
    before, after = source.shape[:axis], source.shape[axis + 1 :]
    if math.prod(after) == 1:
        result = source.reshape(-1, source.shape[axis]) @ active_graph().constant(matrix.T)
    else:
        result = active_graph().constant(matrix) @ source.reshape(math.prod(before), source.shape[axis], -1)
    return result.reshape(*before, len(matrix), *after)


def resized(pictures: Value, height: int, width: int, kernel: Kernel) -> Value:
    for axis, size in ((2, width), (1, height)):
        if (length := pictures.shape[axis]) != size:
            pictures = resampled(pictures, axis, interpolation(length, centres(length, size), kernel))
    return pictures

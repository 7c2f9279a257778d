"""Host-side help for devices: 16-bit floats in NumPy."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.graph.core import DataType


def storage_type(dtype: DataType) -> np.dtype[np.generic]:
    """NumPy has no bfloat16, so its bits travel as uint16."""
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def encode(array: Array, dtype: DataType) -> Array:
    """Rounds to the nearest value of `dtype` (ties to even), as a contiguous array of its storage type."""
    if dtype != "bfloat16":
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(array, storage_type(dtype))
    bits = np.ascontiguousarray(array, np.float32).view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, rounded).astype(np.uint16)


def decode(stored: Array, dtype: DataType) -> Array:
    """Widens 16-bit floats to float32. Other types come back as they are, not copied."""
    if dtype == "bfloat16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32) if dtype == "float16" else stored

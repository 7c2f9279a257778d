"""Names for the host-side arrays that pass between the engine's parts."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Weights = Mapping[str, Array]
"""Tensors by name (`LAYER.weight`), in PyTorch's layouts."""


def channels_first(shape: Shape) -> Shape:
    """One sample's shape as users see it: (H, W, C) becomes (C, H, W), and any other stays."""
    return (shape[-1], *shape[:-1]) if len(shape) == 3 else shape


def channels_last(shape: Shape) -> Shape:
    """One sample's shape as the engine keeps it: (C, H, W) becomes (H, W, C), and any other stays."""
    return (*shape[1:], shape[0]) if len(shape) == 3 else shape

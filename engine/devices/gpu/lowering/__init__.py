"""Every op as calls of the shared kernels."""

from singa.engine.devices.gpu.lowering import (  # noqa: F401
    batch_norm,
    convolution,
    elementwise,
    feeding,
    pooling,
    products,
    reduction,
    sample_norm,
    shapes,
    sums,
)
from singa.engine.devices.gpu.lowering.registry import LOWERINGS

__all__ = ["LOWERINGS"]

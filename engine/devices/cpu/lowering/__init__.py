"""Turns each op into calls of C kernels. A call lists its fields in the order of the kernel's struct."""

from singa.engine.devices.cpu.lowering import elementwise, feeding, norms, products, sequences, shapes, windows  # noqa: F401
from singa.engine.devices.cpu.lowering.registry import LOWERINGS, Target
from singa.engine.graph.ops.elementwise import Elementwise, Repack
from singa.engine.graph.ops.reduction import Reduce, SumOfSquares
from singa.engine.graph.ops.shape import Concatenate, Reshape, Slice

__all__ = ["LOWERINGS", "TAKE_16_BIT_FLOATS", "Target"]

TAKE_16_BIT_FLOATS = (Elementwise, Reduce, SumOfSquares, Reshape, Repack, Slice, Concatenate)

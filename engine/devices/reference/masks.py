"""The bit masks in which batch norm's fused kernels keep what a ReLU did."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.reference.registry import kernel
from singa.engine.graph.core import Node
from singa.engine.graph.ops.batch_norm import ApplyMask, PackMask


@kernel(PackMask)
def _pack(op: PackMask, node: Node, result: Array) -> list[Array]:
    return [np.packbits(result.reshape(-1, result.shape[-1]) > 0, axis=1, bitorder="little")]


@kernel(ApplyMask)
def _apply(op: ApplyMask, node: Node, gradient: Array, mask: Array) -> list[Array]:
    bits = np.unpackbits(mask, axis=1, count=gradient.shape[-1], bitorder="little")
    return [np.where(bits.reshape(gradient.shape), gradient, 0)]

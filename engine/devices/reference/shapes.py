"""Ops that only move elements."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.reference.registry import kernel
from singa.engine.graph.core import Node
from singa.engine.graph.ops.shape import Concatenate, Repack, Reshape, Slice


@kernel(Reshape)
def _reshape(op: Reshape, node: Node, source: Array) -> list[Array]:
    batch, height, width, channels = node.output().nhwc
    return [np.moveaxis(np.moveaxis(source, -1, 1).reshape(batch, channels, height, width), 1, -1)]


@kernel(Repack)
def _repack(op: Repack, node: Node, source: Array) -> list[Array]:
    return [source]


@kernel(Slice)
def _slice(op: Slice, node: Node, source: Array) -> list[Array]:
    return [source.take(op.start + np.arange(node.output().shape[op.axis]), op.axis)]


@kernel(Concatenate)
def _concatenate(op: Concatenate, node: Node, *sources: Array) -> list[Array]:
    return [np.concatenate(sources, op.axis)]

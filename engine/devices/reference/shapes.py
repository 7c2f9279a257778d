"""Ops that move elements."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.reference.registry import kernel
from singa.engine.graph.core import Node
from singa.engine.graph.ops.elementwise import Repack
from singa.engine.graph.ops.lookup import ScatterAdd, Take
from singa.engine.graph.ops.shape import Concatenate, Permute, Reshape, Slice


@kernel(Reshape)
@kernel(Repack)
def _same_order(op: Reshape | Repack, node: Node, source: Array) -> list[Array]:
    return [source]


@kernel(Permute)
def _permute(op: Permute, node: Node, source: Array) -> list[Array]:
    return [source.transpose(op.order)]


@kernel(Take)
def _take(op: Take, node: Node, table: Array, indices: Array) -> list[Array]:
    rows, inside = np.zeros(node.output().shape, table.dtype), (indices >= 0) & (indices < len(table))
    rows[inside] = table[indices[inside].astype(np.intp)]
    return [rows]


@kernel(ScatterAdd)
def _scatter_add(op: ScatterAdd, node: Node, rows: Array, indices: Array) -> list[Array]:
    table = np.zeros(node.output().shape, np.float64)
    inside = (indices >= 0) & (indices < len(table))
    np.add.at(table, indices[inside].astype(np.intp), rows[inside])
    return [table]


@kernel(Slice)
def _slice(op: Slice, node: Node, source: Array) -> list[Array]:
    return [source.take(op.start + np.arange(node.output().shape[op.axis]), op.axis)]


@kernel(Concatenate)
def _concatenate(op: Concatenate, node: Node, *sources: Array) -> list[Array]:
    return [np.concatenate(sources, op.axis)]

"""Matrix products and lookups."""

import math

from singa.engine.devices.cpu.calls import TYPE_CODES, Call, walk
from singa.engine.devices.cpu.lowering.elementwise import formula_fields
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.devices.cpu.passes import MatMulThen, UpdateRows
from singa.engine.graph.core import Node
from singa.engine.graph.ops.lookup import ScatterAdd, Take
from singa.engine.graph.ops.product import MatMul


@lowers(MatMul, MatMulThen)
def _matmul(op: MatMul | MatMulThen, node: Node, target: Target) -> list[Call]:
    result, epilogue, addend = node.output(), None, None
    if isinstance(op, MatMulThen):
        if op.only_adds(node):
            addend = node.input(2)
        else:
            epilogue = formula_fields([op.formula], [result, *node.reads[2:]], result.shape, [result])
        op = op.product
    rows, columns, depth, left, right, batch = op.geometry(node)
    factors = [node.input(0), *left, *walk(batch, 0), node.input(1), *right, *walk(batch, 1)]
    return [
        Call("matmul", [math.prod(run.size for run in batch), rows, columns, depth, *factors, result, epilogue, addend])
    ]


@lowers(Take, ScatterAdd, UpdateRows)
def _lookup(op: Take | ScatterAdd | UpdateRows, node: Node, target: Target) -> list[Call]:
    (source, indices, *others), (*tables, result), update = node.reads, node.writes, None
    kernel, table = ("take", source) if isinstance(op, Take) else ("scatter_add", result)
    if isinstance(op, UpdateRows):
        update = formula_fields(op.formulas, [result, *others], result.shape, tables)
    sizes = indices.size, table.shape[0], table.size // table.shape[0]
    return [Call(kernel, [source, indices, result, TYPE_CODES[indices.dtype], *sizes, update])]

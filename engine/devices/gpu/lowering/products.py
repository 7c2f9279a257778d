"""Our own matrix product, and lookups. See kernels/products.cl."""

import math

from singa.engine.devices.gpu.layout import columns, divide_up, stored_shape, vectors
from singa.engine.devices.gpu.lowering.elementwise import Numbers
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.recipe import Recipe, groups_for, named
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.lookup import ScatterAdd, Take
from singa.engine.graph.ops.product import MatMul

TILE_ROWS = 4


@lowers(MatMul)
def lower_matmul(op: MatMul, node: Node, recipe: Recipe) -> None:
    rows, channels, depth, left, right, batch = op.geometry(node, stored_shape)
    numbers, width = Numbers(), columns(node.output())
    tiles = math.prod(run.size for run in batch) * divide_up(rows, TILE_ROWS) * width
    macros = {
        "LEFT_START": numbers.offset("batch", batch, 0),
        "RIGHT_START": numbers.offset("batch", batch, 1),
        "RIGHT_HAS_VECTORS": int(right[1] == 1),
    }
    arguments = (
        named("left right y tiles rows columns channels depth", [*node.values, tiles, rows, width, channels, depth])
        | named("left_row left_depth right_depth right_column", left + right)
        | numbers.arguments
    )
    operands = numbers.signature("IN(left)", "IN(right)", "OUT(y)")
    recipe.call("products.matmul", groups_for(tiles), arguments, macros, operands)


@lowers(Take)
def _take(op: Take, node: Node, recipe: Recipe) -> None:
    count, table_rows = vectors(node.output()), node.input(0).shape[0]
    arguments = named(
        "x indices y vectors width table_rows", [*node.values, count, count // node.input(1).size, table_rows]
    )
    recipe.call("products.take", groups_for(count), arguments)


@lowers(ScatterAdd)
def _scatter_add(op: ScatterAdd, node: Node, recipe: Recipe) -> None:
    """A stable sort of the indices lets each thread add up its own row, without atomics."""
    rows, indices, table = node.values
    shared = named("indices count table_rows", [indices, indices.size, table.shape[0]])
    orders, order = [recipe.reserve(Value(indices.shape, "int32")) for _ in range(2)], None
    for turn in range((indices.size - 1).bit_length()):
        arguments = named("order merged run", [order, orders[turn % 2], 1 << turn])
        recipe.call("products.merge_runs", groups_for(indices.size), shared | arguments)
        order = orders[turn % 2]
    arguments = named("x order y vectors width", [rows, order, table, vectors(table), vectors(table) // table.shape[0]])
    recipe.call("products.scatter_add", groups_for(vectors(table)), shared | arguments)

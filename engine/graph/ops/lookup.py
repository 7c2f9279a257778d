"""Looking up rows of a table, and adding rows into one. Indices are (n,) whole numbers, in int32 or float32."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Node, Op, Slots, Value
from singa.engine.graph.ops.elementwise import cast

MOST_ROWS = 2**24
"""Kernels read an index as float32."""


@dataclass(frozen=True)
class Take(Op):
    """(table, indices) -> (rows). An index outside the table gives zeros."""

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [scatter_add(graph, gradient, node.input(1), node.input(0).shape[0]) if wanted[0] else None, None]


@dataclass(frozen=True)
class ScatterAdd(Op):
    """(rows, indices) -> (table): the rows with each index, added in their order. Other indices are passed over."""

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [take(graph, gradient, node.input(1)) if wanted[0] else None, None]


def _add(graph: Graph, op: Op, source: Value, indices: Value, length: int, table_length: int) -> Value:
    if table_length > MOST_ROWS:
        raise UserError(f"a table has {table_length:,} rows, and the limit is {MOST_ROWS:,}.")
    source = source if source.dtype in ("bfloat16", "float16") else cast(graph, source, "float32")
    indices = indices if indices.dtype == "int32" else cast(graph, indices, "float32")
    return graph.add(op, [source, indices], [Value((length, *source.shape[1:]), source.dtype)]).output()


def take(graph: Graph, table: Value, indices: Value) -> Value:
    return _add(graph, Take(), table, indices, indices.size, table.shape[0])


def scatter_add(graph: Graph, rows: Value, indices: Value, length: int) -> Value:
    return _add(graph, ScatterAdd(), rows, indices, length, length)

"""Taking a batch from the store, and rows from and to the tables."""

from typing import get_args

from singa.engine.devices.cpu.calls import Call, Field
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.graph.core import ITEM_BYTES, Node, Op
from singa.engine.graph.ops.feeding import Blend, Border, Fetch, Gather, Store


@lowers(Fetch, Store)
def _move_rows(op: Op, node: Node, target: Target) -> list[Call]:
    storing = isinstance(op, Store)
    tables, rows = (node.writes[1:], node.reads[1:]) if storing else (node.reads[1:], node.writes)
    fields: list[Field] = []
    for table, row in zip(tables, rows, strict=True):
        fields += [table, row, table.shape[0], table.size // table.shape[0] * ITEM_BYTES[table.dtype]]
    return [Call("move_rows", [node.input(0), node.output() if storing else None, fields, len(tables)])]


@lowers(Gather)
def _gather(op: Gather, node: Node, target: Target) -> list[Call]:
    store, batch = node.input(0), node.output()
    settings = store.dtype == "uint8", get_args(Border).index(op.border)
    return [Call("gather", [*node.inputs, batch, *settings, *store.nhwc[:3], *batch.nhwc])]


@lowers(Blend)
def _blend(op: Blend, node: Node, target: Target) -> list[Call]:
    return [Call("blend", [*node.inputs, node.output(), *node.output().nhwc])]

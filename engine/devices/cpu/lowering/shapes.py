"""Ops that only move elements."""

import math

from singa.engine.devices.cpu.calls import Call, Inside
from singa.engine.devices.cpu.layouts import activation_layout, filter_layout, reorder
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.graph.core import ITEM_BYTES, Node, Value
from singa.engine.graph.ops.shape import Concatenate, Repack, Reshape, Slice


@lowers(Reshape)
def _reshape(op: Reshape, node: Node, target: Target) -> list[Call]:
    source, result = node.input(0), node.output()
    return [reorder(source, activation_layout(source), result, activation_layout(result))]


@lowers(Repack)
def _repack(op: Repack, node: Node, target: Target) -> list[Call]:
    source, result, width = node.input(0), node.output(), target.panel_width
    return [reorder(source, filter_layout(source, width), result, filter_layout(result, width))]


def _bytes_from(value: Value, axis: int) -> int:
    return math.prod(value.shape[axis:]) * ITEM_BYTES[value.dtype]


@lowers(Slice)
def _slice(op: Slice, node: Node, target: Target) -> list[Call]:
    source, result = node.input(0), node.output()
    start, run = Inside(source, op.start * _bytes_from(source, op.axis + 1)), _bytes_from(result, op.axis)
    return [Call("copy", [start, result, math.prod(result.shape[: op.axis]), run, _bytes_from(source, op.axis), run])]


@lowers(Concatenate)
def _concatenate(op: Concatenate, node: Node, target: Target) -> list[Call]:
    result, calls, offset = node.output(), [], 0
    rows, step = math.prod(result.shape[: op.axis]), _bytes_from(result, op.axis)
    for source in node.reads:
        run = _bytes_from(source, op.axis)
        calls.append(Call("copy", [source, Inside(result, offset), rows, run, run, step]))
        offset += run
    return calls

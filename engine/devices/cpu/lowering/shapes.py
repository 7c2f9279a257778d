"""Ops that only move elements."""

import math

from singa.engine.devices.cpu.calls import Call, Inside, walk
from singa.engine.devices.cpu.layouts import activation_layout, filter_layout, reorder
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.graph.core import ITEM_BYTES, Node, Value
from singa.engine.graph.ops.elementwise import Repack
from singa.engine.graph.ops.picture_reshape import PictureReshape
from singa.engine.graph.ops.shape import Concatenate, Permute, Reshape, Slice
from singa.engine.graph.strides import Run, runs_of, strides_of


@lowers(Permute)
def _permute(op: Permute, node: Node, target: Target) -> list[Call]:
    source, result = node.input(0), node.output()
    strides = strides_of(source.shape)
    runs = runs_of(result.shape, [strides[axis] for axis in op.order], strides_of(result.shape))
    if len(runs) < 2:
        return [reorder(source, None, result, None)]
    # The kernel's columns are neighbours in the source. Its rows are the result's neighbours, or else the next run out.
    transposes = runs[-1].strides[0] != 1
    columns: Run = runs.pop([run.strides[0] for run in runs].index(1))
    rows = runs.pop()
    steps = rows.strides[0], (columns if transposes else rows).strides[1]
    walks = [math.prod(run.size for run in runs), *walk(runs, 0), *walk(runs, 1)]
    return [Call("permute", [source, result, *walks, transposes, rows.size, columns.size, *steps])]


@lowers(PictureReshape)
def _picture_reshape(op: PictureReshape, node: Node, target: Target) -> list[Call]:
    source, result = node.input(0), node.output()
    return [reorder(source, activation_layout(source), result, activation_layout(result))]


@lowers(Repack, Reshape)
def _repack(op: Repack | Reshape, node: Node, target: Target) -> list[Call]:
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

"""Convolution and pooling."""

import functools
import math
import operator as python
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import Call, Results, operator
from singa.engine.formats.onnx.imported.operators.reductions import first_largest
from singa.engine.formats.onnx.imported.tensor import INDEX, Tensor, apply, taken
from singa.engine.graph.core import Value
from singa.engine.graph.expression import equal, where
from singa.engine.graph.ops.convolution import convolution, transposed_convolution
from singa.engine.graph.ops.pooling import LARGEST_MAX_WINDOW, AveragePool, max_pool
from singa.engine.graph.ops.window import Window


class _Axis(NamedTuple):
    length: int = 1
    kernel: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    windows: int = 1

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def places(self) -> Array:
        """(windows, kernel)."""
        return np.add.outer(np.arange(self.windows) * self.stride - self.before, np.arange(self.kernel) * self.dilation)


def _given_axes(call: Call, kernel: Sequence[int]) -> list[_Axis]:
    lengths, rank = call.shape(0)[2:], len(kernel)
    pads, strides, dilations = (
        call.get("pads", [0] * 2 * rank),
        *(call.get(key, [1] * rank) for key in ("strides", "dilations")),
    )
    axes = [_Axis(*sizes) for sizes in zip(lengths, kernel, strides, pads[:rank], pads[rank:], dilations, strict=True)]
    if (
        not axes
        or min(*kernel, *strides, *dilations) < 1
        or min(pads) < 0
        or max(*kernel, *strides, *dilations, *pads) > 2**16
    ):
        raise UserError("its window's sizes are out of range.")
    return axes


def _split_padding(axis: _Axis, total: int, mode: str) -> _Axis:
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return axis._replace(before=before, after=total - before)


def _sliding_axes(call: Call, kernel: Sequence[int]) -> list[_Axis]:
    mode, rounds_up, axes = call.get("auto_pad", "NOTSET"), call.get("ceil_mode", 0), []
    for axis in _given_axes(call, kernel):
        if mode.startswith("SAME"):
            axis = _split_padding(
                axis, max(0, (axis.length - 1) // axis.stride * axis.stride + axis.span - axis.length), mode
            )
        room = axis.length + axis.before + axis.after - axis.span
        count = (room + (axis.stride - 1) * (rounds_up and mode == "NOTSET")) // axis.stride + 1
        count -= rounds_up and (count - 1) * axis.stride >= axis.length + axis.before
        if count < 1:
            raise UserError(f"its window of {tuple(kernel)} does not fit an input of {call.shape(0)[1:]}.")
        axes.append(axis._replace(windows=count))
    return axes


def _pictures(call: Call, axes: Sequence[_Axis]) -> tuple[Value, Window, tuple[int, int]]:
    """The input, the window and the counts of windows. A sequence is a picture of one row."""
    if len(axes) > 2:
        raise UserError("singa convolves along one or two axes.")
    lengths, *sizes, counts = zip(*[_Axis(), *axes][-2:], strict=True)
    return call.floats(0, (0, *range(2, 2 + len(axes)), 1), (-1, *lengths, call.shape(0)[1])), Window(*sizes), counts


def _from_pictures(call: Call, value: Value, axes: Sequence[_Axis]) -> Tensor:
    shape = (call.shape(0)[0], value.channels, *(axis.windows for axis in axes))
    return Tensor(value, shape, (0, *range(2, len(shape)), 1), call.operand(0).dtype)


@operator("Conv", folds=False)
def _convolution(call: Call) -> Tensor:
    (outputs, inputs, *kernel), groups, _ = call.shape(1), call.get("group", 1), call.get("kernel_shape")
    if groups < 1 or inputs * groups != call.shape(0)[1] or outputs % groups:
        raise UserError(f"its weight takes {inputs * groups} channels, and its input has the shape {call.shape(0)}.")
    axes = _sliding_axes(call, kernel)
    source, window, _ = _pictures(call, axes)
    result = convolution(call.scope.graph, source, call.filters(1, groups), call.vector(2, outputs), window)
    return _from_pictures(call, result, axes)


@operator("ConvTranspose", folds=False)
def _transposed_convolution(call: Call) -> Tensor:
    (inputs, outputs, *kernel), groups, _ = call.shape(1), call.get("group", 1), call.get("kernel_shape")
    if groups < 1 or inputs != call.shape(0)[1] or inputs % groups:
        raise UserError(f"its weight takes {inputs} channels, and its input has the shape {call.shape(0)}.")
    mode, wanted, axes = call.get("auto_pad", "NOTSET"), call.get("output_shape"), []
    extras = call.get("output_padding", [0] * len(kernel))
    for place, (axis, extra) in enumerate(zip(_given_axes(call, kernel), extras, strict=True)):
        whole = axis.stride * (axis.length - 1) + axis.span + extra
        count = whole - axis.before - axis.after
        if wanted or mode.startswith("SAME"):
            count = wanted[place - len(kernel)] if wanted else axis.length * axis.stride
            axis = _split_padding(axis, max(0, whole - count), mode)
        if not 0 < count <= whole + axis.stride:
            raise UserError(f"it cannot make {count} places of {axis.length}.")
        axes.append(axis._replace(windows=count))
    source, window, counts = _pictures(call, axes)
    result = Value((source.shape[0], *counts, outputs * groups), source.dtype)
    transposed_convolution(call.scope.graph, source, call.filters(1, groups), window, result)
    bias = call.vector(2, result.channels)
    return _from_pictures(call, result if bias is None else result + bias, axes)


@operator("MaxPool", "AveragePool", "LpPool", folds=False)
def _pool(call: Call) -> Results:
    kind, axes = call.node.op_type, _sliding_axes(call, call.get("kernel_shape"))
    counts_padding, by_columns = bool(call.get("count_include_pad", 0)), call.get("storage_order", 0)
    is_plain = all(axis.dilation == 1 and max(axis.before, axis.after) < axis.kernel for axis in axes)
    area = math.prod(axis.kernel for axis in axes)
    if is_plain and len(axes) <= 2 and kind != "LpPool" and not call.wants(1) and area <= LARGEST_MAX_WINDOW:
        (source, window, counts), graph = _pictures(call, axes), call.scope.graph
        result = Value((source.shape[0], *counts, source.channels), source.dtype)
        if kind == "MaxPool":
            return _from_pictures(call, max_pool(graph, source, window, result), axes)
        return _from_pictures(call, graph.add(AveragePool(window, counts_padding), [source], [result]).output(), axes)
    return _pooled_by_lookup(call, axes, counts_padding, by_columns)


def _pooled_by_lookup(call: Call, axes: Sequence[_Axis], counts_padding: bool, by_columns: bool) -> Results:
    """Any window: its places are listed, and looked up as a further axis."""
    source, rank, lengths = call.tensor(), len(axes), [axis.length for axis in axes]
    if math.prod(axis.windows * axis.kernel for axis in axes) > 2**26:
        raise UserError("its windows have too many places in all.")
    grids = np.broadcast_arrays(
        *(
            np.expand_dims(axis.places, [at for at in range(2 * rank) if at % rank != own])
            for own, axis in enumerate(axes)
        )
    )
    grids = tuple(grid.reshape(*grid.shape[:rank], -1) for grid in grids)

    def inside(with_padding: bool) -> Array:
        masks = (
            (grid >= -axis.before * with_padding) & (grid < axis.length + axis.after * with_padding)
            for grid, axis in zip(grids, axes, strict=True)
        )
        return functools.reduce(python.and_, masks)

    places = np.where(inside(False), np.ravel_multi_index(grids, lengths, "clip"), -1)
    windows, last = taken(source.reshaped(*source.shape[:2], -1), 2, places), [2 + rank]
    shape, power = windows.shape[:-1], call.get("p", 2)
    if call.node.op_type == "LpPool":
        total = apply(lambda x: abs(x) ** power, windows).reduced("sum", last)
        return apply(python.pow, total, 1 / power).reshaped(*shape)
    if call.node.op_type == "AveragePool":
        counts = inside(counts_padding).sum(-1, keepdims=True)
        if counts_padding and any(axis.dilation > 1 for axis in axes):
            # The standard's tests count a dilated window's overhang too. onnxruntime does not.
            counts = np.array(places.shape[-1])
        return apply(python.truediv, windows.reduced("sum", last), counts).reshaped(*shape)
    windows = apply(lambda x, place: where(place < 0, -math.inf, x), windows, places)
    named = np.ravel_multi_index(grids, lengths, "clip", "F" if by_columns else "C")
    starts = math.prod(lengths) * np.arange(math.prod(shape[:2])).reshape(*shape[:2], *[1] * (rank + 1))
    winners = apply(
        lambda winner, place, name, start: where(equal(winner, place), name + start, 0),
        *(first_largest(windows, last[0]), np.arange(places.shape[-1]), named, starts),
        dtype=INDEX,
    )
    return [windows.reduced("max", last).reshaped(*shape), winners.reduced("sum", last).reshaped(*shape)]

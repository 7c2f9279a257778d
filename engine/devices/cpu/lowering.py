"""Turns each op into calls of C kernels. A call lists its fields in the order of the kernel's struct."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args

from singa.engine.devices.cpu.calls import Call, Field, Inside
from singa.engine.devices.cpu.formulas import compile_activation, compile_formulas
from singa.engine.devices.cpu.layouts import activation_layout, filter_layout, is_depthwise, reorder
from singa.engine.graph.core import ITEM_BYTES, Node, Op, Value
from singa.engine.graph.expression import RELU, Expression, derivative, operand, operands_of
from singa.engine.graph.ops.batch_norm import Moments, Normalize, NormalizeGradient, NormalizeSums
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.dropout import Dropout
from singa.engine.graph.ops.elementwise import Elementwise, Sum, SumOfSquares
from singa.engine.graph.ops.feeding import Blend, Border, Fetch, Gather, Record
from singa.engine.graph.ops.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient
from singa.engine.graph.ops.sample_norm import (
    ChannelWindowSum,
    LogSoftmax,
    LogSoftmaxGradient,
    Standardize,
    StandardizeGradient,
)
from singa.engine.graph.ops.shape import Concatenate, Repack, Reshape, Slice
from singa.engine.graph.ops.window import Window
from singa.engine.graph.pooled_norm import PooledMoments, PooledNormalizeGradient


@dataclass(frozen=True)
class Target:
    """What the choice of kernels depends on."""

    panel_width: int
    winograd: bool


Lowering = Callable[[Any, Node, Target], list[Call]]
LOWERINGS: dict[type[Op], Lowering] = {}
TAKE_16_BIT_FLOATS = (Elementwise, SumOfSquares, Reshape, Repack, Slice, Concatenate)

# Transforming one channel of a Winograd tile takes about as long as this many multiplications in a matrix product.
_TRANSFORM_COST = 350
_Function = TypeVar("_Function", bound=Lowering)
_TYPE_CODES = {dtype: code for code, dtype in enumerate(ITEM_BYTES)}


def lowers(*ops: type[Op]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(ops, function))
        return function

    return register


def _window(window: Window, source: Value, result: Value) -> list[Field]:
    def axis(at: int) -> list[Field]:
        sizes = source.nhwc[1 + at], result.nhwc[1 + at]
        return [*sizes, window.kernel[at], window.stride[at], window.before[at], window.dilation[at]]

    return [source.shape[0], *axis(0), *axis(1)]


def _layer(window: Window, source: Value, filters: Value, result: Value) -> list[Field]:
    groups = filters.filter_groups
    return [*_window(window, source, result), groups, filters.channels, filters.shape[0] // groups]


def _winograd_pays(window: Window, filters: Value, output: Value, tiled: Value) -> bool:
    """Compares multiplications. `tiled` is what the pass makes: the output going forward, and the input going back."""
    if window.kernel not in ((3, 3), (5, 5)) or {*window.stride, *window.dilation, filters.filter_groups} != {1}:
        return False
    batch, height, width, _ = tiled.nhwc
    side, inputs, outputs = 7 - window.kernel[0], filters.channels, filters.shape[0]
    tiles = batch * math.ceil(height / side) * math.ceil(width / side)
    transforms = tiles * (max(inputs, 8) + max(outputs, 8)) + inputs * outputs // 2
    return 36 * tiles * inputs * outputs + _TRANSFORM_COST * transforms < 0.9 * output.rows * filters.size


@lowers(Convolution)
def _convolution(op: Convolution, node: Node, target: Target) -> list[Call]:
    source, filters, result = node.input(0), node.input(1), node.output()
    kernel = "depthwise" if is_depthwise(filters) else "convolution"
    if target.winograd and _winograd_pays(op.window, filters, result, result):
        kernel = "winograd"
    return [Call(kernel, [*_layer(op.window, source, filters, result), *node.inputs, result, op.relu])]


@lowers(ConvolutionGradient)
def _convolution_gradient(op: ConvolutionGradient, node: Node, target: Target) -> list[Call]:
    gradient, filters = node.input(0), node.input(2)
    source_gradient, filter_gradient, bias_gradient = node.outputs
    calls = [_sum_rows(gradient, bias_gradient)] if bias_gradient else []
    like_source = source_gradient or (filter_gradient and node.input(1))
    if like_source is None:
        return calls
    if is_depthwise(filters):
        kernels = ["depthwise_gradient"]
    elif target.winograd and _winograd_pays(op.window, filters, gradient, like_source):
        kernels = ["winograd_gradient"]
    else:
        kernels = ["input_gradient"] * bool(source_gradient) + ["filter_gradient"] * bool(filter_gradient)
    fields = [*_layer(op.window, like_source, filters, gradient), *node.inputs, source_gradient, filter_gradient]
    return calls + [Call(kernel, fields) for kernel in kernels]


@lowers(MaxPool)
def _max_pool(op: MaxPool, node: Node, target: Target) -> list[Call]:
    source, result = node.input(0), node.output()
    return [Call("max_pool", [*_window(op.window, source, result), source.channels, source, *node.outputs, 0, 0, 0, 0])]


@lowers(MaxPoolGradient)
def _max_pool_gradient(op: MaxPoolGradient, node: Node, target: Target) -> list[Call]:
    (gradient, winners), result = node.reads, node.output()
    geometry = [*_window(op.window, result, gradient), result.channels]
    return [Call("pool_gradient", [*geometry, gradient, result, winners, 0, 0, 0, 0])]


@lowers(AveragePool, AveragePoolGradient)
def _average_pool(op: AveragePool | AveragePoolGradient, node: Node, target: Target) -> list[Call]:
    source, result, window = node.input(0), node.output(), op.window
    forward = isinstance(op, AveragePool)
    geometry = _window(window, source, result) if forward else _window(window, result, source)
    counted = [side[axis] * op.count_padding for axis in (0, 1) for side in (window.before, window.after)]
    kernel = "average_pool" if forward else "pool_gradient"
    return [Call(kernel, [*geometry, source.channels, source, result, None, *counted])]


@lowers(Moments)
def _moments(op: Moments, node: Node, target: Target) -> list[Call]:
    source = node.input(0)
    return [Call("moments", [source, *node.outputs, source.rows, source.channels])]


def _norm(epsilon: float, source: Value, *vectors: Value | None) -> list[Field]:
    return [source.rows, source.channels, source, *vectors, float(epsilon)]


@lowers(Normalize)
def _normalize(op: Normalize, node: Node, target: Target) -> list[Call]:
    formula = None if op.activation is None or op.activation == RELU else compile_activation(op.activation)
    norm = _norm(op.epsilon, node.input(0), *node.inputs[1:5])
    return [Call("normalize", [*norm, node.inputs[5], *node.outputs, op.activation == RELU, formula])]


@lowers(NormalizeSums)
def _normalize_sums(op: NormalizeSums, node: Node, target: Target) -> list[Call]:
    slope = None if op.activation is None else compile_activation(derivative(op.activation, operand(0)))
    norm = _norm(op.epsilon, node.input(3), *node.inputs[4:])
    return [Call("normalize_sums", [*norm, *node.inputs[:3], *node.outputs, slope])]


@lowers(NormalizeGradient)
def _normalize_gradient(op: NormalizeGradient, node: Node, target: Target) -> list[Call]:
    norm = _norm(op.epsilon, node.input(2), *node.inputs[3:6], None)
    return [Call("normalize_gradient", [*norm, *node.inputs[:2], *node.inputs[6:], node.output(), op.count])]


@lowers(PooledMoments)
def _pooled_moments(op: PooledMoments, node: Node, target: Target) -> list[Call]:
    (pool,) = _max_pool(MaxPool(op.window), replace(node, outputs=node.outputs[:2]), target)
    (moments,) = _moments(Moments(), replace(node, inputs=node.outputs[:1], outputs=node.outputs[2:]), target)
    return [Call("pooled_moments", [*pool.fields, *moments.fields])]


@lowers(PooledNormalizeGradient)
def _pooled_normalize_gradient(op: PooledNormalizeGradient, node: Node, target: Target) -> list[Call]:
    """The kernel keeps the gradient between the two in its workspace, and never reads the fields that name it."""
    pooling = replace(node, inputs=(node.input(0), node.input(8)))
    (unpool,) = _max_pool_gradient(MaxPoolGradient(op.window), pooling, target)
    (norm,) = _normalize_gradient(op.norm, replace(node, inputs=node.inputs[:8]), target)
    return [Call("pooled_normalize_gradient", [*unpool.fields, *norm.fields])]


def _groups(source: Value, groups: int) -> list[Field]:
    batch, height, width, channels = source.nhwc
    return [batch, height * width, groups, channels // groups]


@lowers(Standardize)
def _standardize(op: Standardize, node: Node, target: Target) -> list[Call]:
    source, (result, scales) = node.input(0), node.outputs
    return [Call("standardize", [source, None, scales, result, *_groups(source, op.groups), float(op.epsilon)])]


@lowers(StandardizeGradient)
def _standardize_gradient(op: StandardizeGradient, node: Node, target: Target) -> list[Call]:
    return [Call("standardize", [*node.inputs, node.output(), *_groups(node.output(), op.groups), 0.0])]


@lowers(ChannelWindowSum)
def _channel_window_sum(op: ChannelWindowSum, node: Node, target: Target) -> list[Call]:
    source = node.input(0)
    reach = min(op.before, source.channels), min(op.after, source.channels)
    return [Call("channel_window_sum", [source, node.output(), source.rows, source.channels, *reach])]


@lowers(LogSoftmax, LogSoftmaxGradient)
def _log_softmax(op: Op, node: Node, target: Target) -> list[Call]:
    result, forward_result = node.output(), None if isinstance(op, LogSoftmax) else node.input(1)
    return [Call("log_softmax", [node.input(0), forward_result, result, result.rows, result.channels])]


@lowers(Elementwise)
def _elementwise(op: Elementwise, node: Node, target: Target) -> list[Call]:
    terms, size = operands_of(op.formulas), node.output().size
    periods = {term: node.input(term.index).size if term.entry is None else 1 for term in terms}

    def may_share(term: Expression, output: int) -> bool:
        source, result = node.input(term.index), node.output(output)
        return periods[term] > 1 and (source is result or not (source.persistent or result.persistent))

    operands: list[Field] = []
    for term in terms:
        source = node.input(term.index)
        start = Inside(source, (term.entry or 0) * ITEM_BYTES[source.dtype])
        operands += [start, _TYPE_CODES[source.dtype], periods[term]]
    for result in node.writes:
        operands += [result, _TYPE_CODES[result.dtype], size]
    formula = compile_formulas(op.formulas, terms, [term for term in terms if periods[term] == 1], may_share)
    channels = max((period for period in periods.values() if period < size), default=1)
    return [Call("elementwise", [*formula, size, channels, len(terms), len(node.outputs), operands])]


def _sum_rows(source: Value, result: Value) -> Call:
    return Call("sum_rows", [source, result, source.size // result.size, result.size])


@lowers(Sum, SumOfSquares)
def _sum(op: Op, node: Node, target: Target) -> list[Call]:
    if node.output().size > 1:
        return [_sum_rows(node.input(0), node.output())]
    tensors: list[Field] = []
    for value in node.reads:
        tensors += [value, _TYPE_CODES[value.dtype], value.size]
    return [Call("total", [tensors, len(node.reads), isinstance(op, SumOfSquares), node.output()])]


@lowers(Dropout)
def _dropout(op: Dropout, node: Node, target: Target) -> list[Call]:
    result = node.output()
    sizes, key = (result.shape[0], math.prod(result.shape[1:])), (op.key & 0xFFFFFFFF, op.key >> 32)
    return [Call("dropout", [*node.inputs, result, *sizes, *key, op.threshold, 1 / (1 - op.rate)])]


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


@lowers(Fetch, Record)
def _move_rows(op: Op, node: Node, target: Target) -> list[Call]:
    storing = isinstance(op, Record)
    tables, rows = (node.writes[1:], node.reads[1:]) if storing else (node.reads[1:], node.writes)
    fields: list[Field] = []
    for table, row in zip(tables, rows, strict=True):
        fields += [table, row, table.shape[0], _bytes_from(table, 1)]
    return [Call("move_rows", [node.input(0), node.output() if storing else None, fields, len(tables)])]


@lowers(Gather)
def _gather(op: Gather, node: Node, target: Target) -> list[Call]:
    store, batch = node.input(0), node.output()
    settings = store.dtype == "uint8", get_args(Border).index(op.border)
    return [Call("gather", [*node.inputs, batch, *settings, *store.nhwc[:3], *batch.nhwc])]


@lowers(Blend)
def _blend(op: Blend, node: Node, target: Target) -> list[Call]:
    return [Call("blend", [*node.inputs, node.output(), *node.output().nhwc])]

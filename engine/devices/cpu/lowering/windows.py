"""Convolution and pooling."""

import math

from singa.engine.devices.cpu.calls import Call, Field
from singa.engine.devices.cpu.layouts import is_depthwise
from singa.engine.devices.cpu.lowering.elementwise import sum_rows
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.devices.cpu.passes import PooledConvolutionGradient
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient
from singa.engine.graph.ops.window import Window

# Transforming one channel of a Winograd tile takes about as long as this many multiplications in a matrix product.
_TRANSFORM_COST = 350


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
    calls = [sum_rows(gradient, bias_gradient)] if bias_gradient else []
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


@lowers(PooledConvolutionGradient)
def _pooled_gradient(op: PooledConvolutionGradient, node: Node, target: Target) -> list[Call]:
    (gradient, source, filters), (source_gradient, filter_gradient, bias_gradient) = node.inputs[:3], node.outputs
    assert gradient is not None and filters is not None
    calls = [sum_rows(gradient, bias_gradient)] if bias_gradient else []
    if like_source := source_gradient or (filter_gradient and source):
        fields = [*_layer(op.window, like_source, filters, op.between), *node.inputs[:3], *node.outputs[:2]]
        calls.append(Call("pooled_gradient", [*fields, *_window(op.pooling, op.between, gradient), node.input(3)]))
    return calls


def max_pool_fields(window: Window, source: Value, result: Value, winners: Value | None, forward: bool) -> list[Field]:
    return [*_pooling(window, source, result, forward), winners, 0, 0, 0, 0]


def _pooling(window: Window, source: Value, result: Value, forward: bool) -> list[Field]:
    """Going back, the source is the gradient of the pooled pixels."""
    geometry = _window(window, source, result) if forward else _window(window, result, source)
    return [*geometry, source.channels, source, result]


@lowers(MaxPool)
def _max_pool(op: MaxPool, node: Node, target: Target) -> list[Call]:
    return [Call("max_pool", max_pool_fields(op.window, node.input(0), node.output(), node.outputs[1], forward=True))]


@lowers(MaxPoolGradient)
def _max_pool_gradient(op: MaxPoolGradient, node: Node, target: Target) -> list[Call]:
    gradient, winners = node.reads
    return [Call("pool_gradient", max_pool_fields(op.window, gradient, node.output(), winners, forward=False))]


@lowers(AveragePool, AveragePoolGradient)
def _average_pool(op: AveragePool | AveragePoolGradient, node: Node, target: Target) -> list[Call]:
    window, forward = op.window, isinstance(op, AveragePool)
    counted = [side[axis] * op.count_padding for axis in (0, 1) for side in (window.before, window.after)]
    fields = [*_pooling(window, node.input(0), node.output(), forward), None, *counted]
    return [Call("average_pool" if forward else "pool_gradient", fields)]

"""Convolution and pooling, one place of the window at a time."""

from collections.abc import Iterator

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.reference.registry import kernel
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient
from singa.engine.graph.ops.window import Window

Region = tuple[slice, slice, slice]


def _taps(window: Window, source: Value, result: Value) -> Iterator[tuple[int, Region, Region]]:
    """For each place r·S + s of the window: the input pixels that it touches, and the outputs that they feed."""

    def along(axis: int, tap: int) -> tuple[slice, slice]:
        stride, offset = window.stride[axis], tap * window.dilation[axis] - window.before[axis]
        first = max(0, -(offset // stride))
        stop = max(first, min(result.nhwc[1 + axis], (source.nhwc[1 + axis] - 1 - offset) // stride + 1))
        return slice(first * stride + offset, stop * stride + offset, stride), slice(first, stop)

    for place in range(window.area):
        row, column = divmod(place, window.kernel[1])
        (rows_in, rows_out), (columns_in, columns_out) = along(0, row), along(1, column)
        if rows_out.stop > rows_out.start and columns_out.stop > columns_out.start:
            yield place, (slice(None), rows_in, columns_in), (slice(None), rows_out, columns_out)


def _by_group(pixels: Array, groups: int) -> Array:
    """(..., C) as (groups, rows, C / groups)."""
    return pixels.reshape(-1, groups, pixels.shape[-1] // groups).swapaxes(0, 1)


def _filters_by_tap(filters: Array, groups: int) -> Array:
    """(K, R, S, C) as (R·S, groups, K / groups, C)."""
    count, height, width, channels = filters.shape
    by_tap = filters.reshape(groups, count // groups, height * width, channels).transpose(2, 0, 1, 3)
    return np.ascontiguousarray(by_tap)


def _add_groups(target: Array, by_group: Array) -> None:
    target += by_group.swapaxes(0, 1).reshape(target.shape)


@kernel(Convolution)
def _convolution(op: Convolution, node: Node, source: Array, filters: Array, bias: Array | None) -> list[Array]:
    groups = node.input(1).filter_groups
    source, taps = source.reshape(node.input(0).nhwc), _filters_by_tap(filters, groups)
    result = np.zeros(node.output().nhwc, source.dtype)
    for place, inputs, outputs in _taps(op.window, node.input(0), node.output()):
        _add_groups(result[outputs], _by_group(source[inputs], groups) @ taps[place].swapaxes(1, 2))
    if bias is not None:
        result += bias
    return [np.maximum(result, 0) if op.relu else result]


@kernel(ConvolutionGradient)
def _convolution_gradient(
    op: ConvolutionGradient, node: Node, gradient: Array, source: Array | None, filters: Array
) -> list[Array | None]:
    groups = node.input(2).filter_groups
    gradient, taps = gradient.reshape(node.input(0).nhwc), _filters_by_tap(filters, groups)
    bias_gradient = gradient.sum(axis=(0, 1, 2), dtype=np.float64)
    like_source = node.inputs[1] or node.outputs[0]
    if like_source is None:
        return [None, None, bias_gradient]
    source_gradient, tap_gradients = np.zeros(like_source.nhwc, gradient.dtype), np.zeros_like(taps)
    for place, inputs, outputs in _taps(op.window, like_source, node.input(0)):
        incoming = _by_group(gradient[outputs], groups)
        if node.outputs[0] is not None:
            _add_groups(source_gradient[inputs], incoming @ taps[place])
        if source is not None:
            pixels = source.reshape(like_source.nhwc)[inputs]
            tap_gradients[place] = incoming.swapaxes(1, 2) @ _by_group(pixels, groups)
    return [source_gradient, tap_gradients.transpose(1, 2, 0, 3), bias_gradient]


@kernel(MaxPool)
def _max_pool(op: MaxPool, node: Node, source: Array) -> list[Array]:
    source, shape = source.reshape(node.input(0).nhwc), node.output().nhwc
    result, winners = np.zeros(shape, source.dtype), np.full(shape, -1)
    for place, inputs, outputs in _taps(op.window, node.input(0), node.output()):
        wins = (source[inputs] > result[outputs]) | (winners[outputs] < 0)
        np.copyto(result[outputs], source[inputs], where=wins)
        np.copyto(winners[outputs], place, where=wins)
    return [result, winners]


@kernel(MaxPoolGradient)
def _max_pool_gradient(op: MaxPoolGradient, node: Node, gradient: Array, winners: Array) -> list[Array]:
    gradient, winners = gradient.reshape(node.input(0).nhwc), winners.reshape(node.input(0).nhwc)
    result = np.zeros(node.output().nhwc, gradient.dtype)
    for place, inputs, outputs in _taps(op.window, node.output(), node.input(0)):
        result[inputs] += np.where(winners[outputs] == place, gradient[outputs], 0)
    return [result]


def _divisors(op: AveragePool | AveragePoolGradient, source: Value, result: Value) -> Array:
    def along(axis: int) -> Array:
        window, size = op.window, source.nhwc[1 + axis]
        starts = np.arange(result.nhwc[1 + axis]) * window.stride[axis] - window.before[axis]
        low, high = (-window.before[axis], size + window.after[axis]) if op.count_padding else (0, size)
        counts: Array = np.minimum(starts + window.kernel[axis], high) - np.maximum(starts, low)
        return counts

    return np.outer(along(0), along(1))[:, :, None].astype(np.float32)


@kernel(AveragePool)
def _average_pool(op: AveragePool, node: Node, source: Array) -> list[Array]:
    source, total = source.reshape(node.input(0).nhwc), np.zeros(node.output().nhwc, source.dtype)
    for _, inputs, outputs in _taps(op.window, node.input(0), node.output()):
        total[outputs] += source[inputs]
    return [total / _divisors(op, node.input(0), node.output())]


@kernel(AveragePoolGradient)
def _average_pool_gradient(op: AveragePoolGradient, node: Node, gradient: Array) -> list[Array]:
    shares = gradient.reshape(node.input(0).nhwc) / _divisors(op, node.output(), node.input(0))
    result = np.zeros(node.output().nhwc, gradient.dtype)
    for _, inputs, outputs in _taps(op.window, node.output(), node.input(0)):
        result[inputs] += shares[outputs]
    return [result]

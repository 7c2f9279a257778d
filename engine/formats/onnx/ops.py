"""The ONNX form of each op that inference can apply to activations."""

from functools import singledispatch
from typing import Any

import numpy as np

from singa.engine.arrays import Array, channels_first
from singa.engine.errors import UserError
from singa.engine.formats.onnx.builder import Builder
from singa.engine.formats.onnx.formulas import FormulaWriter
from singa.engine.graph.core import Node, Op, Value
from singa.engine.graph.expression import Expression, operands_of
from singa.engine.graph.ops.convolution import Convolution
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.ops.pooling import AveragePool, MaxPool
from singa.engine.graph.ops.sample_norm import ChannelWindowSum, LogSoftmax, Standardize
from singa.engine.graph.ops.shape import Concatenate, Reshape, Slice
from singa.engine.graph.ops.window import Window


@singledispatch
def translate(op: Op, node: Node, builder: Builder) -> None:
    """Adds the node's counterpart, and binds its results."""
    raise UserError(f"Layer '{node.label}' cannot be exported: its op {type(op).__name__} has no ONNX form.")


@translate.register
def _elementwise(op: Elementwise, node: Node, builder: Builder) -> None:
    def operand(term: Expression) -> str:
        source = node.input(term.index)
        if term.entry is not None:
            return builder.floats(builder.constant(source).flat[term.entry])
        if source.shape == node.output().shape:
            return builder.tensor(source)
        return builder.floats(builder.constant(source).reshape(-1, *[1] * (len(node.output().shape) - 2)))

    writer = FormulaWriter(builder, operand)
    for result, formula in zip(node.writes, op.formulas, strict=True):
        tensor = writer.write(formula)
        read = [node.input(term.index) for term in operands_of([formula]) if term.entry is None]
        is_whole = any(source.shape == result.shape for source in read)
        builder.bind(result, tensor if is_whole else builder.broadcast(tensor, result))


@translate.register
def _convolution(op: Convolution, node: Node, builder: Builder) -> None:
    source, filters, window = node.input(0), node.input(1), op.window
    weight = builder.constant(filters).transpose(0, 3, 1, 2)
    is_dense = len(source.shape) == 2 and window == Window() and filters.filter_groups == 1
    tensors = [builder.floats(weight[:, :, 0, 0] if is_dense else weight, "weight")]
    tensors += [builder.floats(builder.constant(bias), "bias") for bias in node.reads[2:]]
    if is_dense:
        result = builder.add("Gemm", builder.tensor(source), *tensors, transB=1)
    else:
        result = builder.add(
            "Conv",
            builder.planes(source),
            *tensors,
            kernel_shape=window.kernel,
            strides=window.stride,
            pads=(*window.before, *window.after),
            dilations=window.dilation,
            group=filters.filter_groups,
        )
    bind = builder.bind if is_dense else builder.bind_planes
    bind(node.output(), builder.add("Relu", result) if op.relu else result)


@translate.register
def _max_pool(op: MaxPool, node: Node, builder: Builder) -> None:
    builder.bind_planes(node.output(), _pool("MaxPool", op.window, node, builder))


@translate.register
def _average_pool(op: AveragePool, node: Node, builder: Builder) -> None:
    window = op.window
    result = _pool("AveragePool", window, node, builder, count_include_pad=int(op.count_padding))
    # ONNX takes the places that rounding up adds for padding, and counts them too.
    corrections = window.area / np.outer(_counted(window, node, 0), _counted(window, node, 1))
    if op.count_padding and (corrections != 1).any():
        result = builder.add("Mul", result, builder.floats(corrections))
    builder.bind_planes(node.output(), result)


def _pool(operator: str, window: Window, node: Node, builder: Builder, **attributes: Any) -> str:
    """Rounding up is written as more padding, because runtimes disagree on the last window of `ceil_mode`."""
    source, plane = builder.planes(node.input(0)), node.input(0).nhwc[1:3]
    if window.kernel == plane and window.before == window.after == (0, 0):
        return builder.add(f"Global{operator}", source)
    after = [max(window.after[axis], int(_ends(window, node, axis)[-1]) - plane[axis]) for axis in (0, 1)]
    pads = (*window.before, *after)
    return builder.add(operator, source, kernel_shape=window.kernel, strides=window.stride, pads=pads, **attributes)


def _ends(window: Window, node: Node, axis: int) -> Array:
    """Where in the input each window stops."""
    starts = np.arange(node.output().nhwc[1 + axis]) * window.stride[axis] - window.before[axis]
    return starts + window.kernel[axis]


def _counted(window: Window, node: Node, axis: int) -> Array:
    """How many of each window's places lie in the input or its padding."""
    beyond = _ends(window, node, axis) - node.input(0).nhwc[1 + axis] - window.after[axis]
    counts: Array = window.kernel[axis] - np.maximum(beyond, 0)
    return counts


@translate.register
def _standardize(op: Standardize, node: Node, builder: Builder) -> None:
    add, source = builder.add, node.input(0)
    groups = builder.reshape(builder.tensor(source), (op.groups, source.size // op.groups))
    centred = add("Sub", groups, add("ReduceMean", groups, axes=[2]))
    variance = add("ReduceMean", add("Mul", centred, centred), axes=[2])
    standard = add("Div", centred, add("Sqrt", add("Add", variance, builder.floats(op.epsilon))))
    builder.bind(node.output(), builder.reshape(standard, channels_first(source.shape[1:])))


@translate.register
def _channel_window_sum(op: ChannelWindowSum, node: Node, builder: Builder) -> None:
    """With the channels as rows of one plane, it is a convolution by a column of ones."""
    source, length = node.input(0), op.before + 1 + op.after
    plane = builder.reshape(builder.tensor(source), (1, source.channels, source.rows))
    ones = builder.floats(np.ones((1, 1, length, 1)))
    sums = builder.add("Conv", plane, ones, kernel_shape=(length, 1), pads=(op.before, 0, op.after, 0))
    builder.bind(node.output(), builder.reshape(sums, channels_first(source.shape[1:])))


@translate.register
def _log_softmax(op: LogSoftmax, node: Node, builder: Builder) -> None:
    builder.bind(node.output(), builder.add("LogSoftmax", builder.tensor(node.input(0)), axis=1))


@translate.register
def _reshape(op: Reshape, node: Node, builder: Builder) -> None:
    result = node.output()
    builder.bind(result, builder.reshape(builder.tensor(node.input(0)), channels_first(result.shape[1:])))


@translate.register
def _slice(op: Slice, node: Node, builder: Builder) -> None:
    source, result = node.input(0), node.output()
    stop = op.start + result.shape[op.axis]
    builder.bind(result, builder.slice(builder.tensor(source), _axis(source, op.axis), op.start, stop))


@translate.register
def _concatenate(op: Concatenate, node: Node, builder: Builder) -> None:
    result = node.output()
    builder.bind(result, builder.add("Concat", *map(builder.tensor, node.reads), axis=_axis(result, op.axis)))


def _axis(value: Value, axis: int) -> int:
    return (0, 2, 3, 1)[axis] if len(value.shape) == 4 else 1

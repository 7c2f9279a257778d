"""The ONNX form of each primitive. Other ops are exported by their decomposition, unless they are listed here too."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto

from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.formats.onnx.builder import CHANNELS_FIRST, CHANNELS_LAST, Builder
from singa.engine.formats.onnx.formulas import FormulaWriter
from singa.engine.graph.core import Node, Op, Value
from singa.engine.graph.expression import Expression, operands_of
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.elementwise import Elementwise, broadcast_shape
from singa.engine.graph.ops.lookup import ScatterAdd, Take
from singa.engine.graph.ops.picture_reshape import PictureReshape
from singa.engine.graph.ops.pooling import AveragePool, MaxPool
from singa.engine.graph.ops.product import MatMul
from singa.engine.graph.ops.reduction import Reduce
from singa.engine.graph.ops.shape import Concatenate, Permute, Reshape, Slice
from singa.engine.graph.ops.window import Window


@singledispatch
def translate(op: Op, node: Node, builder: Builder) -> None:
    """Adds the node's counterpart, and binds its results."""
    raise UserError(f"Layer '{node.label}' cannot be exported: its op {type(op).__name__} has no ONNX form.")


def _formula(formula: Expression, inputs: Sequence[Value], shape: Shape, builder: Builder) -> tuple[str, bool, bool]:
    """Its tensor, whether that has the channels first, and whether it has the whole shape."""
    read = [inputs[term.index] for term in operands_of([formula]) if term.entry is None]
    first = builder.has_first(*read) and all(len(one.shape) == 4 or one in builder.known for one in read)

    def operand(term: Expression) -> str:
        source = inputs[term.index]
        if term.entry is not None:
            return builder.floats(builder.constant(source).flat[term.entry])
        if first and len(source.shape) < 4:
            padded = builder.constant(source).reshape(*[1] * (4 - len(source.shape)), *source.shape)
            return builder.floats(padded.transpose(CHANNELS_FIRST))
        return builder.tensor(source, first)

    is_whole = broadcast_shape((), *(one.shape for one in read)) == shape
    return FormulaWriter(builder, operand).write(formula), first, is_whole


@translate.register
def _elementwise(op: Elementwise, node: Node, builder: Builder) -> None:
    for result, formula in zip(node.writes, op.formulas, strict=True):
        tensor, first, is_whole = _formula(formula, node.reads, result.shape, builder)
        builder.bind(result, tensor if is_whole else builder.add("Expand", tensor, builder.shape(result, first)), first)


@translate.register
def _reduce(op: Reduce, node: Node, builder: Builder) -> None:
    tensor, first, is_whole = _formula(op.formula, node.reads, op.shape, builder)
    result, axes = node.output(), [CHANNELS_LAST[axis] if first else axis for axis in range(op.first, op.stop)]
    if not is_whole:  # What the formula does not depend on still counts once for each place.
        sizes = [size if op.first <= axis < op.stop else 1 for axis, size in enumerate(op.shape)]
        tensor = builder.add("Expand", tensor, builder.integers(np.take(sizes, CHANNELS_FIRST) if first else sizes))
    if op.kind == "sum":
        tensor = builder.add("ReduceSum", tensor, builder.integers(axes))
    else:
        tensor = builder.add("ReduceMax", tensor, axes=axes)
    builder.bind(result, tensor if is_whole else builder.add("Expand", tensor, builder.shape(result, first)), first)


@translate.register
def _matmul(op: MatMul, node: Node, builder: Builder) -> None:
    factors = (_permuted(value, order, builder) for value, order in zip(node.reads, (op.left, op.right), strict=True))
    builder.bind(node.output(), builder.add("MatMul", *factors))


def _permuted(source: Value, order: Sequence[int], builder: Builder) -> str:
    first = builder.has_first(source)
    axes = [CHANNELS_LAST[axis] if first else axis for axis in order]
    tensor = builder.tensor(source, first)
    return tensor if axes == sorted(axes) else builder.add("Transpose", tensor, perm=axes)


@translate.register
def _permute(op: Permute, node: Node, builder: Builder) -> None:
    builder.bind(node.output(), _permuted(node.input(0), op.order, builder))


@translate.register
def _take(op: Take, node: Node, builder: Builder) -> None:
    add, (table, indices) = builder.add, node.reads
    inside = add("Clip", builder.tensor(indices), builder.floats(0), builder.floats(table.shape[0] - 1))
    rows = add("Gather", builder.tensor(table), add("Cast", inside, to=TensorProto.INT64))
    exists = add(
        "Unsqueeze", add("Equal", inside, builder.tensor(indices)), builder.integers(range(1, len(table.shape)))
    )
    builder.bind(node.output(), add("Where", exists, rows, builder.floats(0)))


@translate.register
def _scatter_add(op: ScatterAdd, node: Node, builder: Builder) -> None:
    """This opset's own scatter cannot add, so it is a product with rows of 0 and 1."""
    add, (rows, indices), table = builder.add, node.reads, node.output()
    marks = add("Equal", builder.floats(np.arange(table.shape[0])[:, None]), builder.tensor(indices))
    sums = add("MatMul", add("Cast", marks, to=TensorProto.FLOAT), add("Flatten", builder.tensor(rows)))
    builder.bind(table, builder.reshape(sums, table))


@translate.register
def _transposed_convolution(op: ConvolutionGradient, node: Node, builder: Builder) -> None:
    (source, filters), result, window = node.reads, node.output(), op.window
    reach = [(source.nhwc[1 + axis] - 1) * window.stride[axis] + window.span(axis) for axis in (0, 1)]
    after = [reach[axis] - window.before[axis] - result.nhwc[1 + axis] for axis in (0, 1)]
    tensor = builder.add(
        "ConvTranspose",
        builder.planes(source),
        builder.floats(builder.constant(filters).transpose(CHANNELS_FIRST), "weight"),
        strides=window.stride,
        pads=(*window.before, *(max(size, 0) for size in after)),
        output_padding=[max(-size, 0) for size in after],
        dilations=window.dilation,
        group=filters.filter_groups,
    )
    builder.bind_planes(result, tensor)


@translate.register
def _convolution(op: Convolution, node: Node, builder: Builder) -> None:
    source, filters, window = node.input(0), node.input(1), op.window
    weight = builder.constant(filters).transpose(0, 3, 1, 2)
    is_dense = len(source.shape) == 2 and window == Window() and filters.filter_groups == 1
    tensors = [builder.once(filters, weight[:, :, 0, 0] if is_dense else weight, "weight")]
    tensors += [builder.once(bias, builder.constant(bias), "bias") for bias in node.reads[2:]]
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
def _reshape(op: Reshape | PictureReshape, node: Node, builder: Builder) -> None:
    source, result = node.values
    is_flat = all(
        len(one.shape) == 2 or (len(one.shape) == 4 and 1 in (one.channels, one.rows // one.shape[0]))
        for one in node.values
    )
    first = isinstance(op, PictureReshape) or (is_flat and source.shape[0] == result.shape[0])
    builder.bind(result, builder.reshape(builder.tensor(source, first), result, first), first)


@translate.register
def _slice(op: Slice, node: Node, builder: Builder) -> None:
    (source, result), first = node.values, builder.has_first(node.input(0))
    axis, stop = CHANNELS_LAST[op.axis] if first else op.axis, op.start + result.shape[op.axis]
    builder.bind(result, builder.slice(builder.tensor(source, first), axis, op.start, stop), first)


@translate.register
def _concatenate(op: Concatenate, node: Node, builder: Builder) -> None:
    first = builder.has_first(*node.reads)
    tensors = (builder.tensor(source, first) for source in node.reads)
    builder.bind(
        node.output(), builder.add("Concat", *tensors, axis=CHANNELS_LAST[op.axis] if first else op.axis), first
    )

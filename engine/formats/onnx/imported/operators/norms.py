"""Normalisations."""

import math
import operator as python
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from singa.engine.formats.onnx.imported.call import Call, Results, Weight, operator
from singa.engine.formats.onnx.imported.tensor import Tensor, apply, lifted
from singa.engine.graph.core import Value
from singa.engine.graph.expression import exp, log, sqrt
from singa.engine.graph.ops.row_norm import row_norm
from singa.engine.graph.ops.sample_norm import channel_window_sum, standardize
from singa.engine.nn.layers.normalization import BatchNorm


def _channels_last(source: Tensor) -> tuple[tuple[int, ...], Value]:
    """The order, and the value as pictures."""
    order, (_, channels, *plane) = (0, *range(2, source.ndim), 1), source.shape
    return order, source.laid(order, (-1, math.prod(plane[:-1]), *(plane[-1:] or [1]), channels))


def _per_channel(call: Call, position: int) -> Tensor:
    return call.tensor(position).reshaped(-1, *[1] * (len(call.shape(0)) - 2))


def _moments(source: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = source.mean(axes)
    return mean, apply(lambda x, centre: (x - centre) ** 2, source, mean).mean(axes)


@operator("BatchNormalization", folds=False)
def _batch_norm(call: Call) -> Results:
    source, epsilon, kept = call.tensor(), call.get("epsilon", 1e-5), call.get("momentum", 0.9)
    uses_batch, weights = (
        call.get("training_mode", 0) and call.is_exact,
        [one for one in call.inputs[1:] if isinstance(one, Weight)],
    )
    if not uses_batch and len(weights) == 4 and {one.shape for one in weights} == {source.shape[1:2]}:
        order, pixels = _channels_last(source)
        tensors = (one.declared(learned=place < 2) for place, one in enumerate(weights))
        result = BatchNorm(epsilon=epsilon, momentum=1 - kept).normalize(call.scope, pixels, *tensors)
        return [replace(source, value=result, order=order), *map(call.operand, (3, 4))]
    weight, bias, *running = (_per_channel(call, position) for position in range(1, 5))
    moments = _moments(source, [0, *range(2, source.ndim)]) if uses_batch else running
    standard = apply(lambda x, mean, variance: (x - mean) / sqrt(variance + epsilon), source, *moments)
    updated = (
        apply(lambda old, new: kept * old + (1 - kept) * new, *pair) for pair in zip(running, moments, strict=True)
    )
    return [
        apply(lambda x, scale, shift: x * scale + shift, standard, weight, bias),
        *(one.reshaped(-1) for one in updated),
    ]


@operator("InstanceNormalization", "GroupNormalization")
def _group_norm(call: Call) -> Tensor:
    source = call.tensor()
    (order, pixels), channels = _channels_last(source), source.shape[1]
    groups = call.get("num_groups", channels)
    if channels % groups:
        raise ValueError(f"{groups} groups do not divide {channels} channels")
    standard = replace(
        source, value=standardize(call.scope.graph, pixels, groups, call.get("epsilon", 1e-5)), order=order
    )
    # Opset 18 has a number for each group, and 21 one for each channel.
    spread = (call.tensor(at).reshaped(-1, 1).expanded((1, channels // call.shape(at)[0])) for at in (1, 2))
    weight, bias = (one.reshaped(channels, *[1] * (source.ndim - 2)) for one in spread)
    return apply(lambda x, scale, shift: x * scale + shift, standard, weight, bias)


@operator("LayerNormalization", "RMSNormalization")
def _row_norm(call: Call) -> Results:
    source, epsilon, centres = call.tensor(), call.get("epsilon", 1e-5), call.node.op_type == "LayerNormalization"
    axes = range(source.axis(call.get("axis", -1)), source.ndim)
    sizes = source.shape[axes.start :]
    if all(call.shape(at) == sizes and call.tensor(at).copies == 1 for at in (1, 2) if call.has(at)):
        weight, bias = (call.vector(position, math.prod(sizes)) for position in (1, 2))
        assert weight is not None
        result = source.along(axes, lambda rows: row_norm(rows, weight, bias, epsilon, centres))
    else:
        ones = lifted(np.ones(math.prod(sizes))).value
        standard = source.along(axes, lambda rows: row_norm(rows, ones, None, epsilon, centres))
        result = apply(lambda x, scale, shift: x * scale + shift, standard, call.operand(1), call.operand(2, 0))
    if not (call.wants(1) or call.wants(2)):
        return result
    mean, variance = _moments(source, axes)
    return [result, mean, apply(lambda x: 1 / sqrt(x + epsilon), variance)]


@operator("LRN", folds=False)
def _local_response_norm(call: Call) -> Tensor:
    source, size = call.tensor(), call.get("size")
    weight, power, bias = call.get("alpha", 1e-4) / size, call.get("beta", 0.75), call.get("bias", 1)
    reach = (min(side, source.shape[1] - 1) for side in ((size - 1) // 2, size // 2))
    sums = apply(python.mul, source, source).along([1], lambda rows: channel_window_sum(call.scope.graph, rows, *reach))
    return apply(lambda x, total: x * exp(-power * log(bias + weight * total)), source, sums)

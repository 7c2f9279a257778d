"""Batch norm, and the normalisations of single samples."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.reference.elementwise import evaluate
from singa.engine.devices.reference.registry import kernel
from singa.engine.graph.core import Node
from singa.engine.graph.expression import derivative, operand
from singa.engine.graph.ops.batch_norm import Moments, Normalize, NormalizeGradient, NormalizeSums
from singa.engine.graph.ops.sample_norm import (
    ChannelWindowSum,
    LogSoftmax,
    LogSoftmaxGradient,
    Standardize,
    StandardizeGradient,
)


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _masked(gradient: Array, mask: Array | None) -> Array:
    if mask is None:
        return gradient
    bits = np.unpackbits(mask, axis=1, count=gradient.shape[-1], bitorder="little")
    return np.where(bits.reshape(gradient.shape), gradient, 0)


@kernel(Moments)
def _moments(op: Moments, node: Node, source: Array) -> list[Array]:
    return [_rows(source).mean(axis=0, dtype=np.float64), _rows(source).var(axis=0, dtype=np.float64)]


@kernel(Normalize)
def _normalize(
    op: Normalize,
    node: Node,
    source: Array,
    mean: Array,
    variance: Array,
    weight: Array,
    bias: Array,
    skip: Array | None,
) -> list[Array]:
    result = (source - mean) / np.sqrt(variance + op.epsilon) * weight + bias
    if skip is not None:
        result += skip
    if op.activation is not None:
        (result,) = evaluate([op.activation], [result])
    return [result, np.packbits(_rows(result) > 0, axis=1, bitorder="little")]


@kernel(NormalizeSums)
def _normalize_sums(
    op: NormalizeSums,
    node: Node,
    gradient: Array,
    more: Array | None,
    mask: Array | None,
    source: Array,
    mean: Array,
    variance: Array,
    weight: Array,
    bias: Array,
) -> list[Array]:
    standard = (source - mean) / np.sqrt(variance + op.epsilon)
    passed = _masked(gradient + (0 if more is None else more), mask)
    if op.activation is not None:
        passed = passed * evaluate([derivative(op.activation, operand(0))], [standard * weight + bias])[0]
    return [passed, *(_rows(terms).sum(axis=0, dtype=np.float64) for terms in (passed, passed * standard))]


@kernel(NormalizeGradient)
def _normalize_gradient(
    op: NormalizeGradient,
    node: Node,
    gradient: Array,
    mask: Array | None,
    source: Array,
    mean: Array,
    variance: Array,
    weight: Array,
    total: Array,
    weighted_total: Array,
) -> list[Array]:
    scale = 1 / np.sqrt(variance + op.epsilon)
    through_moments = (total + (source - mean) * scale * weighted_total) / op.count
    return [weight * scale * (_masked(gradient, mask) - through_moments)]


def _grouped(array: Array, groups: int) -> Array:
    """As (N, pixels, groups, C / groups)."""
    return array.reshape(len(array), -1, groups, array.shape[-1] // groups)


def _group_mean(grouped: Array) -> Array:
    mean: Array = grouped.mean(axis=(1, 3), keepdims=True, dtype=np.float64)
    return mean


@kernel(Standardize)
def _standardize(op: Standardize, node: Node, source: Array) -> list[Array]:
    grouped = _grouped(source, op.groups)
    centred = grouped - _group_mean(grouped)
    scales = 1 / np.sqrt(_group_mean(centred * centred) + op.epsilon)
    return [centred * scales, scales]


@kernel(StandardizeGradient)
def _standardize_gradient(
    op: StandardizeGradient, node: Node, gradient: Array, result: Array, scales: Array
) -> list[Array]:
    gradient, result = _grouped(gradient, op.groups), _grouped(result, op.groups)
    centred = gradient - _group_mean(gradient) - result * _group_mean(gradient * result)
    return [scales[:, None, :, None] * centred]


@kernel(ChannelWindowSum)
def _channel_window_sum(op: ChannelWindowSum, node: Node, source: Array) -> list[Array]:
    padded = np.pad(_rows(source), [(0, 0), (op.before, op.after)])
    return [np.lib.stride_tricks.sliding_window_view(padded, op.before + op.after + 1, axis=1).sum(axis=-1)]


@kernel(LogSoftmax)
def _log_softmax(op: LogSoftmax, node: Node, source: Array) -> list[Array]:
    shifted = source - source.max(axis=-1, keepdims=True)
    return [shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))]


@kernel(LogSoftmaxGradient)
def _log_softmax_gradient(op: LogSoftmaxGradient, node: Node, gradient: Array, result: Array) -> list[Array]:
    return [gradient - np.exp(result) * gradient.sum(axis=-1, keepdims=True)]

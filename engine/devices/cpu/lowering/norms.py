"""Batch norm, alone or joined to max pooling, and the normalisations of single samples."""

from singa.engine.devices.cpu.calls import Call, Field
from singa.engine.devices.cpu.formulas import compile_activation
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.devices.cpu.lowering.windows import max_pool_fields
from singa.engine.devices.cpu.passes import NORM_ACTIVATIONS
from singa.engine.graph.core import Node, Op, Value
from singa.engine.graph.expression import RELU, derivative, operand
from singa.engine.graph.ops.batch_norm import Moments, Normalize, NormalizeGradient, NormalizeSums
from singa.engine.graph.ops.sample_norm import (
    ChannelWindowSum,
    LogSoftmax,
    LogSoftmaxGradient,
    Standardize,
    StandardizeGradient,
)
from singa.engine.graph.pooled_norm import PooledMoments, PooledNormalizeGradient


@lowers(Moments)
def _moments(op: Moments, node: Node, target: Target) -> list[Call]:
    source = node.input(0)
    return [Call("moments", [source, *node.outputs, source.rows, source.channels])]


def _norm(epsilon: float, source: Value, *vectors: Value | None) -> list[Field]:
    return [source.rows, source.channels, source, *vectors, float(epsilon)]


@lowers(Normalize)
def _normalize(op: Normalize, node: Node, target: Target) -> list[Call]:
    formula = None if op.activation is None or op.activation in NORM_ACTIVATIONS else compile_activation(op.activation)
    norm = _norm(op.epsilon, node.input(0), *node.inputs[1:5])
    return [Call("normalize", [*norm, node.inputs[5], *node.outputs, NORM_ACTIVATIONS.get(op.activation, 0), formula])]


@lowers(NormalizeSums)
def _normalize_sums(op: NormalizeSums, node: Node, target: Target) -> list[Call]:
    built_in = 0 if op.activation == RELU else NORM_ACTIVATIONS.get(op.activation, 0)
    slope = None if op.activation is None or built_in else compile_activation(derivative(op.activation, operand(0)))
    norm = _norm(op.epsilon, node.input(3), *node.inputs[4:])
    return [Call("normalize_sums", [*norm, *node.inputs[:3], *node.outputs, built_in, slope])]


def _norm_gradient_fields(op: NormalizeGradient, node: Node) -> list[Field]:
    norm = _norm(op.epsilon, node.input(2), *node.inputs[3:6], None)
    return [*norm, *node.inputs[:2], *node.inputs[6:8], node.output(), op.count]


@lowers(NormalizeGradient)
def _normalize_gradient(op: NormalizeGradient, node: Node, target: Target) -> list[Call]:
    return [Call("normalize_gradient", _norm_gradient_fields(op, node))]


@lowers(PooledMoments)
def _pooled_moments(op: PooledMoments, node: Node, target: Target) -> list[Call]:
    pooled = node.output()
    pool = max_pool_fields(op.window, node.input(0), pooled, node.outputs[1], forward=True)
    return [Call("pooled_moments", [*pool, pooled, *node.outputs[2:], pooled.rows, pooled.channels])]


@lowers(PooledNormalizeGradient)
def _pooled_normalize_gradient(op: PooledNormalizeGradient, node: Node, target: Target) -> list[Call]:
    """The kernel keeps the gradient between the two in its workspace, and never reads the fields that name it."""
    unpool = max_pool_fields(op.window, node.input(0), node.output(), node.input(8), forward=False)
    return [Call("pooled_normalize_gradient", [*unpool, *_norm_gradient_fields(op.norm, node)])]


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

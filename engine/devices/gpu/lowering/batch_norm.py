"""Batch norm. Kernels that read several tensors need fewer rows in flight, and have fewer registers for them."""

from singa.engine.devices.gpu.formulas import in_place
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.lowering.sums import Walk, sum_rows
from singa.engine.devices.gpu.ops import NormalizeBoth, NormalizeGradientThrough
from singa.engine.devices.gpu.recipe import Argument, Recipe, named
from singa.engine.graph.core import Node, Value
from singa.engine.graph.expression import RELU, derivative, operand
from singa.engine.graph.ops.batch_norm import Moments, Normalize, NormalizeGradient, NormalizeSums
from singa.engine.graph.ops.window import Window
from singa.engine.graph.pooled_norm import PooledMoments, PooledNormalizeGradient


@lowers(Moments)
def _moments(op: Moments, node: Node, recipe: Recipe) -> None:
    source, centres = node.input(0), recipe.reserve(node.output().like())
    sum_rows(recipe, "moment_sums", source, node.outputs, {"x": source}, {"DEPTH": recipe.hardware.depth(4)}, centres)


@lowers(Normalize)
@lowers(NormalizeBoth)
def _normalize(op: Normalize | NormalizeBoth, node: Node, recipe: Recipe) -> None:
    of_skip = node.inputs[6:] or [None] * 4
    arguments = named("x mean variance weight bias skip y mask epsilon", [*node.inputs[:6], *node.outputs, op.epsilon])
    arguments |= named("skip_mean skip_variance skip_weight skip_bias", of_skip)
    macros = {
        "DEPTH": recipe.hardware.depth(2 if arguments["skip"] else 4),
        "ACTIVATE": in_place(op.activation),
        "KEEPS_ZERO": int(op.activation in (None, RELU)),
    }
    Walk.over(node.input(0), recipe.hardware).call(recipe, "normalize_rows", arguments, macros)


@lowers(NormalizeSums)
def _normalize_sums(op: NormalizeSums, node: Node, recipe: Recipe) -> None:
    passed, *totals = node.outputs
    arguments = named("dy more_dy mask x mean variance weight bias passed epsilon", [*node.inputs, passed, op.epsilon])
    macros: dict[str, object] = {"DEPTH": recipe.hardware.depth(2)}
    if op.activation is not None:
        macros["SLOPE"] = in_place(derivative(op.activation, operand(0)))
    sum_rows(recipe, "normalize_sums", node.input(0), totals, arguments, macros)


@lowers(NormalizeGradient)
@lowers(NormalizeGradientThrough)
def _normalize_gradient(op: NormalizeGradient | NormalizeGradientThrough, node: Node, recipe: Recipe) -> None:
    norm, bias = (op, None) if isinstance(op, NormalizeGradient) else (op.norm, node.input(8))
    arguments = named(
        "dy mask x mean variance weight total weighted_total bias dx epsilon share",
        [*node.inputs[:8], bias, node.output(), norm.epsilon, 1 / norm.count],
    )
    walk = Walk.over(node.input(0), recipe.hardware)
    walk.call(recipe, "normalize_gradient", arguments, {"DEPTH": recipe.hardware.depth(2)})


def _tiling(window: Window, source: Value, pooled: Value) -> dict[str, Argument]:
    sizes = source.nhwc[1:3] + pooled.nhwc[1:3] + window.kernel
    return named("in_height in_width out_height out_width kernel_y kernel_x", sizes)


# A window already keeps several loads in flight, so these two take one row at a time.
@lowers(PooledMoments)
def _pooled_moments(op: PooledMoments, node: Node, recipe: Recipe) -> None:
    source, pooled, centres = node.input(0), node.output(), recipe.reserve(node.output(2).like())
    arguments = named("x y winners", [source, *node.outputs[:2]]) | _tiling(op.window, source, pooled)
    sum_rows(recipe, "pooled_moment_sums", pooled, node.outputs[2:], arguments, {"DEPTH": 1}, centres)


@lowers(PooledNormalizeGradient)
def _pooled_normalize_gradient(op: PooledNormalizeGradient, node: Node, recipe: Recipe) -> None:
    arguments = named(
        "dy mask x mean variance weight total weighted_total winners dx epsilon share",
        [*node.inputs, node.output(), op.norm.epsilon, 1 / op.norm.count],
    )
    arguments |= _tiling(op.window, node.output(), node.input(0))
    Walk.over(node.input(0), recipe.hardware).call(recipe, "pooled_normalize_gradient", arguments, {"DEPTH": 1})

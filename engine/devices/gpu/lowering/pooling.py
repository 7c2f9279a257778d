"""Max and average pooling."""

from dataclasses import replace

from singa.engine.devices.gpu.formulas import in_place, render
from singa.engine.devices.gpu.layout import columns, vectors
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.ops import MaxPoolGradientOf, MaxPoolThen
from singa.engine.devices.gpu.recipe import Argument, Recipe, groups_for, named
from singa.engine.graph.core import Node, Value
from singa.engine.graph.expression import operand
from singa.engine.graph.ops.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient
from singa.engine.graph.ops.window import Window


def _geometry(window: Window, source: Value, pooled: Value, written: Value) -> dict[str, Argument]:
    return (
        named("vectors columns channels", [vectors(written), columns(written), written.channels])
        | named("height width out_height out_width", source.nhwc[1:3] + pooled.nhwc[1:3])
        | named("kernel_y kernel_x stride_y stride_x before_y before_x", window.kernel + window.stride + window.before)
    )


def _counted(op: AveragePool | AveragePoolGradient, source: Value) -> dict[str, Argument]:
    """The coordinates that count in an average."""
    (top, left), (bottom, right) = (op.window.before, op.window.after) if op.count_padding else ((0, 0), (0, 0))
    return named("low_y low_x high_y high_x", [-top, -left, source.nhwc[1] + bottom, source.nhwc[2] + right])


@lowers(MaxPool)
@lowers(MaxPoolThen)
def _max_pool(op: MaxPool | MaxPoolThen, node: Node, recipe: Recipe) -> None:
    source, result = node.input(0), node.output()
    arguments = named("x y winners", [source, *node.outputs]) | _geometry(op.window, source, result, result)
    finish = in_place(op.formula if isinstance(op, MaxPoolThen) else None)
    recipe.call("pooling.max_pool", groups_for(vectors(result)), arguments, {"FINISH": finish})


@lowers(MaxPoolGradient)
def _max_pool_gradient(op: MaxPoolGradient, node: Node, recipe: Recipe) -> None:
    general = MaxPoolGradientOf(op.window, operand(0))
    _max_pool_gradient_of(general, replace(node, op=general), recipe)


@lowers(MaxPoolGradientOf)
def _max_pool_gradient_of(op: MaxPoolGradientOf, node: Node, recipe: Recipe) -> None:
    *sources, winners = node.reads
    result, operands = node.output(), {f"in{k}": source for k, source in enumerate(sources)}
    arguments = {**operands, "winners": winners, "dx": result, **_geometry(op.window, result, winners, result)}
    macros = {"INCOMING": render([op.formula], ["z"], lambda term: f"LOAD(in{term.index}, o)")}
    signature = ", ".join(f"IN({name})" for name in operands)
    recipe.call("pooling.max_pool_gradient", groups_for(vectors(result)), arguments, macros, signature)


@lowers(AveragePool)
def _average_pool(op: AveragePool, node: Node, recipe: Recipe) -> None:
    source, result = node.values
    arguments = named("x y", node.values) | _geometry(op.window, source, result, result) | _counted(op, source)
    recipe.call("pooling.average_pool", groups_for(vectors(result)), arguments)


@lowers(AveragePoolGradient)
def _average_pool_gradient(op: AveragePoolGradient, node: Node, recipe: Recipe) -> None:
    gradient, result = node.values
    arguments = named("dy dx", node.values) | _geometry(op.window, result, gradient, result) | _counted(op, result)
    recipe.call("pooling.average_pool_gradient", groups_for(vectors(result)), arguments)

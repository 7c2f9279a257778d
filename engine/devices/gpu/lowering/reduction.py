"""Sums and maxima over axes. See kernels/reduce.cl."""

import math

from singa.engine.devices.gpu.layout import columns, divide_up
from singa.engine.devices.gpu.lowering.elementwise import rendered
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.recipe import Recipe, named
from singa.engine.devices.gpu.source import THREADS
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.reduction import Reduce

LARGEST_TEAM = 32
MOST_TERMS_A_THREAD = 64
"""A longer axis is cut into parts, which a further launch combines."""


@lowers(Reduce)
def _reduce(op: Reduce, node: Node, recipe: Recipe) -> None:
    like, across = Value(op.shape), op.stop == len(op.shape)
    in_vectors = (*op.shape[:-1], columns(like))
    outer, reduced, inner = (
        math.prod(in_vectors[slice(*ends)]) for ends in ((0, op.first), (op.first, op.stop), (op.stop, None))
    )
    team = min(LARGEST_TEAM, 1 << (divide_up(reduced, 2) - 1).bit_length())
    span = team * MOST_TERMS_A_THREAD
    parts, result = divide_up(reduced, span), node.output()
    if parts > 1:
        result = recipe.reserve(Value((outer, parts, *(op.shape[op.stop :] or (1,)))))

    statements, numbers = rendered([op.formula], node.reads, op.shape)
    inputs = {f"in{place}": value for place, value in enumerate(node.reads)}
    sizes = [outer * parts * inner, inner, reduced, span, parts, team, columns(like), like.channels]
    recipe.call(
        "reduce.reduce",
        divide_up(sizes[0], THREADS // team),
        named("y results inner reduced span parts team columns channels", [result, *sizes])
        | inputs
        | numbers.arguments,
        {"COMPUTE": statements, "ACROSS": int(across), "IS_MAXIMUM": int(op.kind == "max")},
        numbers.signature(*(f"IN({name})" for name in inputs), "OUT(y)"),
    )
    if parts > 1:
        rest = Reduce(op.kind, result.shape, 1, 2)
        _reduce(rest, Node(rest, (result,), node.outputs), recipe)

"""Formulas, reductions and random numbers."""

import math
from collections.abc import Sequence

from singa.engine.arrays import Shape
from singa.engine.devices.cpu.calls import TYPE_CODES, Call, Field, Inside, walk
from singa.engine.devices.cpu.formulas import compile_formulas
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.graph.core import ITEM_BYTES, Node, Value
from singa.engine.graph.expression import Expression, operands_of
from singa.engine.graph.ops.dropout import Dropout, Random
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.ops.reduction import Reduce, SumOfSquares
from singa.engine.graph.strides import runs_of, strides_of


def _period(source: Value, shape: Shape) -> tuple[int, list[Field]]:
    """After how many elements of `shape` the source starts anew; or 0, and the walk that finds its items."""
    if source.shape == shape or source.size == 1:
        return source.size, walk([], 0)
    runs = runs_of(shape, strides_of(source.shape, rank=len(shape)))
    return (source.size, walk([], 0)) if runs[-1] == (source.size, (1,)) else (0, walk(runs, 0))


def formula_fields(
    formulas: Sequence[Expression], inputs: Sequence[Value], shape: Shape, outputs: Sequence[Value]
) -> list[Field]:
    """The struct of elementwise.h."""
    terms, size = operands_of(formulas), math.prod(shape)
    operands: list[Field] = []
    periods = {}
    for term in terms:
        source = inputs[term.index]
        periods[term], path = _period(source, shape) if term.entry is None else (1, walk([], 0))
        start = Inside(source, (term.entry or 0) * ITEM_BYTES[source.dtype])
        operands += [start, TYPE_CODES[source.dtype], periods[term], *path]
    for result in outputs:
        operands += [result, TYPE_CODES[result.dtype], size, *walk([], 0)]

    def may_share(term: Expression, output: int) -> bool:
        if not outputs or periods[term] <= 1:
            return False
        source, result = inputs[term.index], outputs[output]
        return source is result or not (source.persistent or result.persistent)

    formula = compile_formulas(formulas, terms, [term for term in terms if periods[term] == 1], may_share)
    channels = max((period for period in periods.values() if 0 < period < size), default=1)
    return [*formula, size, channels, len(terms), len(outputs), operands]


@lowers(Elementwise)
def _elementwise(op: Elementwise, node: Node, target: Target) -> list[Call]:
    return [Call("elementwise", formula_fields(op.formulas, node.reads, node.output().shape, node.writes))]


@lowers(Reduce)
def _reduce(op: Reduce, node: Node, target: Target) -> list[Call]:
    terms = formula_fields([op.formula], node.reads, op.shape, [])
    return [Call("reduce", [*terms, op.kind == "max", *op.sizes, node.output()])]


def sum_rows(source: Value, result: Value) -> Call:
    return Call("sum_rows", [source, result, source.size // result.size, result.size])


@lowers(SumOfSquares)
def _sum_of_squares(op: SumOfSquares, node: Node, target: Target) -> list[Call]:
    tensors: list[Field] = []
    for value in node.reads:
        tensors += [value, TYPE_CODES[value.dtype], value.size]
    return [Call("total", [tensors, len(node.reads), node.output()])]


@lowers(Dropout, Random)
def _dropout(op: Dropout | Random, node: Node, target: Target) -> list[Call]:
    result = node.output()
    sizes, key = (result.shape[0], math.prod(result.shape[1:])), (op.key & 0xFFFFFFFF, op.key >> 32)
    if isinstance(op, Random):
        return [Call("dropout", [None, node.input(0), result, *sizes, *key, 0, 1.0])]
    return [Call("dropout", [*node.inputs, result, *sizes, *key, op.threshold, 1 / (1 - op.rate)])]

"""Formulas, sums and dropout."""

import math

from singa.engine.devices.cpu.calls import Call, Field, Inside
from singa.engine.devices.cpu.formulas import compile_formulas
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.graph.core import ITEM_BYTES, Node, Op, Value
from singa.engine.graph.expression import Expression, operands_of
from singa.engine.graph.ops.dropout import Dropout
from singa.engine.graph.ops.elementwise import Elementwise, Sum, SumOfSquares

_TYPE_CODES = {dtype: code for code, dtype in enumerate(ITEM_BYTES)}


@lowers(Elementwise)
def _elementwise(op: Elementwise, node: Node, target: Target) -> list[Call]:
    terms, size = operands_of(op.formulas), node.output().size
    periods = {term: node.input(term.index).size if term.entry is None else 1 for term in terms}

    def may_share(term: Expression, output: int) -> bool:
        source, result = node.input(term.index), node.output(output)
        return periods[term] > 1 and (source is result or not (source.persistent or result.persistent))

    operands: list[Field] = []
    for term in terms:
        source = node.input(term.index)
        start = Inside(source, (term.entry or 0) * ITEM_BYTES[source.dtype])
        operands += [start, _TYPE_CODES[source.dtype], periods[term]]
    for result in node.writes:
        operands += [result, _TYPE_CODES[result.dtype], size]
    formula = compile_formulas(op.formulas, terms, [term for term in terms if periods[term] == 1], may_share)
    channels = max((period for period in periods.values() if period < size), default=1)
    return [Call("elementwise", [*formula, size, channels, len(terms), len(node.outputs), operands])]


def sum_rows(source: Value, result: Value) -> Call:
    return Call("sum_rows", [source, result, source.size // result.size, result.size])


@lowers(Sum, SumOfSquares)
def _sum(op: Op, node: Node, target: Target) -> list[Call]:
    if node.output().size > 1:
        return [sum_rows(node.input(0), node.output())]
    tensors: list[Field] = []
    for value in node.reads:
        tensors += [value, _TYPE_CODES[value.dtype], value.size]
    return [Call("total", [tensors, len(node.reads), isinstance(op, SumOfSquares), node.output()])]


@lowers(Dropout)
def _dropout(op: Dropout, node: Node, target: Target) -> list[Call]:
    result = node.output()
    sizes, key = (result.shape[0], math.prod(result.shape[1:])), (op.key & 0xFFFFFFFF, op.key >> 32)
    return [Call("dropout", [*node.inputs, result, *sizes, *key, op.threshold, 1 / (1 - op.rate)])]

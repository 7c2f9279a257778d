"""Formulas applied to every element, with NumPy's broadcasting."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Shape
from singa.engine.errors import UserError
from singa.engine.graph.core import DataType, Graph, Node, Op, Slots, Value
from singa.engine.graph.expression import (
    ZERO,
    Expression,
    Term,
    as_expression,
    derivative,
    in_order,
    operand,
    operands_of,
    substitute,
)


@dataclass(frozen=True)
class Elementwise(Op):
    """Output i is formula i. All outputs share one shape and layout, but each has its own float type.

    An input broadcasts to that shape, or is read through `entry`. A filter goes only with filters like it, and with
    single numbers. An element's inputs are all read before any of its outputs is written, so a persistent value may
    be both.
    """

    formulas: tuple[Expression, ...]

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return formula_gradients(graph, self.formulas[0], node.reads, node.output(), gradient, wanted, node.output())

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        # Every element reads an entry, perhaps after another has been written over it.
        shared = {node.inputs[term.index] for term in operands_of(self.formulas) if term.entry is not None}
        free = [into for into, value in enumerate(node.inputs) if value not in shared]
        return [(out, into) for out in range(len(node.outputs)) for into in free]

    def flops(self, node: Node) -> int:
        return node.output().size * sum(bool(term.arguments) for term in in_order(self.formulas))


def formula_gradients(
    graph: Graph,
    formula: Expression,
    inputs: Sequence[Value],
    like: Value,
    gradient: Value,
    wanted: Sequence[bool],
    result: Value | None = None,
) -> Slots:
    """Of a formula over the shape of `like`, to which `gradient` broadcasts. `result` is its value, if stored."""
    seed, known_result = operand(len(inputs)), operand(len(inputs) + 1)
    gradients: list[Value | None] = [None] * len(inputs)
    for index, source in enumerate(inputs):
        slope = derivative(formula, operand(index), seed) if wanted[index] else ZERO
        if slope == ZERO:
            continue
        if formula.arguments and result is not None:
            slope = substitute(slope, {formula: known_result})
        is_whole = (source.shape, source.filter_groups) == (like.shape, like.filter_groups)
        if slope == seed and is_whole and (source.shape, source.dtype) == (gradient.shape, gradient.dtype):
            gradients[index] = gradient
            continue
        terms = like.like(source.dtype if is_whole else "float32")
        graph.nodes.append(formula_node([slope], [*inputs, gradient, result or gradient], [terms], graph.label))
        gradients[index] = terms if is_whole else sum_like(graph, terms, source)
    return gradients


def sum_like(graph: Graph, terms: Value, like: Value) -> Value:
    """Undoes the broadcasting of `like`."""
    spare = len(terms.shape) - len(like.shape)
    axes = [axis for axis, size in enumerate((*[1] * spare, *like.shape)) if size == 1]
    return cast(graph, terms.sum(axes, keepdims=True).reshape(*like.shape), like.dtype)


def formula_node(formulas: Sequence[Term], inputs: Sequence[Value], outputs: Sequence[Value], label: str) -> Node:
    """An `Elementwise` node that lists only the inputs that its formulas read, each once, in their order."""
    expressions = [as_expression(formula) for formula in formulas]
    used = sorted(operands_of(expressions), key=lambda term: term.index)
    kept = list(dict.fromkeys(inputs[term.index] for term in used))
    renamed = {term: operand(kept.index(inputs[term.index]), term.entry) for term in used}
    op = Elementwise(tuple(substitute(expression, renamed) for expression in expressions))
    return Node(op, tuple(kept), tuple(outputs), label)


class Formulas:
    """Collects reads and writes of values, and adds them to a graph as one `Elementwise` node."""

    def __init__(self) -> None:
        self._inputs: list[Value] = []
        self._results: dict[Value, Term] = {}

    def read(self, value: Value, entry: int | None = None) -> Expression:
        if value not in self._inputs:
            self._inputs.append(value)
        return operand(self._inputs.index(value), entry)

    def write(self, value: Value, formula: Term) -> Value:
        self._results[value] = formula
        return value

    def add_to(self, graph: Graph) -> None:
        """Adds the writes so far. Formulas that were read stay valid for further writes."""
        formulas, outputs = list(self._results.values()), list(self._results)
        self._results.clear()
        graph.nodes.append(formula_node(formulas, self._inputs, outputs, graph.label))


def assign(graph: Graph, output: Value, function: Callable[..., Term], *inputs: Value) -> Value:
    """Writes `function` of the inputs' elements to `output`."""
    formulas = Formulas()
    formulas.write(output, function(*map(formulas.read, inputs)))
    formulas.add_to(graph)
    return output


def elementwise(graph: Graph, function: Callable[..., Term], *inputs: Value, dtype: DataType | None = None) -> Value:
    """`function` of the inputs' elements. The first input gives the type by default, and whole numbers give float32."""
    shape, dtype = broadcast_shape(*(value.shape for value in inputs)), dtype or inputs[0].dtype
    layouts = {(value.shape, value.filter_groups) for value in inputs if value.size > 1 or value.filter_groups}
    groups = max((groups for own, groups in layouts if len(layouts) == 1 and own == shape), default=0)
    inputs = inputs if groups else tuple(row_major(graph, value) for value in inputs)
    result = Value(shape, dtype if dtype in ("bfloat16", "float16") else "float32", filter_groups=groups)
    return assign(graph, result, function, *inputs)


def broadcast_shape(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise UserError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast together.") from None


def zeros(graph: Graph, value: Value) -> Value:
    return assign(graph, value, lambda: 0)


def cast(graph: Graph, value: Value, dtype: DataType) -> Value:
    return value if value.dtype == dtype else elementwise(graph, lambda x: x, value, dtype=dtype)


@dataclass(frozen=True)
class Repack(Op):
    """(x) -> (y), with the same elements in row-major order. Either may be a filter."""

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [repack(graph, gradient, node.input(0).like())]


def repack(graph: Graph, source: Value, result: Value) -> Value:
    return graph.add(Repack(), [source], [result]).output()


def row_major(graph: Graph, value: Value) -> Value:
    """A filter as an ordinary value, and any other as it is."""
    return repack(graph, value, Value(value.shape, value.dtype)) if value.filter_groups else value

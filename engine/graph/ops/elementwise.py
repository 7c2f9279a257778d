"""Formulas applied to every element, and the sums that undo their broadcasting."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from singa.engine.graph.core import DataType, Graph, Node, Op, Slots, Value
from singa.engine.graph.expression import (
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

    An input has the outputs' shape and layout, or is (C,) and repeats along the rows, or has one element, or is
    read through `entry`. An element's inputs are all read before any of its outputs is written, so a persistent
    value may be both.
    """

    formulas: tuple[Expression, ...]

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        (formula,), result = self.formulas, node.output()
        seed, known_result = operand(len(node.inputs)), operand(len(node.inputs) + 1)
        gradients: list[Value | None] = [None] * len(node.inputs)
        for index, source in enumerate(node.reads):
            if not wanted[index]:
                continue
            slope = derivative(formula, operand(index), seed)
            if formula.arguments:
                slope = substitute(slope, {formula: known_result})
            if slope == seed and (source.shape, source.dtype) == (gradient.shape, gradient.dtype):
                gradients[index] = gradient
                continue
            terms = result.like(source.dtype)
            graph.nodes.append(formula_node([slope], [*node.reads, gradient, result], [terms], graph.label))
            gradients[index] = terms if source.shape == result.shape else sum_to(graph, terms, source)
        return gradients

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        # Every element reads an entry, perhaps after another has been written over it.
        shared = {node.inputs[term.index] for term in operands_of(self.formulas) if term.entry is not None}
        free = [into for into, value in enumerate(node.inputs) if value not in shared]
        return [(out, into) for out in range(len(node.outputs)) for into in free]

    def flops(self, node: Node) -> int:
        return node.output().size * sum(bool(term.arguments) for term in in_order(self.formulas))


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
    """`function` of the inputs' elements. The first input gives the shape, and by default the type."""
    return assign(graph, inputs[0].like(dtype), function, *inputs)


def cast(graph: Graph, value: Value, dtype: DataType) -> Value:
    return value if value.dtype == dtype else elementwise(graph, lambda x: x, value, dtype=dtype)


@dataclass(frozen=True)
class Sum(Op):
    """(x) -> float32 (C,), the sum over rows; or (1,), the sum of everything."""


def sum_to(graph: Graph, terms: Value, like: Value) -> Value:
    return graph.add(Sum(), [terms], [like.like("float32")]).output()


@dataclass(frozen=True)
class SumOfSquares(Op):
    """(any number of values, of any layout) -> float32 (1,), the sum of the squares of all their elements."""

    def flops(self, node: Node) -> int:
        return 2 * sum(value.size for value in node.reads)


def sum_of_squares(graph: Graph, values: Sequence[Value]) -> Value:
    return graph.add(SumOfSquares(), values, [Value((1,))]).output()

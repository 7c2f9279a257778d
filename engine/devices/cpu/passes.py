"""The cpu device's own passes over a graph."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from singa.engine.graph.core import Graph, Node, Op, Value
from singa.engine.graph.expression import (
    HARD_SWISH,
    RELU,
    SILU,
    Expression,
    operand,
    operands_of,
    substitute,
    with_zero,
)
from singa.engine.graph.fusion import ADD, apply_rule, formula_of
from singa.engine.graph.ops.batch_norm import Normalize
from singa.engine.graph.ops.convolution import ConvolutionGradient
from singa.engine.graph.ops.elementwise import Elementwise, formula_node
from singa.engine.graph.ops.lookup import ScatterAdd
from singa.engine.graph.ops.pooling import MaxPoolGradient
from singa.engine.graph.ops.product import MatMul
from singa.engine.graph.ops.row_norm import RowNorm
from singa.engine.graph.ops.shape import Reshape
from singa.engine.graph.ops.token_loss import Accumulate
from singa.engine.graph.ops.window import Window
from singa.engine.graph.schedule import run_early

NORM_ACTIVATIONS: dict[Expression | None, int] = {RELU: 1, SILU: 2, HARD_SWISH: 3}
"""Those that the batch norm kernels have built in, with their codes there."""
_CACHED_FLOATS, _LEAST_PICTURES = 2**16, 8
LEAST_REPEATED = 2**18
"""A smaller result is not worth the time of making it again."""


@dataclass(frozen=True)
class MatMulThen(Op):
    """(a, b, others...) -> (y): a formula of the product, which is operand 0, and of the others."""

    product: MatMul
    formula: Expression

    def only_adds(self, node: Node) -> bool:
        """Then the product is summed onto the other, which needs no formula and no further memory."""
        others = [(value.shape, value.dtype) for value in node.reads[2:]]
        is_sum = self.formula in (ADD, operand(1) + operand(0))
        return is_sum and others == [(node.output().shape, "float32")]

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 2)] if self.only_adds(node) and node.input(2) not in node.inputs[:2] else []

    def flops(self, node: Node) -> int:
        return self.product.flops(node)


def finish_products(graph: Graph) -> Graph:
    """The formula after a product runs on each block of the result while that is in the cache."""

    def join(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
        reader = replace(reader, op=Elementwise((ADD,))) if isinstance(reader.op, Accumulate) else reader
        if not (isinstance(producer.op, MatMul) and isinstance(reader.op, Elementwise)) or len(reader.outputs) > 1:
            return None
        product, result = producer.output(), reader.output()
        if (result.shape, result.dtype) != (product.shape, product.dtype) or result.persistent or result.size == 1:
            return None
        order = [product, *(value for value in reader.reads if value is not product)]
        op = MatMulThen(producer.op, _reading(reader, reader.op, order)[0])
        return [Node(op, (*producer.inputs, *order[1:]), (result,), producer.label)]

    has_products = any(isinstance(node.op, MatMul) for node in graph.nodes)
    return apply_rule(graph, join, ()) if has_products else graph


@dataclass(frozen=True)
class UpdateRows(Op):
    """(rows, indices, others...) -> (tables..., sums): formulas of `ScatterAdd`'s result, which is operand 0, and of
    the others. They run only on the rows that the indices name, and `sums` is their working space."""

    formulas: tuple[Expression, ...]


def update_only_used_rows(graph: Graph) -> Graph:
    """For an embedding whose optimizer leaves a row alone where it has no gradient, as plain SGD and AdaGrad do."""

    def join(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
        if not (isinstance(producer.op, ScatterAdd) and isinstance(reader.op, Elementwise)):
            return None
        sums = producer.output()
        order = [sums, *(value for value in reader.reads if value is not sums)]
        formulas = _reading(reader, reader.op, order)
        for table, formula in zip(reader.writes, formulas, strict=True):
            if (
                table not in order
                or table.shape != sums.shape
                or with_zero(formula, operand(0)) != operand(order.index(table))
            ):
                return None
        return [Node(UpdateRows(formulas), (*producer.inputs, *order[1:]), (*reader.outputs, sums), reader.label)]

    has_lookups = any(isinstance(node.op, ScatterAdd) for node in graph.nodes)
    return apply_rule(graph, join, ()) if has_lookups else graph


def _reading(node: Node, op: Elementwise, order: list[Value]) -> tuple[Expression, ...]:
    """The node's formulas, with its inputs in another order."""
    moved = {one: operand(order.index(node.input(one.index)), one.entry) for one in operands_of(op.formulas)}
    return tuple(substitute(formula, moved) for formula in op.formulas)


def update_filters_early(graph: Graph) -> Graph:
    def updates_filter(node: Node) -> bool:
        return isinstance(node.op, Elementwise) and all(out.persistent and out.filter_groups for out in node.writes)

    return run_early(graph, updates_filter)


def compute_again(graph: Graph) -> Graph:
    """Makes a norm's or an activation's result again for the next filter's gradient, instead of keeping it until then.

    Its input is kept anyway, for its own gradient, so one cheap pass saves a whole tensor.
    """
    last_read = {value: place for place, node in enumerate(graph.nodes) for value in node.reads}
    readers = graph.readers()
    recipes: dict[Value | None, list[Node]] = {}
    nodes = []
    for place, node in enumerate(graph.nodes):
        recipe = recipes.get(node.inputs[1]) if isinstance(node.op, ConvolutionGradient) else None
        # The two readers are the convolution and its gradient.
        if recipe and last_read[recipe[0].input(0)] > place and len(readers[node.input(1)]) == 2:
            again = recipe[0].input(0)
            for step in recipe:
                source, again = again, step.output().like()
                outputs = (again, *[None] * len(step.outputs[1:]))
                nodes.append(replace(step, inputs=(source, *step.inputs[1:]), outputs=outputs))
            node = replace(node, inputs=(node.inputs[0], again, node.inputs[2]))
        nodes.append(node)
        if any(value.persistent for value in node.writes):
            recipes = {result: kept for result, kept in recipes.items() if set(kept[0].reads).isdisjoint(node.writes)}
        elif _is_cheap(node):
            recipes[node.output()] = [node]
        elif isinstance(node.op, Reshape) and node.input(0) in recipes and readers[node.input(0)] == [node]:
            recipes[node.output()] = [*recipes[node.input(0)], node]
    return graph.with_nodes(nodes)


def _is_cheap(node: Node) -> bool:
    if isinstance(node.op, Normalize):
        return node.op.activation in (None, *NORM_ACTIVATIONS) and node.inputs[5] is None
    is_simple = isinstance(node.op, RowNorm) or (formula_of(node) is not None and len(node.inputs) == 1)
    return is_simple and node.output().size >= LEAST_REPEATED


@dataclass(frozen=True)
class PooledConvolutionGradient(Op):
    """(dy, x?, filter, winners) -> (dx?, dfilter?, dbias?): `ConvolutionGradient` of `MaxPoolGradient`'s result."""

    window: Window
    pooling: Window
    between: Value
    """The convolution's result, for its shape."""
    optional_outputs = (0, 1, 2)

    def flops(self, node: Node) -> int:
        return 2 * sum(output is not None for output in node.outputs[:2]) * self.between.rows * node.input(2).size


def skip_pooling_losers(graph: Graph) -> Graph:
    """Where filter and picture fit in the cache, and Winograd would not save as much."""

    def join(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
        if not (isinstance(producer.op, MaxPoolGradient) and isinstance(reader.op, ConvolutionGradient)):
            return None
        pooling, window, between, filters = producer.op.window, reader.op.window, producer.output(), reader.input(2)
        (batch, *sides, _), pooled = between.nhwc, producer.input(0).nhwc[1:3]
        ends = [(pooled[at] - 1) * pooling.stride[at] + pooling.kernel[at] for at in (0, 1)]
        is_plain = filters.filter_groups == 1 and window.dilation == (1, 1) and pooling.before == (0, 0)
        is_sparse = 4 * math.prod(pooled) <= math.prod(sides) and all(map(operator.le, ends, sides))
        picture = filters.channels * math.prod(
            sides[at] * window.stride[at] + window.kernel[at] + window.after[at] for at in (0, 1)
        )
        is_small = max(picture, filters.size) <= _CACHED_FLOATS and batch >= _LEAST_PICTURES
        pays = min(window.kernel) >= 4 or (filters.channels == 1 and reader.outputs[0] is None)
        if not (is_plain and is_sparse and is_small and pays and reader.input(0) is between):
            return None
        inputs = (producer.input(0), *reader.inputs[1:], producer.input(1))
        return [replace(reader, op=PooledConvolutionGradient(window, pooling, between), inputs=inputs)]

    has_pooling = any(isinstance(node.op, MaxPoolGradient) for node in graph.nodes)
    return apply_rule(graph, join, ()) if has_pooling else graph


def widen_around(graph: Graph, takes_halves: Callable[[Op], bool]) -> Graph:
    """A kernel that knows only float32 gets copies in that type, which last no longer than it runs."""
    nodes: list[Node] = []
    for node in graph.nodes:
        halves = [] if takes_halves(node.op) else [one for one in node.values if one.dtype in ("bfloat16", "float16")]
        wide: dict[Value | None, Value] = {one: one.like("float32") for one in halves}
        needed = [one for one in dict.fromkeys(halves) if one in node.reads or one.persistent]
        nodes += (formula_node([operand(0)], [one], [wide[one]], node.label) for one in needed)
        inputs, outputs = (tuple(wide.get(one, one) for one in side) for side in (node.inputs, node.outputs))
        nodes.append(replace(node, inputs=inputs, outputs=outputs) if wide else node)
        nodes += (formula_node([operand(0)], [wide[one]], [one], node.label) for one in node.writes if one in wide)
    return graph.with_nodes(nodes)

"""The cpu device's own passes over a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from singa.engine.graph.core import Graph, Node, Op, Value
from singa.engine.graph.expression import RELU, Expression, operand, operands_of, substitute
from singa.engine.graph.fusion import apply_rule
from singa.engine.graph.ops.batch_norm import Normalize
from singa.engine.graph.ops.convolution import ConvolutionGradient
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.ops.product import MatMul
from singa.engine.graph.schedule import run_early


@dataclass(frozen=True)
class MatMulThen(Op):
    """(a, b, others...) -> (y): a formula of the product, which is operand 0, and of the others."""

    product: MatMul
    formula: Expression

    def flops(self, node: Node) -> int:
        return self.product.flops(node)


def finish_products(graph: Graph) -> Graph:
    """The formula after a product runs on each block of the result while that is in the cache."""

    def join(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
        if not (isinstance(producer.op, MatMul) and isinstance(reader.op, Elementwise)) or len(reader.outputs) > 1:
            return None
        product, result = producer.output(), reader.output()
        if (result.shape, result.dtype) != (product.shape, product.dtype) or result.persistent or result.size == 1:
            return None
        order = [product, *(value for value in reader.reads if value is not product)]
        moved = {
            one: operand(order.index(reader.input(one.index)), one.entry) for one in operands_of(reader.op.formulas)
        }
        op = MatMulThen(producer.op, substitute(reader.op.formulas[0], moved))
        return [Node(op, (*producer.inputs, *order[1:]), (result,), producer.label)]

    has_products = any(isinstance(node.op, MatMul) for node in graph.nodes)
    return apply_rule(graph, join, ()) if has_products else graph


def update_filters_early(graph: Graph) -> Graph:
    def updates_filter(node: Node) -> bool:
        return isinstance(node.op, Elementwise) and all(out.persistent and out.filter_groups for out in node.writes)

    return run_early(graph, updates_filter)


def normalize_again(graph: Graph) -> Graph:
    """Makes a batch norm's result again for the next filter's gradient, instead of keeping it until then.

    Its input is kept anyway, for its own gradient, so one cheap pass saves a whole tensor.
    """
    last_read = {value: place for place, node in enumerate(graph.nodes) for value in node.reads}
    readers = graph.readers()
    norms: dict[Value | None, Node] = {}
    nodes = []
    for place, node in enumerate(graph.nodes):
        norm = norms.get(node.inputs[1]) if isinstance(node.op, ConvolutionGradient) else None
        if norm is not None and last_read[norm.input(0)] > place:
            again = norm.output().like()
            nodes.append(replace(norm, outputs=(again, None)))
            node = replace(node, inputs=(node.inputs[0], again, node.inputs[2]))
        nodes.append(node)
        if any(value.persistent for value in node.writes):
            norms = {result: kept for result, kept in norms.items() if set(kept.reads).isdisjoint(node.writes)}
        is_cheap = isinstance(node.op, Normalize) and node.op.activation in (None, RELU) and node.inputs[5] is None
        # The two readers are the convolution and its gradient.
        if is_cheap and not node.output().persistent and len(readers[node.output()]) == 2:
            norms[node.output()] = node
    return graph.with_nodes(nodes)

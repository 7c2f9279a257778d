"""Passes that join neighbouring nodes, so that data crosses memory fewer times.

Each rule looks at a node and the sole reader of its result. The joined nodes take the reader's place.
"""

from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import replace
from itertools import pairwise

from singa.engine.arrays import Array, Weights
from singa.engine.graph.composite import decompose
from singa.engine.graph.core import Graph, Node, Op, Value
from singa.engine.graph.expression import RELU, Expression, operand, operands_of, substitute
from singa.engine.graph.ops.batch_norm import Normalize, NormalizeGradient, NormalizeSums, relu_mask
from singa.engine.graph.ops.convolution import Convolution
from singa.engine.graph.ops.elementwise import Elementwise, formula_node
from singa.engine.graph.ops.pooling import MaxPool
from singa.engine.graph.ops.product import MatMul
from singa.engine.graph.ops.reduction import Reduce
from singa.engine.graph.ops.row_norm import RowNormGradient
from singa.engine.graph.ops.shape import Permute, Reshape
from singa.engine.graph.schedule import prune

Rule = Callable[[Graph, Node, Node], Sequence[Node] | None]

ADD = operand(0) + operand(1)
SCALE_AND_SHIFT = operand(0) * operand(1) + operand(2)
# Bounds on one formula, so that a long chain of activations cannot outgrow a kernel's registers.
MOST_FUSED_INPUTS = 8
MOST_FUSED_TERMS = 100


def fuse_forward(graph: Graph, keep: Collection[Value]) -> Graph:
    """Runs before differentiation, so that fused ops bring their own fused gradients. `keep` stays computed."""
    for rule in (_fold_scale_into_filter, _norm_epilogue, _pool_before_relu, _convolution_relu):
        graph = apply_rule(graph, rule, keep)
    return _to_the_end(graph, _before_gradients, keep)


def fuse_backward(graph: Graph) -> Graph:
    """Runs on a whole step, or on inference."""
    return _to_the_end(_fold_skips_into_row_norms(_fold_sums_into_norms(graph)), _join_primitives, ())


def for_kernels(graph: Graph, kernels: Container[type[Op]]) -> Graph:
    """With the composites that a device has no kernel for decomposed, and fused in their turn."""
    decomposed = decompose(graph, lambda op: type(op) in kernels)
    return graph if decomposed is graph else _to_the_end(prune(decomposed), _join_primitives, ())


def _to_the_end(graph: Graph, rule: Rule, keep: Collection[Value]) -> Graph:
    """A join can leave a value with one reader where it had two."""
    while len((fused := apply_rule(graph, rule, keep)).nodes) < len(graph.nodes):
        graph = fused
    return fused


def _join_primitives(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    return _chain(producer, reader) or _join_moves(producer, reader)


def _before_gradients(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    """A maximum's gradient looks for it among the very numbers that it was taken of, so those are stored."""
    is_maximum = isinstance(reader.op, Reduce) and reader.op.kind == "max"
    return None if is_maximum else _join_primitives(graph, producer, reader)


def apply_rule(graph: Graph, rule: Rule, keep: Collection[Value]) -> Graph:
    """Offers `rule` each pair of a node and the only reader of its first output."""
    graph = graph.with_nodes(graph.nodes)
    readers = graph.readers()
    places: list[list[Node]] = []
    made_by: dict[Value, tuple[int, Node]] = {}
    written_at: dict[Value, int] = {}
    for place, node in enumerate(graph.nodes):
        places.append([node])
        for value in node.reads:
            if value not in made_by or value in keep or len(readers[value]) != 1:
                continue
            origin, producer = made_by[value]
            # The producer will run later than it did, so what it reads must not change in between.
            if any(written_at.get(source, -1) >= origin for source in producer.reads if source.persistent):
                continue
            joined = rule(graph, producer, node)
            if joined is not None:
                places[origin].remove(producer)
                places[place] = list(joined)
                break
        last = places[place][-1]
        written_at.update((value, place) for value in last.writes if value.persistent)
        if last.outputs[0] is not None and not last.outputs[0].persistent:
            made_by[last.outputs[0]] = place, last
    return graph.with_nodes(node for nodes in places for node in nodes)


def formula_of(node: Node) -> Expression | None:
    """The formula of an element-wise node with one temporary result of its first input's shape and type."""
    if not isinstance(node.op, Elementwise) or len(node.outputs) != 1 or not node.inputs:
        return None
    source, result = node.input(0), node.output()
    fits = (source.shape, source.dtype) == (result.shape, result.dtype) and not result.persistent
    return node.op.formulas[0] if fits else None


def _is_sum(node: Node) -> bool:
    return formula_of(node) == ADD and len({(value.shape, value.dtype) for value in node.reads}) == 1


def _fold_scale_into_filter(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    """A fixed batch norm after a fixed convolution costs nothing once it is part of the filter."""
    if not isinstance(producer.op, Convolution) or formula_of(reader) != SCALE_AND_SHIFT:
        return None
    if not all(value in graph.sources for value in producer.reads[1:] + reader.reads[1:]):
        return None
    if any(value.shape != (producer.output().channels,) for value in reader.reads[1:]):
        return None
    filters, *bias = (graph.sources[value] for value in producer.reads[1:])
    scale, shift = (graph.sources[value] for value in reader.reads[1:])

    def scaled_filters(weights: Weights) -> Array:
        result: Array = filters(weights) * scale(weights).reshape(-1, 1, 1, 1)
        return result

    def shifted_bias(weights: Weights) -> Array:
        return bias[0](weights) * scale(weights) + shift(weights) if bias else shift(weights)

    inputs = (
        producer.input(0),
        graph.fixed(producer.input(1), scaled_filters),
        graph.fixed(reader.input(2), shifted_bias),
    )
    return [replace(producer, inputs=inputs, outputs=reader.outputs)]


def _norm_epilogue(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    """Norm + add + activation."""
    op, formula = producer.op, formula_of(reader)
    if not isinstance(op, Normalize) or op.activation is not None or formula is None:
        return None
    has_skip, result = producer.inputs[5] is not None, reader.output()
    if _is_sum(reader) and not has_skip:
        (skip,) = (value for value in reader.reads if value is not producer.output())
        return [replace(producer, inputs=(*producer.inputs[:5], skip), outputs=(result, None))]
    if len(reader.inputs) == 1 and (formula == RELU or not has_skip):
        mask = relu_mask(result) if formula == RELU else None
        return [replace(producer, op=replace(op, activation=formula), outputs=(result, mask))]
    return None


def _pool_before_relu(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    """ReLU and max pooling commute. Pooling first leaves less to rectify, and less to keep for the gradient."""
    if formula_of(producer) != RELU or not isinstance(reader.op, MaxPool):
        return None
    pooled = reader.output().like()
    return [
        replace(reader, inputs=producer.inputs, outputs=(pooled, reader.outputs[1])),
        replace(producer, inputs=(pooled,), outputs=(reader.output(),)),
    ]


def _convolution_relu(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    if not isinstance(producer.op, Convolution) or formula_of(reader) != RELU:
        return None
    return [replace(producer, op=replace(producer.op, relu=True), outputs=reader.outputs)]


def _chain(producer: Node, reader: Node) -> Sequence[Node] | None:
    """A formula joins the formula, the sum or the maximum that reads it over the same shape."""
    op = reader.op
    if not (isinstance(producer.op, Elementwise) and isinstance(op, Elementwise | Reduce)):
        return None
    middle, inputs = producer.output(), producer.reads + reader.reads
    shape, outer = (op.shape, [op.formula]) if isinstance(op, Reduce) else (reader.output().shape, op.formulas)
    # What only broadcasts costs nothing to repeat.
    is_cheap = not producer.op.formulas[0].arguments and all(one.dtype == middle.dtype for one in producer.reads)
    if len(producer.outputs) > 1 or not (middle.shape == shape or is_cheap) or len(inputs) > MOST_FUSED_INPUTS:
        return None
    replacements = {}
    for term in operands_of(outer):
        if reader.inputs[term.index] is not middle:
            replacements[term] = operand(len(producer.inputs) + term.index, term.entry)
        elif term.entry is None:
            replacements[term] = producer.op.formulas[0]
        else:
            return None
    formulas = [substitute(formula, replacements) for formula in outer]
    if sum(map(_size_as_tree, formulas)) > MOST_FUSED_TERMS:
        return None
    joined = formula_node(formulas, inputs, reader.writes, reader.label)
    assert isinstance(joined.op, Elementwise)
    return [replace(joined, op=replace(op, formula=joined.op.formulas[0])) if isinstance(op, Reduce) else joined]


def _join_moves(producer: Node, reader: Node) -> Sequence[Node] | None:
    """Permutations join each other or cancel, and become a product's strides."""
    match producer.op, reader.op:
        case Reshape(), Reshape():
            return [replace(reader, inputs=producer.inputs)]
        case Elementwise(), Reshape() if len(producer.outputs) == 1 and _are_numbers(producer, reader.output()):
            return [replace(producer, outputs=reader.outputs)]
        case Permute(first), Permute(second):
            order = tuple(first[axis] for axis in second)
            return [replace(reader, op=Reshape() if _is_identity(order) else Permute(order), inputs=producer.inputs)]
        case Reshape(), MatMul() if producer.input(0).shape == producer.output().shape:
            return [replace(reader, inputs=_with(reader.inputs, producer.output(), producer.input(0)))]
        case Permute(first), MatMul(left, right):
            orders = (
                tuple(first[axis] for axis in order) if value is producer.output() else order
                for value, order in zip(reader.inputs, (left, right), strict=True)
            )
            inputs = _with(reader.inputs, producer.output(), producer.input(0))
            return [replace(reader, op=MatMul(*orders), inputs=inputs)]
        case MatMul(left, right), Permute(order) if _is_identity(_swapped(order)):
            return [replace(reader, op=MatMul(_swapped(right), _swapped(left)), inputs=producer.inputs[::-1])]
    return None


def _are_numbers(node: Node, result: Value) -> bool:
    """Whether the node reads only single numbers, which broadcast to `result` as well as to its own."""
    are_single = all(value.size == 1 and len(value.shape) <= len(result.shape) for value in node.reads)
    return are_single and result.dtype == node.output().dtype


def _is_identity(order: tuple[int, ...]) -> bool:
    return order == tuple(range(len(order)))


def _swapped(order: tuple[int, ...]) -> tuple[int, ...]:
    return (*order[:-2], order[-1], order[-2])


def _with(inputs: Sequence[Value | None], old: Value, new: Value) -> tuple[Value | None, ...]:
    return tuple(new if value is old else value for value in inputs)


def _size_as_tree(formula: Expression) -> int:
    return 1 + sum(map(_size_as_tree, formula.arguments))


def _fold_sums_into_norms(graph: Graph) -> Graph:
    """Where a value had two readers, batch norm's backward pass adds their gradients as it reads them."""
    readers = graph.readers()
    replaced: dict[Node, list[Node]] = {}
    for node in filter(_is_sum, graph.nodes):
        total = node.output()
        if not readers[total]:
            continue
        sums, *others = readers[total]
        if not isinstance(sums.op, NormalizeSums) or sums.inputs[:2] != (total, None):
            continue
        # Without a mask or an activation, the stored gradient is the total itself, whoever else reads it.
        is_plain = sums.inputs[2] is None and sums.op.activation is None
        # Otherwise it is masked already, which suits only a reader that would apply the same mask.
        masks_alike = all(
            isinstance(other.op, NormalizeGradient) and other.inputs[1] is sums.inputs[2] for other in others
        )
        if not is_plain and not (masks_alike and (sums.outputs[0] is None or not others)):
            continue
        passed = sums.outputs[0] or total
        replaced[node] = []
        replaced[sums] = [replace(sums, inputs=(*node.inputs, *sums.inputs[2:]), outputs=(passed, *sums.outputs[1:]))]
    return graph.with_nodes(new for node in graph.nodes for new in replaced.get(node, [node]))


def _fold_skips_into_row_norms(graph: Graph) -> Graph:
    """A residual's gradient is added as the norm's is written."""
    readers, replaced = graph.readers(), dict[Node, list[Node]]()
    for norm, total in pairwise(graph.nodes):
        if isinstance(norm.op, RowNormGradient) and readers[norm.output()] == [total] and _is_sum(total):
            (skip,) = (value for value in total.reads if value is not norm.output())
            joined = replace(norm, inputs=(*norm.inputs[:3], skip), outputs=(total.output(), *norm.outputs[1:]))
            replaced |= {norm: [joined], total: []}
    return graph.with_nodes(new for node in graph.nodes for new in replaced.get(node, [node]))

"""The GPUs' own passes: what they refuse, and what they join to save a launch or a pass over memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from singa.engine.devices.base import Optimization, SelfLowering
from singa.engine.devices.gpu.layout import MOST_ELEMENTS, has_whole_vectors, stored_size
from singa.engine.devices.gpu.lowering import LOWERINGS
from singa.engine.devices.gpu.merging import merge_formulas
from singa.engine.devices.gpu.ops import MaxPoolGradientOf, MaxPoolThen, NormalizeBoth, NormalizeGradientThrough
from singa.engine.devices.gpu.unfolding import unfold_thin_inputs
from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.expression import RELU, Expression, operand, operands_of
from singa.engine.graph.fusion import apply_rule, for_kernels, formula_of
from singa.engine.graph.ops.batch_norm import Normalize, NormalizeGradient, NormalizeSums
from singa.engine.graph.ops.elementwise import Elementwise, Repack
from singa.engine.graph.ops.feeding import Fetch, Gather, Store
from singa.engine.graph.ops.pooling import MaxPool, MaxPoolGradient
from singa.engine.graph.ops.sample_norm import LogSoftmax, LogSoftmaxGradient
from singa.engine.graph.ops.shape import Reshape
from singa.engine.graph.pooled_norm import fuse_pooled_norms
from singa.engine.graph.schedule import prune

FUSIONS: tuple[Optimization, ...] = (
    "merged_formulas", "shortcut_norm", "pooling_formulas", "pooled_norm", "softmax_casts", "maskless_relu",
)  # fmt: skip


def optimize(graph: Graph, device: str, uses: Callable[[Optimization], bool]) -> Graph:
    graph = for_kernels(graph, LOWERINGS)
    graph = graph.with_nodes(new for node in graph.nodes for new in _with_whole_vectors(node))
    for node in graph.nodes:
        _check(node, device)
    passes: dict[Optimization, Callable[[Graph], Graph]] = {
        "softmax_casts": lambda graph: apply_rule(_softmax_before_casts(graph), _cast_in_softmax_gradient, ()),
        "pooled_norm": fuse_pooled_norms,
        "shortcut_norm": lambda graph: apply_rule(graph, _normalize_skip, ()),
        "pooling_formulas": lambda graph: apply_rule(graph, _fold_into_pooling, ()),
        "maskless_relu": _without_masks,
        "unfolding": unfold_thin_inputs,
        "merged_formulas": merge_formulas,
    }
    for name, apply in passes.items():
        graph = apply(graph) if uses(name) else graph
    return graph


def _stores_and_tables(node: Node) -> Sequence[Value]:
    """The values that kernels reach by 64-bit offsets."""
    if isinstance(node.op, Gather):
        return node.reads[:1]
    return node.reads if isinstance(node.op, Fetch) else node.writes if isinstance(node.op, Store) else ()


def _check(node: Node, device: str) -> None:
    if type(node.op) not in LOWERINGS and not isinstance(node.op, SelfLowering):
        raise UserError(f"{node.label}: {device} has no {type(node.op).__name__}.")
    for value in node.values:
        count = value.shape[0] if value in _stores_and_tables(node) else stored_size(value)
        if count > MOST_ELEMENTS:
            cure = "Use a smaller layer." if value.filter_groups else "Use a smaller batch or smaller pictures."
            raise UserError(
                f"{node.label}: a tensor of shape {value.shape} takes {count:,} elements on {device}, "
                f"and the limit is {MOST_ELEMENTS:,}. {cure}",
                () if value.filter_groups else ("data", "batch_size"),
            )


def _with_whole_vectors(node: Node) -> list[Node]:
    """Gives a node padded copies of the dense values that its kernel would read or write as vectors."""
    if isinstance(node.op, Repack | Reshape | Fetch | Store):
        return [node]
    exempt = node.reads[:2] if isinstance(node.op, Gather) else ()
    copies = {
        value: value.like()
        for value in node.values
        if value.persistent and not has_whole_vectors(value) and value not in exempt
    }
    if not copies:
        return [node]
    results = {value: value.like() for value in node.writes if value in copies}
    inputs = tuple(value and copies.get(value, value) for value in node.inputs)
    outputs = tuple(value and results.get(value, value) for value in node.outputs)
    return [
        *(Node(Repack(), (value,), (copy,), node.label) for value, copy in copies.items() if value in node.reads),
        replace(node, inputs=inputs, outputs=outputs),
        *(Node(Repack(), (copy,), (value,), node.label) for value, copy in results.items()),
    ]


def _is_cast(node: Node) -> bool:
    return node.op == Elementwise((operand(0),)) and node.input(0).shape == node.output().shape


def _softmax_before_casts(graph: Graph) -> Graph:
    """The kernel reads any float type. Where others need the cast, it can then join the formulas that follow."""
    nodes = list(graph.nodes)
    for place, (cast, reader) in enumerate(pairwise(graph.nodes)):
        if isinstance(reader.op, LogSoftmax) and _is_cast(cast) and reader.inputs == cast.outputs:
            nodes[place : place + 2] = replace(reader, inputs=cast.inputs), cast
    return prune(graph.with_nodes(nodes))


def _cast_in_softmax_gradient(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    if isinstance(producer.op, LogSoftmaxGradient) and _is_cast(reader):
        return [replace(producer, outputs=reader.outputs)]
    return None


def _normalize_skip(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    """A projected shortcut is normalised as it is added, and never stored."""
    first, second = producer.op, reader.op
    if not (isinstance(first, Normalize) and isinstance(second, Normalize)) or first.epsilon != second.epsilon:
        return None
    if first.activation is not None or producer.inputs[5] is not None or reader.inputs[5] is not producer.output():
        return None
    inputs = reader.inputs[:5] + producer.inputs[:5]
    return [replace(reader, op=NormalizeBoth(second.epsilon, second.activation), inputs=inputs)]


def _plain_formula(node: Node) -> Expression | None:
    """A formula whose operands all have the result's shape."""
    formula = formula_of(node)
    if formula is None or any(term.entry is not None for term in operands_of([formula])):
        return None
    return formula if all(value.shape == node.output().shape for value in node.reads) else None


def _fold_into_pooling(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    """An activation after max pooling, and the slope or the sum of gradients before its backward pass."""
    if isinstance(producer.op, MaxPool) and len(reader.inputs) == 1 and (formula := _plain_formula(reader)) is not None:
        winners = producer.outputs[1]
        # The pooling moves to the formula's place, which must not be past a reader of its winners.
        if not any(winners in node.reads for node in graph.nodes[: graph.nodes.index(reader)]):
            return [replace(producer, op=MaxPoolThen(producer.op.window, formula), outputs=(reader.output(), winners))]
    if isinstance(reader.op, MaxPoolGradient) and (formula := _plain_formula(producer)) is not None:
        inputs = (*producer.inputs, reader.input(1))
        return [replace(reader, op=MaxPoolGradientOf(reader.op.window, formula), inputs=inputs)]
    return None


def _without_masks(graph: Graph) -> Graph:
    """Both backward passes of a batch norm read its input. Without a skip, that tells them what its ReLU did."""
    readers = graph.readers()
    replaced: dict[Node, Node] = {}
    for node in graph.nodes:
        if not isinstance(node.op, Normalize) or node.inputs[5] is not None or node.outputs[1] is None:
            continue
        match readers[node.output(1)]:
            case [Node(op=NormalizeSums() as summing) as sums, Node(op=NormalizeGradient() as norm) as gradient]:
                replaced[node] = replace(node, outputs=(node.output(), None))
                inputs = (*sums.inputs[:2], None, *sums.inputs[3:])
                replaced[sums] = replace(sums, op=replace(summing, activation=RELU), inputs=inputs)
                inputs = (gradient.input(0), None, *gradient.inputs[2:], node.input(4))
                replaced[gradient] = replace(gradient, op=NormalizeGradientThrough(norm), inputs=inputs)
    return graph.with_nodes(replaced.get(node, node) for node in graph.nodes)

"""The GPUs' own passes. A launch costs microseconds however little it does, so most of them save launches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from singa.engine.devices.gpu.layout import has_whole_vectors, stored_size
from singa.engine.devices.gpu.lowering import LOWERINGS
from singa.engine.devices.gpu.lowering.elementwise import Form
from singa.engine.devices.gpu.ops import ElementwiseMany, MaxPoolGradientOf, MaxPoolThen
from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.expression import Expression, operand, operands_of
from singa.engine.graph.fusion import apply_rule, formula_of
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.ops.feeding import Fetch, Gather, Record
from singa.engine.graph.ops.pooling import MaxPool, MaxPoolGradient
from singa.engine.graph.ops.sample_norm import LogSoftmax, LogSoftmaxGradient
from singa.engine.graph.ops.shape import Repack

MOST_ELEMENTS = 2**31 - 2**16
"""Kernels count in int32, and the last group's threads count a little past the end."""


def optimize(graph: Graph, device: str) -> Graph:
    graph = graph.with_nodes(new for node in graph.nodes for new in _with_whole_vectors(node))
    for node in graph.nodes:
        _check(node, device)
    for rule in (_fold_casts, _fold_into_pooling):
        graph = apply_rule(graph, rule, ())
    runs = groupby(graph.nodes, lambda node: isinstance(node.op, Elementwise))
    return graph.with_nodes(node for is_formula, run in runs for node in (_merged(list(run)) if is_formula else run))


def _stores_and_tables(node: Node) -> Sequence[Value]:
    """The values that kernels reach by 64-bit offsets."""
    if isinstance(node.op, Gather):
        return node.reads[:1]
    return node.reads if isinstance(node.op, Fetch) else node.writes if isinstance(node.op, Record) else ()


def _check(node: Node, device: str) -> None:
    if type(node.op) not in LOWERINGS:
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
    if isinstance(node.op, Repack | Fetch | Record):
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


def _fold_casts(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    """The softmax kernels read and write any float type."""
    if isinstance(reader.op, LogSoftmax) and _is_cast(producer):
        return [replace(reader, inputs=producer.inputs)]
    if isinstance(producer.op, LogSoftmaxGradient) and _is_cast(reader):
        return [replace(producer, outputs=reader.outputs)]
    return None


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


def _merged(run: Sequence[Node]) -> Iterator[Node]:
    """Sorts neighbouring formulas into waves of independent ones, and joins those in a wave that share a kernel."""
    if len(run) == 1:
        yield from run
        return
    waves: defaultdict[int, defaultdict[Form, list[Node]]] = defaultdict(lambda: defaultdict(list))
    written_in: dict[Value, int] = {}
    read_in: dict[Value, int] = {}
    for node in run:
        after = [written_in.get(value, 0) for value in node.values] + [read_in.get(value, 0) for value in node.writes]
        wave = 1 + max(after)
        waves[wave][Form.of(node)].append(node)
        written_in.update((value, wave) for value in node.writes)
        read_in.update((value, max(wave, read_in.get(value, 0))) for value in node.reads)
    for wave in sorted(waves):
        for members in waves[wave].values():
            yield members[0] if len(members) == 1 else _as_one(members)


def _as_one(members: Sequence[Node]) -> Node:
    inputs = dict.fromkeys(value for member in members for value in member.reads)
    outputs = tuple(value for member in members for value in member.writes)
    return Node(
        ElementwiseMany(tuple(members)), tuple(inputs), outputs, f"{members[0].label} and {len(members) - 1} more"
    )

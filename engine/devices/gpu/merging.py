"""Independent formulas in one launch. A launch costs microseconds however little it does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from singa.engine.devices.gpu.lowering.elementwise import Form
from singa.engine.devices.gpu.ops import ElementwiseMany
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.expression import operand, operands_of, substitute
from singa.engine.graph.ops.elementwise import Elementwise, formula_node

MOST_TENSORS = 10
"""In one joined formula, whose thread holds a vector of each in registers."""


def merge_formulas(graph: Graph) -> Graph:
    """Only neighbours are reordered, so no other op's values live any longer."""
    nodes: list[Node] = []
    for are_formulas, group in groupby(graph.nodes, lambda node: isinstance(node.op, Elementwise)):
        run = list(group)
        nodes += [node for wave in _waves(run) for node in _merged(wave)] if are_formulas else run
    return graph.with_nodes(nodes)


def _waves(run: Sequence[Node]) -> list[list[Node]]:
    """The nodes of a wave depend only on earlier waves."""
    waves: defaultdict[int, list[Node]] = defaultdict(list)
    written_in: dict[Value, int] = {}
    read_in: dict[Value, int] = {}
    for node in run:
        after = [written_in.get(value, 0) for value in node.values] + [read_in.get(value, 0) for value in node.writes]
        wave = 1 + max(after)
        waves[wave].append(node)
        written_in.update((value, wave) for value in node.writes)
        read_in.update((value, max(wave, read_in.get(value, 0))) for value in node.reads)
    return [waves[wave] for wave in sorted(waves)]


def _merged(wave: Sequence[Node]) -> Iterator[Node]:
    """Nodes with the same formula share a kernel. Of the rest, those with the same shape share their threads."""
    by_form: defaultdict[Form, list[Node]] = defaultdict(list)
    for node in wave:
        by_form[Form.of(node)[0]].append(node)
    by_layout: dict[object, Node] = {}
    for first, *others in by_form.values():
        layout = first.output().shape, first.output().filter_groups
        if others:
            yield _many([first, *others])
        elif layout not in by_layout:
            by_layout[layout] = first
        elif len(by_layout[layout].values) + len(first.values) <= MOST_TENSORS:
            by_layout[layout] = _side_by_side(by_layout[layout], first)
        else:
            yield first
    yield from by_layout.values()


def _many(members: Sequence[Node]) -> Node:
    inputs = dict.fromkeys(value for member in members for value in member.reads)
    outputs = tuple(value for member in members for value in member.writes)
    label = f"{members[0].label} and {len(members) - 1} more"
    return Node(ElementwiseMany(tuple(members)), tuple(inputs), outputs, label)


def _side_by_side(first: Node, second: Node) -> Node:
    assert isinstance(first.op, Elementwise) and isinstance(second.op, Elementwise)
    moved = {term: operand(len(first.inputs) + term.index, term.entry) for term in operands_of(second.op.formulas)}
    formulas = [*first.op.formulas, *(substitute(formula, moved) for formula in second.op.formulas)]
    return formula_node(formulas, first.reads + second.reads, first.writes + second.writes, second.label)

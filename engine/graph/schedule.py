"""Passes that decide which nodes run, and when."""

from collections.abc import Callable
from dataclasses import replace

from singa.engine.graph.core import Graph, Node, Value


def prune(graph: Graph) -> Graph:
    """Drops the nodes, optional outputs and fixed values that nothing persistent depends on."""
    needed: set[Value] = set()
    kept: list[Node] = []
    for node in reversed(graph.nodes):
        used = [value is not None and (value.persistent or value in needed) for value in node.outputs]
        if not any(used):
            continue
        outputs = tuple(
            None if position in node.op.optional_outputs and not used[position] else value
            for position, value in enumerate(node.outputs)
        )
        kept.append(replace(node, outputs=outputs))
        needed.update(node.reads)
    sources = {value: source for value, source in graph.sources.items() if value in needed}
    return Graph(kept[::-1], sources)


def run_early(graph: Graph, chosen: Callable[[Node], bool]) -> Graph:
    """Moves each chosen node to just after the last node that it has to follow.

    An update that follows its gradient finds it in cache, and lets its memory go at once.
    """
    groups: list[list[Node]] = [[]]
    written_in: dict[Value, int] = {}
    read_in: dict[Value, int] = {}
    for node in graph.nodes:
        if chosen(node):
            after = [written_in.get(value, 0) for value in node.values]
            group = max(after + [read_in.get(value, 0) for value in node.writes])
        else:
            group = len(groups)
            groups.append([])
        groups[group].append(node)
        read_in.update((value, max(group, read_in.get(value, 0))) for value in node.reads)
        written_in.update((value, group) for value in node.writes)
    return graph.with_nodes(node for group_nodes in groups for node in group_nodes)

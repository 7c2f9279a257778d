"""The work that the backward pass does not wait for: filter gradients, and the updates that follow them.

It fills the processors that the backward pass leaves idle, if it starts early and no other node wants its memory.
"""

from bisect import bisect_right
from collections.abc import Sequence

from singa.engine.devices.base import SelfLowering
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.ops.convolution import ConvolutionGradient
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.schedule import run_early

LEAST_EARLY_ELEMENTS = 1 << 18
"""Smaller updates are better left to the end, where they share a launch."""
GRACE = 4
"""How many nodes of the backward pass may run before such work has to give up its memory."""


def _has_filter_gradient(node: Node) -> bool:
    return isinstance(node.op, ConvolutionGradient) and node.outputs[1] is not None


def _background(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that lead to no filter gradient, in a graph that has any. Exchanges keep their place."""
    needed: set[Value] = set()
    found = set()
    for node in reversed(nodes):
        if _has_filter_gradient(node) or not needed.isdisjoint(node.writes):
            needed.update(value for value in node.reads if not value.persistent)
        elif not isinstance(node.op, SelfLowering):
            found.add(node)
    return found if needed else set()


def start_updates_early(graph: Graph) -> Graph:
    def is_small_update(node: Node) -> bool:
        is_about_state = node.output().persistent or all(value.persistent for value in node.reads)
        return is_about_state and node.output().size < LEAST_EARLY_ELEMENTS

    def starts_early(node: Node) -> bool:
        return node in background and not (isinstance(node.op, Elementwise) and is_small_update(node))

    background = _background(graph.nodes)
    return run_early(graph, starts_early)


def late_finishes(nodes: Sequence[Node]) -> dict[Node, int]:
    """For each node with such work, the place of the last node that may run beside it."""
    background = _background(nodes)
    places = [place for place, node in enumerate(nodes) if node not in background] + [len(nodes)] * GRACE
    return {
        node: places[bisect_right(places, place) + GRACE - 1]
        for place, node in enumerate(nodes)
        if node in background or _has_filter_gradient(node)
    }

"""Max pooling joined to the batch norm after it, for devices that choose to. With the activation that `Normalize`
already holds, pool + norm + activation then takes two launches each way.

The window tiles its input: no overlap, no padding, and perhaps some rows and columns left over.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from singa.engine.graph.core import Graph, Node, Op, Value
from singa.engine.graph.fusion import apply_rule
from singa.engine.graph.ops.batch_norm import Moments, NormalizeGradient
from singa.engine.graph.ops.pooling import MaxPool, MaxPoolGradient
from singa.engine.graph.ops.window import Window


@dataclass(frozen=True)
class PooledMoments(Op):
    """(x) -> (y, winners?, mean, variance): `MaxPool`, and the `Moments` of its result."""

    window: Window


@dataclass(frozen=True)
class PooledNormalizeGradient(Op):
    """(the inputs of `NormalizeGradient`, winners) -> (dx): `MaxPoolGradient` of its result."""

    window: Window
    norm: NormalizeGradient


def fuse_pooled_norms(graph: Graph) -> Graph:
    joined: dict[Node, list[Node]] = {}
    for pool, moments in pairwise(graph.nodes):
        follows = isinstance(moments.op, Moments) and moments.inputs == pool.outputs[:1]
        if follows and isinstance(pool.op, MaxPool) and _tiles(pool.op.window, pool.input(0), pool.output()):
            joined[pool] = [replace(pool, op=PooledMoments(pool.op.window), outputs=pool.outputs + moments.outputs)]
            joined[moments] = []
    graph = graph.with_nodes(new for node in graph.nodes for new in joined.get(node, [node]))
    return apply_rule(graph, _unpool_in_norm_gradient, ())


def _unpool_in_norm_gradient(graph: Graph, producer: Node, reader: Node) -> Sequence[Node] | None:
    if not (isinstance(producer.op, NormalizeGradient) and isinstance(reader.op, MaxPoolGradient)):
        return None
    if not _tiles(reader.op.window, reader.output(), producer.output()):
        return None
    op = PooledNormalizeGradient(reader.op.window, producer.op)
    return [replace(reader, op=op, inputs=(*producer.inputs, reader.input(1)))]


def _tiles(window: Window, source: Value, pooled: Value) -> bool:
    whole_windows = tuple(size // side for size, side in zip(source.nhwc[1:3], window.kernel, strict=True))
    return window.stride == window.kernel and window.before == (0, 0) and pooled.nhwc[1:3] == whole_windows

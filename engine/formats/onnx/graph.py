"""One of our graphs as ONNX nodes."""

from collections.abc import Callable, Mapping

import numpy as np

from singa.engine.arrays import Weights
from singa.engine.devices.reference.registry import KERNELS
from singa.engine.errors import UserError
from singa.engine.formats.onnx.builder import Builder
from singa.engine.formats.onnx.ops import translate
from singa.engine.graph.core import Graph, Node, Op
from singa.engine.graph.fusion import for_kernels
from singa.engine.graph.ops.lookup import ScatterAdd, Take
from singa.engine.graph.ops.product import MatMul
from singa.engine.graph.ops.reduction import Reduce
from singa.engine.graph.ops.shape import Slice
from singa.engine.graph.schedule import prune

TRACED_BATCHES = (2, 3)

Entry = Callable[[Builder, Node], None]


def translated(graph: Graph, twin: Graph, weights: Weights, entries: Mapping[type[Op], Entry]) -> Builder:
    """The two are traces for `TRACED_BATCHES`. `entries` translate the ops through which data comes in."""
    graph, twin = (prune(for_kernels(one, translate.registry)) for one in (graph, twin))
    if [type(node.op) for node in graph.nodes] != [type(node.op) for node in twin.nodes]:
        raise UserError("The net cannot be exported: what its layers do depends on the size of the batch.")
    pairs = (zip(one.values, other.values, strict=True) for one, other in zip(graph.nodes, twin.nodes, strict=True))
    builder = Builder(dict(pair for values in pairs for pair in values), TRACED_BATCHES[0])
    builder.known = {value: np.reshape(make(weights), value.shape) for value, make in graph.sources.items()}
    for node in graph.nodes:
        builder.label = node.label
        if _mixes_samples(node, builder):
            raise UserError(f"Layer '{node.label}' cannot be exported: a sample's result depends on the other samples.")
        if type(node.op) in entries:
            entries[type(node.op)](builder, node)
        elif type(node.op) in KERNELS and all(value in builder.known for value in node.reads):
            _compute_now(builder, node)
        else:
            translate(node.op, node, builder)
    return builder


def _mixes_samples(node: Node, builder: Builder) -> bool:
    match node.op:
        case Reduce(shape=shape, first=first, stop=stop):
            axes = [(value, axis - len(shape)) for value in node.reads for axis in range(first, stop)]
            return any(-axis <= len(value.shape) and builder.follows_batch(value, axis) for value, axis in axes)
        case MatMul(left=left):
            return builder.follows_batch(node.input(0), left[-1])
        case Slice(axis=axis):
            return builder.follows_batch(node.input(0), axis)
        case Take() | ScatterAdd():
            return builder.follows_batch(node.input(0), 0)
    return False


def _compute_now(builder: Builder, node: Node) -> None:
    """Whatever a layer does to its weights alone needs no ONNX form."""
    with np.errstate(all="ignore"):
        results = KERNELS[type(node.op)](node.op, node, *(value and builder.known[value] for value in node.inputs))
    for value, result in zip(node.outputs, results, strict=True):
        if value is not None:
            builder.known[value] = np.reshape(result, value.shape)

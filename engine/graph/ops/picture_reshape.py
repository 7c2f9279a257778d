"""Reshaping between pictures and vectors in the order that users see, which is not the one that they are kept in."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.engine.arrays import Shape, channels_first
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Slots, Value
from singa.engine.graph.ops.shape import reshape


@dataclass(frozen=True)
class PictureReshape(Composite):
    """(x) -> (y), with the same elements when each picture of both is read in (C, H, W) order."""

    sample_shape: Shape

    def decompose(self, source: Value) -> Value:
        ordered = source.permute(0, 3, 1, 2) if len(source.shape) == 4 else source
        result = ordered.reshape(source.shape[0], *channels_first(self.sample_shape))
        return result.permute(0, 2, 3, 1) if len(result.shape) == 4 else result

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        return [reshape_samples(graph, gradient, node.input(0).shape[1:])]


def reshape_samples(graph: Graph, source: Value, sample_shape: Shape) -> Value:
    """To pictures or vectors. Any other source is read in row-major order."""
    if len(source.shape) != 4:
        source = reshape(graph, source, (source.shape[0], source.size // source.shape[0]))
    result = Value((source.shape[0], *sample_shape), source.dtype)
    orders_agree = all(1 in (value.channels, value.rows // value.shape[0]) for value in (source, result))
    if orders_agree or source.shape == result.shape:
        return reshape(graph, source, result.shape)
    return graph.add(PictureReshape(sample_shape), [source], [result]).output()

"""Convolution. A dense layer is the 1 x 1 case over (N, C)."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.engine.graph.core import Graph, Node, Op, Slots, Value
from singa.engine.graph.expression import where
from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.graph.ops.window import Window


@dataclass(frozen=True)
class Convolution(Op):
    """(x, filter, bias?) -> (y). A cross-correlation with zero padding, in the filter's `filter_groups` groups.

    x, the filter and y share one type. The bias is float32.
    """

    window: Window
    relu: bool = False

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        if self.relu:
            gradient = elementwise(graph, lambda dy, y: where(y > 0, dy, 0), gradient, node.output())
        results = [
            value.like() if value is not None and want else None
            for value, want in zip(node.inputs, wanted, strict=True)
        ]
        source = node.input(0) if wanted[1] else None
        graph.add(ConvolutionGradient(self.window), [gradient, source, node.input(1)], results)
        return results

    def flops(self, node: Node) -> int:
        return 2 * node.output().rows * node.input(1).size


@dataclass(frozen=True)
class ConvolutionGradient(Op):
    """(dy, x?, filter) -> (dx?, dfilter?, dbias?). One op, so that a kernel can share work between them.

    x is present when dfilter is.
    """

    window: Window
    optional_outputs = (0, 1, 2)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        """Of dx, which is the transposed convolution of dy."""
        incoming, filters = node.input(0), node.input(2)
        of_incoming, of_filters = (
            value.like() if want else None for value, want in zip((incoming, filters), wanted[::2], strict=True)
        )
        if of_incoming is not None:
            graph.add(Convolution(self.window), [gradient, filters, None], [of_incoming])
        if of_filters is not None:
            graph.add(self, [incoming, gradient, filters], [None, of_filters, None])
        return [of_incoming, None, of_filters]

    def flops(self, node: Node) -> int:
        products = sum(output is not None for output in node.outputs[:2])
        return 2 * products * node.input(0).rows * node.input(2).size


def convolution(graph: Graph, source: Value, filters: Value, bias: Value | None, window: Window) -> Value:
    result = window.output(source, filters.shape[0])
    return graph.add(Convolution(window), [source, filters, bias], [result]).output()


def transposed_convolution(graph: Graph, source: Value, filters: Value, window: Window, result: Value) -> Value:
    """`result` is a value that the convolution by `filters` would turn into the shape of `source`."""
    return graph.add(ConvolutionGradient(window), [source, None, filters], [result, None, None]).output()

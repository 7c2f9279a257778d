"""Max and average pooling. The output's shape says how far the window slides; dilation is always 1."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Node, Op, Slots, Value
from singa.engine.graph.ops.window import Window

LARGEST_MAX_WINDOW = 2**16


@dataclass(frozen=True)
class MaxPool(Op):
    """(x) -> (y, winners?). A winner is the uint16 place r·S + s of the window's first maximum.

    Padding never wins.
    """

    window: Window
    optional_outputs = (1,)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        inputs = [gradient, node.output(1)]
        return graph.add(MaxPoolGradient(self.window), inputs, [node.input(0).like()]).outputs


@dataclass(frozen=True)
class MaxPoolGradient(Op):
    """(dy, winners) -> (dx)."""

    window: Window


@dataclass(frozen=True)
class AveragePool(Op):
    """(x) -> (y). The divisor counts the window's places inside the input, and with `count_padding` those in
    the padding too, but never those that rounding up adds beyond it."""

    window: Window
    count_padding: bool

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        op = AveragePoolGradient(self.window, self.count_padding)
        return graph.add(op, [gradient], [node.input(0).like()]).outputs


@dataclass(frozen=True)
class AveragePoolGradient(Op):
    """(dy) -> (dx)."""

    window: Window
    count_padding: bool


def max_pool(graph: Graph, source: Value, window: Window, result: Value) -> Value:
    if window.area > LARGEST_MAX_WINDOW:
        raise UserError(
            f"its window has {window.area:,} places, and the limit is {LARGEST_MAX_WINDOW:,}. Pool in two steps."
        )
    return graph.add(MaxPool(window), [source], [result, result.like("uint16")]).output()

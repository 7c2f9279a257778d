"""Cross-entropy together with the layer that makes its logits, a few rows at a time.

Each piece's gradient is taken at once, so that the logits of a large vocabulary are never stored whole.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from singa.engine.graph import maths
from singa.engine.graph.autodiff import differentiate
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Slots, Value, active_graph
from singa.engine.graph.ops.elementwise import elementwise

Decoder = Callable[[Value], Value]
"""Adds the nodes that make logits of some rows of features."""

MOST_LOGITS = 2**22
FEWEST_ROWS = 128
"""With fewer, reading the weights again for each piece would cost more than the product."""


@dataclass(frozen=True)
class CrossEntropy(Composite):
    """(logits, classes) -> (dlogits?, figures), for rows of logits and float32 (rows, 1) places among them.

    `figures` is float32 (rows, 2): the loss, and 1 if no logit is above the class's. A place below 0 gives zeros.
    """

    optional_outputs = (0,)

    def decompose(self, logits: Value, classes: Value) -> tuple[Value, Value]:
        marks, present = maths.equal(maths.iota(logits.channels), classes), classes > -1
        top = logits.max(-1, keepdims=True)
        total = maths.exp(logits - top).sum(-1, keepdims=True)
        behind = top - maths.where(marks, logits, 0).sum(-1, keepdims=True)
        figures = maths.concatenate([maths.log(total) + behind, maths.equal(behind, 0)])
        return maths.where(present, maths.exp(logits - top) / total - marks, 0), maths.where(present, figures, 0)

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0)]


@dataclass(frozen=True)
class Accumulate(Composite):
    """(total, part) -> (their sum). Unlike formulas, these do not join, which would keep every part until the last."""

    def decompose(self, total: Value, part: Value) -> Value:
        return total + part

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0)]


@dataclass(frozen=True)
class WithGradients(Composite):
    """(a number, what it depends on..., its gradient by each...) -> (the number)."""

    def decompose(self, number: Value, *_: Value) -> Value:
        return number

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        known = node.reads[1 + len(node.inputs) // 2 :]
        scaled = (elementwise(graph, lambda one, factor: one * factor, value, gradient) for value in known)
        return [None, *scaled, *[None] * len(known)]


def token_figures(features: Value, decode: Decoder, classes: Value, vocabulary: int) -> tuple[Value, Value]:
    """`CrossEntropy`'s figures for each row, and the sum of the losses. Only that sum has a gradient."""
    graph, figures, of_features, totals = active_graph(), [], [], dict[Value, Value]()
    pieces = -(-features.rows // max(FEWEST_ROWS, MOST_LOGITS // vocabulary))
    for piece in range(pieces):
        start, stop = (features.rows * edge // pieces for edge in (piece, piece + 1))
        rows, own_classes, inner = features[start:stop], classes[start:stop], Graph([], graph.sources, graph.label)
        with inner.active():
            logits = decode(rows)
        weights = [one for node in inner.nodes for one in node.reads if one.persistent and one not in graph.sources]
        judged = inner.add(CrossEntropy(), [logits, own_classes], [logits.like(), Value((stop - start, 2))])
        found = differentiate(inner, logits, judged.output(0), [rows, *weights])
        graph.nodes += inner.nodes
        figures.append(judged.output(1))
        of_features.append(found.pop(rows))
        for weight, gradient in found.items():
            if weight in totals:
                gradient = graph.add(Accumulate(), [totals[weight], gradient], [gradient.like()]).output()
            totals[weight] = gradient
    joined = maths.concatenate(figures, 0)
    inputs = [joined[:, :1].sum(), features, *totals, maths.concatenate(of_features, 0), *totals.values()]
    return joined, graph.add(WithGradients(), inputs, [Value(())]).output()

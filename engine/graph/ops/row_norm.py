"""Layer norm and RMS norm along the last axis, with their scale and bias."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Slots, Value, active_graph


@dataclass(frozen=True)
class _OverRows(Composite):
    epsilon: float
    centres: bool
    """False for RMS norm."""

    def standard(self, source: Value) -> tuple[Value, Value]:
        """The rows with a mean square of 1, and the factor that gave it."""
        centred = source - source.mean(-1, keepdims=True) if self.centres else source
        scales = ((centred**2).mean(-1, keepdims=True) + self.epsilon) ** -0.5
        return centred * scales, scales


@dataclass(frozen=True)
class RowNorm(_OverRows):
    """(x, weight, bias?) -> (y). The two vectors are float32."""

    def decompose(self, source: Value, weight: Value, bias: Value | None) -> Value:
        scaled = self.standard(source)[0] * weight
        return scaled if bias is None else scaled + bias

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        results = [value and value.like() for value in node.inputs]
        graph.add(RowNormGradient(self.epsilon, self.centres), [gradient, *node.inputs[:2], None], results)
        return results


@dataclass(frozen=True)
class RowNormGradient(_OverRows):
    """(dy, x, weight, skip?) -> (dx + skip, dweight?, dbias?). The moments are computed again."""

    optional_outputs = (1, 2)

    def decompose(self, gradient: Value, source: Value, weight: Value, skip: Value | None) -> tuple[Value, ...]:
        (standard, scales), scaled, rows = self.standard(source), gradient * weight, range(len(source.shape) - 1)
        through = scaled - standard * (scaled * standard).mean(-1, keepdims=True)
        of_source = scales * (through - scaled.mean(-1, keepdims=True) if self.centres else through)
        return of_source if skip is None else of_source + skip, (gradient * standard).sum(rows), gradient.sum(rows)

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0), (0, 3)]


def row_norm(source: Value, weight: Value, bias: Value | None, epsilon: float, centres: bool = True) -> Value:
    return active_graph().add(RowNorm(epsilon, centres), [source, weight, bias], [source.like()]).output()

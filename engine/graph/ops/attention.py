"""Attention over queries, keys and values that lie side by side, and their rotation by position."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from singa.engine.graph import maths
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Slots, Value, active_graph

HIDDEN = -1e30
"""The score of a key that a query must not see. It is finite, so that differences of scores are."""


@dataclass(frozen=True)
class Heads:
    """Channels hold each head's query, then each group's key, then each group's value."""

    count: int
    groups: int
    """Neighbouring heads share a key and a value."""
    width: int

    @property
    def channels(self) -> int:
        return (self.count + 2 * self.groups) * self.width

    def split(self, packed: Value) -> tuple[Value, Value, Value]:
        keys, values = self.count * self.width, (self.count + self.groups) * self.width
        return packed[..., :keys], packed[..., keys:values], packed[..., values:]

    def apart(self, value: Value) -> Value:
        """(N, T, C) as (N, groups, heads of a group, T, width)."""
        return value.reshape(*value.shape[:2], self.groups, -1, self.width).permute(0, 2, 3, 1, 4)

    def together(self, value: Value) -> Value:
        return value.permute(0, 3, 1, 2, 4).reshape(value.shape[0], value.shape[3], -1)


@dataclass(frozen=True)
class _Attending(Composite):
    heads: Heads
    causal: bool

    @property
    def scale(self) -> float:
        return 1 / math.sqrt(self.heads.width)

    def scores(self, queries: Value, keys: Value, lengths: Value | None, mask: Value | None) -> Value:
        scores, places = (queries @ keys.mT) * self.scale, maths.iota(keys.shape[3])
        if mask is not None:
            scores += mask[:, None, None]
        if self.causal:
            scores = maths.where(places > places[:, None], HIDDEN, scores)
        if lengths is not None:
            scores = maths.where(places < maths.maximum(lengths, 1).reshape(-1, 1, 1, 1, 1), scores, HIDDEN)
        return scores

    def flops(self, node: Node) -> int:
        batch, length, _ = node.input(0).shape
        return 4 * batch * length * length * self.heads.count * self.heads.width // (1 + self.causal)


@dataclass(frozen=True)
class Attention(_Attending):
    """(packed, lengths?, mask?) -> (y, totals). A query sees its sample's first `lengths` (N, 1) keys, at least one.

    `mask` is float32 (N or 1, T or 1, T) and finite. It is added to every head's scores, and gets no gradient.
    `totals` is float32 (N, heads, T): the logarithm of each softmax's divisor.
    """

    optional_outputs = (1,)

    def decompose(self, packed: Value, lengths: Value | None, mask: Value | None) -> tuple[Value, Value]:
        queries, keys, values = map(self.heads.apart, self.heads.split(packed))
        scores = self.scores(queries, keys, lengths, mask)
        top = scores.max(-1, keepdims=True)
        weights = maths.exp(scores - top)
        total = weights.sum(-1, keepdims=True)
        return self.heads.together((weights @ values) / total), top + maths.log(total)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        op, inputs = AttentionGradient(self.heads, self.causal), [*node.inputs, *node.outputs, gradient]
        return [graph.add(op, inputs, [node.input(0).like()]).output(), None, None]


@dataclass(frozen=True)
class AttentionGradient(_Attending):
    """(packed, lengths?, mask?, y, totals, dy) -> (dpacked). The weights are computed again, and never kept."""

    def decompose(self, packed: Value, lengths: Value | None, mask: Value | None, *others: Value) -> Value:
        heads, (result, totals, gradient) = self.heads, others
        queries, keys, values, y, dy = map(heads.apart, (*heads.split(packed), result, gradient))
        weights = maths.exp(self.scores(queries, keys, lengths, mask) - totals.reshape(*queries.shape[:-1], 1))
        of_scores = weights * (dy @ values.mT - (dy * y).sum(-1, keepdims=True)) * self.scale
        shared = ((of_scores.mT @ queries).sum(2, keepdims=True), (weights.mT @ dy).sum(2, keepdims=True))
        return maths.concatenate([heads.together(part) for part in (of_scores @ keys, *shared)])

    def flops(self, node: Node) -> int:
        return 2 * super().flops(node)


def attend(packed: Value, lengths: Value | None, heads: Heads, causal: bool, mask: Value | None = None) -> Value:
    batch, length, _ = packed.shape
    outputs = [Value((batch, length, heads.count * heads.width), packed.dtype), Value((batch, heads.count, length))]
    return active_graph().add(Attention(heads, causal), [packed, lengths, mask], outputs).output()


@dataclass(frozen=True)
class Rotate(Composite):
    """(packed, cosines, sines) -> (packed): turns channels i and i + width / 2 of each query and key as a pair.

    The tables are float32 (T, width / 2).
    """

    heads: Heads
    backwards: bool = False

    def decompose(self, packed: Value, cosines: Value, sines: Value) -> Value:
        heads, half = self.heads, self.heads.width // 2
        turned = (heads.count + heads.groups) * heads.width
        pairs = packed[..., :turned].reshape(*packed.shape[:2], -1, heads.width)
        first, second = pairs[..., :half], pairs[..., half:]
        cos, sin = cosines[:, None], (-sines if self.backwards else sines)[:, None]
        pairs = maths.concatenate([first * cos - second * sin, second * cos + first * sin])
        return maths.concatenate([pairs.reshape(*packed.shape[:2], turned), packed[..., turned:]])

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        op = Rotate(self.heads, not self.backwards)
        return [graph.add(op, [gradient, *node.inputs[1:]], [gradient.like()]).output(), None, None]

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0)]

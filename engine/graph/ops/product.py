"""The batched matrix product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from singa.engine.arrays import Shape
from singa.engine.graph.core import Graph, Node, Op, Slots, Value
from singa.engine.graph.ops.elementwise import broadcast_shape, sum_like
from singa.engine.graph.strides import Run, runs_of, strides_of


class Geometry(NamedTuple):
    """A product as kernels see it. The result's matrices follow each other."""

    rows: int
    columns: int
    depth: int
    left: tuple[int, int]
    right: tuple[int, int]
    """Each factor's strides down its rows and along its columns. An axis of size 1 has 0."""
    batch: list[Run]
    """With the strides of the left and the right factor."""


@dataclass(frozen=True)
class MatMul(Op):
    """(a, b) -> (y) = a.permute(left) @ b.permute(right). Leading axes broadcast, and all three share one type."""

    left: tuple[int, ...]
    right: tuple[int, ...]

    def geometry(self, node: Node, stored_shape: Callable[[Value], Shape] = lambda value: value.shape) -> Geometry:
        """Where the right factor is the same for neighbouring matrices, they become one with more rows."""
        *batch, rows, columns = node.output().shape

        def strides(value: Value, order: Sequence[int]) -> list[int]:
            stored = strides_of(stored_shape(value), value.shape)
            return [0] * (len(batch) + 2 - len(order)) + [stored[axis] for axis in order]

        left, right = strides(node.input(0), self.left), strides(node.input(1), self.right)
        runs = runs_of((*batch, rows), left[:-1], [*right[:-2], 0])
        tall = runs.pop() if runs and not runs[-1].strides[1] else Run(1, (0, 0))
        depth = node.input(0).shape[self.left[-1]]
        return Geometry(tall.size, columns, depth, (tall.strides[0], left[-1]), (right[-2], right[-1]), runs)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        # Fusion turns every permutation here into strides.
        def left() -> Value:
            return node.input(0).permute(*self.left)

        def right() -> Value:
            return node.input(1).permute(*self.right)

        def for_right() -> Value:
            if len(self.right) > 2 or len(gradient.shape) == 2:
                return left().mT @ gradient
            # One product over all rows, instead of one for each matrix and then their sum.
            rows = left()
            return rows.reshape(-1, rows.channels).mT @ gradient.reshape(-1, gradient.channels)

        def restored(terms: Value, source: Value, order: Sequence[int]) -> Value:
            seen = Value(tuple(source.shape[axis] for axis in order), source.dtype)
            summed = terms if terms.shape == seen.shape else sum_like(graph, terms, seen)
            return summed.permute(*map(order.index, range(len(order))))

        return [
            restored(gradient @ right().mT, node.input(0), self.left) if wanted[0] else None,
            restored(for_right(), node.input(1), self.right) if wanted[1] else None,
        ]

    def flops(self, node: Node) -> int:
        return 2 * node.output().size * node.input(0).shape[self.left[-1]]


def matmul(graph: Graph, left: Value, right: Value) -> Value:
    shape = (*broadcast_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    op = MatMul(tuple(range(len(left.shape))), tuple(range(len(right.shape))))
    return graph.add(op, [left, right], [Value(shape, left.dtype)]).output()

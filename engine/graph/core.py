"""Values, ops, nodes, and the graph that lists nodes in the order in which they run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from singa.engine.arrays import Array, Shape, Weights
from singa.engine.graph.operators import Operators

DataType = Literal["float32", "bfloat16", "float16", "int32", "uint16", "uint8"]
ITEM_BYTES: dict[DataType, int] = {
    "float32": 4, "bfloat16": 2, "float16": 2, "int32": 4, "uint16": 2, "uint8": 1,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Value(Operators):
    """A tensor's description: of any rank, and row-major. Pictures are (N, H, W, C), and sequences (N, T, C)."""

    shape: Shape
    dtype: DataType = "float32"
    name: str = ""
    persistent: bool = False
    """Keeps its place and content between replays, and may be written many times. The host reaches only
    these. Any other value is written once, and its memory is reused after its last reader."""
    filter_groups: int = 0
    """Not 0 for a filter (K, R, S, C / groups), its gradient and its optimizer state. A device may store
    these in a packed order of its own, padded with zeros, which depends only on the shape and this number."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def channels(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def rows(self) -> int:
        return self.size // self.channels

    @property
    def nhwc(self) -> tuple[int, int, int, int]:
        """For ops on pictures, which take (N, C) as pictures of one pixel, and (N, T, C) as ones of one row."""
        batch, *plane, channels = self.shape
        height, width = [1] * (2 - len(plane)) + plane
        return batch, height, width, channels

    def like(self, dtype: DataType | None = None) -> Value:
        """A new temporary value with this shape and layout."""
        return Value(self.shape, dtype or self.dtype, filter_groups=self.filter_groups)

    def stored(self, name: str, dtype: DataType | None = None) -> Value:
        """A new persistent value with this shape and layout."""
        return Value(self.shape, dtype or self.dtype, name, True, self.filter_groups)


Slots = Sequence[Value | None]
"""A node's inputs or outputs by position, with `None` for an optional one that is absent."""


@dataclass(frozen=True)
class Op:
    """What a node computes. Subclasses are frozen dataclasses of settings.

    Every device has a kernel for each direct subclass, the primitives. Any other op is a `composite.Composite`.
    Arithmetic and sums are float32 whatever the storage type.
    """

    optional_outputs: ClassVar[tuple[int, ...]] = ()
    """Outputs that become `None` when nothing reads them."""

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        """Adds the nodes that turn the gradient of output 0 into the wanted inputs' gradients."""
        raise NotImplementedError(f"{type(self).__name__} has no gradient")

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        """Pairs (output, input) that every kernel must allow to be the same memory."""
        return ()

    def flops(self, node: Node) -> int:
        """Floating-point operations by the textbook method."""
        return max(value.size for value in node.values)


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value | None, ...]
    label: str = ""
    """The layer or tensor that the node serves, for profiles and messages."""

    def input(self, position: int) -> Value:
        value = self.inputs[position]
        assert value is not None
        return value

    def output(self, position: int = 0) -> Value:
        value = self.outputs[position]
        assert value is not None
        return value

    @property
    def reads(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    @property
    def writes(self) -> list[Value]:
        return [value for value in self.outputs if value is not None]

    @property
    def values(self) -> list[Value]:
        return self.reads + self.writes


Source = Callable[[Weights], Array]


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    sources: dict[Value, Source] = field(default_factory=dict)
    """Persistent values that no node writes, each with the way to make it from the net's named weights."""
    label: str = ""
    """Given to the nodes that are added next."""

    def add(self, op: Op, inputs: Slots, outputs: Slots) -> Node:
        self.nodes.append(Node(op, tuple(inputs), tuple(outputs), self.label))
        return self.nodes[-1]

    def fixed(self, like: Value, source: Source) -> Value:
        """A value that the host derives from the weights, and that stays the same from step to step."""
        value = like.stored(like.name)
        self.sources[value] = source
        return value

    def constant(self, array: Array) -> Value:
        return self.fixed(Value(array.shape), lambda weights: array)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Inside it, the operators of values and the functions of `maths` add their nodes to this graph."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def with_nodes(self, nodes: Iterable[Node]) -> Graph:
        return Graph(list(nodes), dict(self.sources), self.label)

    def readers(self) -> defaultdict[Value, list[Node]]:
        """The nodes that read each value, once for each input that it fills."""
        readers: defaultdict[Value, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for value in node.reads:
                readers[value].append(node)
        return readers


_active: ContextVar[Graph] = ContextVar("graph")


def active_graph() -> Graph:
    try:
        return _active.get()
    except LookupError:
        raise RuntimeError("Values can be combined only while a graph is built, as in a layer's `build`.") from None

"""Ops that are defined by primitives. That one definition gives an op's result on the reference device, its
gradient and its ONNX export. A device may add a fused kernel, which the tests hold against the definition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from singa.engine.graph.autodiff import differentiate
from singa.engine.graph.core import Graph, Node, Op, Slots, Value, active_graph
from singa.engine.graph.ops.elementwise import assign, cast
from singa.engine.graph.ops.shape import Reshape, reshape


@dataclass(frozen=True)
class Composite(Op):
    def decompose(self, *inputs: Any, **_: Any) -> Value | Sequence[Value | None]:
        """The outputs, from values' operators and `maths`. Inputs come as float32, or as `None` where absent."""
        raise NotImplementedError

    def expand(self, graph: Graph, node: Node) -> Sequence[Value | None]:
        """Adds the decomposition to a graph."""
        with graph.active():
            results = self.decompose(*(one and _widened(graph, one) for one in node.inputs))
        return [results] if isinstance(results, Value) else results

    def __call__(self, *inputs: Value) -> Value:
        """Adds an op of one output to the active graph. That has the first input's type."""
        (result,) = self.expand(Graph(), Node(self, inputs, ()))
        assert result is not None
        dtype = inputs[0].dtype if inputs[0].dtype in ("bfloat16", "float16") else "float32"
        return active_graph().add(self, inputs, [result.like(dtype)]).output()

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        """It runs the decomposition again, so that nothing inside it has to be kept."""
        inner = Graph(sources=graph.sources, label=node.label)
        result = self.expand(inner, node)[0]
        assert result is not None
        variables = [value for value, want in zip(node.inputs, wanted, strict=True) if value and want]
        found = differentiate(inner, result, cast(graph, gradient, result.dtype), variables)
        graph.nodes += inner.nodes
        # An input that is given twice gets its whole gradient once.
        return [value and found.pop(value, None) for value in node.inputs]


def _widened(graph: Graph, value: Value) -> Value:
    return cast(graph, value, "float32") if value.dtype in ("bfloat16", "float16") else value


def decompose(graph: Graph, has_kernel: Callable[[Op], bool]) -> Graph:
    """With each composite that lacks a kernel replaced by its definition. Without any, it is the same graph."""

    def add(node: Node) -> None:
        if not isinstance(node.op, Composite) or has_kernel(node.op):
            result.nodes.append(node)
            return
        inner = Graph(sources=result.sources, label=node.label)
        for output, value in zip(node.outputs, node.op.expand(inner, node), strict=True):
            if output is not None:
                assert value is not None
                value = reshape(inner, value, output.shape)
                if output.dtype == "uint8":  # Formulas write only floats.
                    inner.add(Reshape(), [value], [output])
                else:
                    assign(inner, output, lambda x: x, value)
        for part in inner.nodes:
            add(part)

    result = graph.with_nodes([])
    for node in graph.nodes:
        add(node)
    return graph if result.nodes == graph.nodes else result

"""Reverse-mode differentiation."""

from collections.abc import Iterable

from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.elementwise import elementwise


def differentiate(graph: Graph, output: Value, seed: Value, variables: Iterable[Value]) -> dict[Value, Value]:
    """Adds the backward pass of sum(output · seed), and returns the variables' gradients as they are made.

    Nodes that no variable feeds, such as frozen early layers, get no backward pass. A variable that the output
    does not depend on is left out.
    """
    variables = set(variables)
    varying = set(variables)
    forward = list(graph.nodes)
    for node in forward:
        if not varying.isdisjoint(node.reads):
            varying.update(value for value in node.writes if not value.persistent)

    gradients = {output: seed} if output in varying else {}
    for node in reversed(forward):
        result = node.outputs[0]
        if result is None or result.persistent or result not in gradients:
            continue
        graph.label = node.label
        wanted = [value in varying for value in node.inputs]
        with graph.active():
            parts = node.op.gradient(graph, node, gradients.pop(result), wanted)
        for value, want, part in zip(node.inputs, wanted, parts, strict=True):
            if value is None or part is None or not want:
                continue
            if value in gradients:
                part = elementwise(graph, lambda first, second: first + second, gradients[value], part)
            gradients[value] = part
    return {value: gradient for value, gradient in gradients.items() if value in variables}

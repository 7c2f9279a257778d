"""Adding a program's nodes to one of our graphs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported import operators  # noqa: F401
from singa.engine.formats.onnx.imported.call import OPERATORS, Call, Weight
from singa.engine.formats.onnx.imported.folding import ONLY_FOLDED, folded
from singa.engine.formats.onnx.imported.patterns import History, recognised
from singa.engine.formats.onnx.imported.program import OnnxNode, Program, name_of, to_array
from singa.engine.formats.onnx.imported.tensor import Operand, Tensor, lifted
from singa.engine.graph.core import Value
from singa.engine.nn.layers.scope import MOST_ELEMENTS, LayerRow, Scope
from singa.engine.text import quoted

_ROUNDING_ATTRIBUTES = {"stash_type", "saturate", "round_mode", "seed"}
"""They concern only types and draws that singa does not have."""


@contextmanager
def blaming(node: OnnxNode) -> Iterator[None]:
    """A file can hold any attributes and shapes, so any error here is the file's."""
    try:
        yield
    except Exception as error:
        reason = str(error) if isinstance(error, UserError) else f"it is malformed ({type(error).__name__}: {error})."
        raise UserError(f"Node {quoted(name_of(node))} ({node.op_type.rpartition('.')[2]}): {reason}") from error


class Lowering:
    """It adds to the active graph. Whatever depends only on shapes and constants is computed on the way."""

    def __init__(self, program: Program, inputs: Mapping[str, Operand], scope: Scope, is_exact: bool) -> None:
        self._opset, self._scope, self._is_exact = program.opset, scope, is_exact
        weights = {name: Weight(name, shape, scope) for name, shape in program.weights.items()}
        self._known: dict[str, Operand | Weight] = {**program.constants, **weights, **inputs}
        self._history, self._start = History(), len(scope.graph.nodes)
        self._rows: list[LayerRow] = []
        self.strays: dict[Value, str] = {}
        """Counts of indices outside their axis, each with its node."""
        self._add_all(program.nodes)

    def __getitem__(self, name: str) -> Operand:
        found = self._known[name]
        return found.tensor() if isinstance(found, Weight) else found

    def _add_all(self, nodes: Iterable[OnnxNode]) -> None:
        graph, parameters = self._scope.graph, self._scope.trace.parameters
        for node in nodes:
            graph.label, declared = name_of(node), len(parameters)
            with blaming(node):
                results = self._results(node)
                if any(name and result is None for name, result in zip(node.output, [*results, None], strict=False)):
                    raise UserError("singa lacks one of its outputs.")
            self._known |= {name: one for name, one in zip(node.output, results, strict=False) if one is not None}
            if isinstance(first := results[0] if results else None, Tensor):
                count = sum(one.value.size for one in parameters[declared:] if one.learned)
                kind, shape = node.op_type.rpartition(".")[2], first.shape[1:]
                self._rows.append(LayerRow(name_of(node), kind, shape, count, 0, self._scope.key, first.value))

    def _results(self, node: OnnxNode) -> Sequence[Operand | None]:
        inputs = [self._known[name] if name else None for name in node.input]
        call, kind = Call(node, inputs, self._opset, self._scope, self._is_exact), node.op_type
        if kind == "If":
            branch = call.get("then_branch" if np.all(call.known(0, "condition")) else "else_branch")
            self._known |= {one.name: to_array(one) for one in branch.initializer}
            self._add_all(branch.node)
            return [self[output.name] for output in branch.output]
        constants = [one for one in inputs if not isinstance(one, Tensor | Weight)]
        if kind in ONLY_FOLDED or (len(constants) == len(inputs) and OPERATORS[kind].folds):
            for position in ONLY_FOLDED.get(kind, ()):
                call.known(position, "result's shape")
            return folded(node, constants, self._opset)
        lowered = recognised(call, self._history) or OPERATORS[kind].lower(call)
        results = [lowered] if isinstance(lowered, Tensor | np.ndarray) else lowered
        if unread := {one.name for one in node.attribute} - call.read - _ROUNDING_ATTRIBUTES:
            raise UserError(f"singa lacks its attribute {quoted(min(unread))}.")
        if any(isinstance(one, Tensor) and one.value.size > MOST_ELEMENTS for one in results):
            raise UserError("its result is too large for any device.")
        self._history.add(call, results)
        self.strays |= dict.fromkeys(call.strays, name_of(node))
        return results

    def value(self, name: str, copies: int) -> Value:
        """(copies, *its shape)."""
        tensor = lifted(self[name])
        return tensor.expanded(tensor.shape, copies).laid()

    def finish(self, results: Sequence[Value], samples: int) -> list[LayerRow]:
        """Drops the nodes that patterns have replaced, whose reads would hinder fusion. Gives a row for each node."""
        graph, needed, kept, flops = self._scope.graph, set(results), [], dict[str, int]()
        for node in reversed(graph.nodes[self._start :]):
            if not needed.isdisjoint(node.writes):
                needed.update(node.reads)
                kept.append(node)
                flops[node.label] = flops.get(node.label, 0) + node.op.flops(node) // samples
        graph.nodes[self._start :] = kept[::-1]
        rows = (replace(row, flops=flops.pop(row.name, 0)) for row in self._rows)
        return [replace(row, result=results[0]) for row in rows if row.flops or row.parameters]

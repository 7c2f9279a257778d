"""A program as one layer of a net."""

import re
from collections.abc import Mapping

import numpy as np
from pydantic import ConfigDict

from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.lowering import Lowering
from singa.engine.formats.onnx.imported.program import LINEAR, Port, Program
from singa.engine.formats.onnx.imported.tensor import Operand, Tensor, lifted
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.graph.ops.elementwise import zeros
from singa.engine.nn.columns import Encoded
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.layers.sequences import pooled
from singa.engine.text import counted, listing, quoted


def role_beside_tokens(port: Port) -> str | None:
    """A text model's further inputs follow from its tokens."""
    found = re.search("mask|type|segment|position", port.name.lower())
    return found and found[0]


class Imported(Layer):
    """Its result is the program's outputs side by side, with pictures channels last."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    type_name = "onnx"
    reads_tokens = True

    program: Program
    pools: bool = False
    """Average an output over its pixels or steps."""

    def build(self, scope: Scope, source: Value) -> Value:
        program, count = self.program, source.shape[0]
        if len(sizes := {port.rows or 1 for port in program.inputs}) != 1:
            raise UserError("its inputs do not share a first axis of samples.")
        rows = sizes.pop()
        copies = -(-count // rows)
        lowering = Lowering(program, self._inputs(scope, rows, copies), scope, is_exact=False)

        def samples(name: str) -> Value:
            tensor = lifted(lowering[name])
            if tensor.shape[:1] != (rows,):
                raise UserError(
                    f"its tensor {quoted(name)} has the shape {tensor.shape}, and no first axis of samples."
                )
            order = (0, 2, 3, 1) if tensor.ndim == 4 else range(tensor.ndim)
            sizes = [tensor.shape[axis] for axis in order[1:]] or [1]
            return self._padded_or_pooled(
                scope, tensor.expanded(tensor.shape, copies).laid(order, (-1, *sizes))[:count]
            )

        results = list(map(samples, program.outputs))
        result = results[0] if len(results) == 1 else maths.concatenate(results)
        if (result.shape[1:], scope.trace.output_count) == (
            (1,),
            2,
        ) and not self.pools:  # One logit, for the second class.
            result = maths.concatenate([zeros(scope.graph, result.like()), result])
        last = program.producer(program.outputs[0])
        if last and last.op_type == LINEAR and lowering[last.input[0]].shape[:-1] == (rows,):
            scope.trace.features = samples(last.input[0])
            scope.trace.decoders = {result: lambda features: features}
        scope.trace.rows += lowering.finish([result, *filter(None, [scope.trace.features])], count)
        return result

    def _padded_or_pooled(self, scope: Scope, value: Value) -> Value:
        sequences, tokens = scope.sequences, scope.sequences.tokens
        if tokens and value.shape[:-1] == tokens.shape:
            sequences.lengths[value] = (tokens > -1).sum(-1, keepdims=True)
        if not self.pools or len(value.shape) == 2:
            return value
        return pooled(sequences, value.reshape(value.shape[0], -1, value.channels), "mean")

    def _inputs(self, scope: Scope, rows: int, copies: int) -> dict[str, Operand]:
        """Each of the program's takes the data's input of its name, or else the next that is free."""
        given: Mapping[str, Value] = scope.trace.inputs
        ports, tokens, inputs = self.program.inputs, scope.sequences.tokens, dict[str, Operand]()
        roles = {port.name: role_beside_tokens(port) for port in ports[1:] if tokens and port.name not in given}
        if tokens and tokens.shape[1] != scope.sequences.length and "mask" not in roles.values():
            raise UserError("it has no mask, so its result depends on the amount of padding.")
        free = [value for name, value in given.items() if name not in [port.name for port in ports]]
        for port in ports:
            if tokens and (role := roles.get(port.name)) and role != "mask":
                row = np.arange(tokens.shape[1]) * (role == "position")
                inputs[port.name] = np.tile(row, (rows, 1)).astype(port.dtype)
                continue
            value = tokens > -1 if tokens and roles.get(port.name) else given.get(port.name) or (free and free.pop(0))
            if not isinstance(value, Value):
                names = listing([one.name for one in ports])
                raise UserError(f"it takes {names}, and the data has {counted(len(given), 'input')}. Set data.inputs.")
            if isinstance(value, Encoded):  # Our own export, which encodes the columns and anchors a forecast itself.
                scope.trace.also_read.add(value)
                scope.trace.anchor, value = None, value.cells
            if port.dtype.kind != "f" and value.dtype != "float32":
                raise UserError(f"{value.dtype} cannot hold the whole numbers of {quoted(port.name)}. Use float32.")
            value = maths.maximum(value, 0) if value is tokens and port.dtype.kind != "f" else value
            if spare := copies * rows - value.shape[0]:
                value = maths.concatenate([value, *[value[:1]] * spare], 0)
            inputs[port.name] = _as_port(port, value, rows)
        return inputs


def _as_port(port: Port, value: Value, rows: int) -> Tensor:
    stored = Tensor.of(value, (rows, *value.shape[1:]), port.dtype)
    shown = stored.transposed((0, 3, 1, 2)) if stored.ndim == 4 else stored
    for tensor in (shown, stored):
        if port.takes(tensor.shape):
            return tensor
    sizes = [size for size in (port.sizes or ())[1:] if isinstance(size, int)]
    if len(sizes) + 1 == len(port.sizes or ()) != shown.ndim and rows * np.prod(sizes) == shown.size:
        return shown.reshaped(rows, *sizes)
    raise UserError(f"its input is {port}, and the data's samples have the shape {shown.shape[1:]}.")

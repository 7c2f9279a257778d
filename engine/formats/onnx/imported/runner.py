"""Running a program as it stands, on arrays that are named as its inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Array, Shape, Weights
from singa.engine.devices.base import Device
from singa.engine.devices.executable import Executable, Plan
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.lowering import Lowering
from singa.engine.formats.onnx.imported.program import Port, Program
from singa.engine.formats.onnx.imported.tensor import LARGEST_WHOLE, Operand, Tensor, require_type
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign
from singa.engine.nn.layers.scope import Scope, Trace
from singa.engine.text import format_bytes, quoted

LAYER = "model"
"""The layer that a program's weights belong to."""
ROWS_AT_ONCE = 16


class Run:
    """A program, planned for so many copies of inputs of these shapes. That allocates nothing."""

    def __init__(self, program: Program, shapes: Mapping[str, Shape], copies: int, device: Device) -> None:
        graph, self.shapes, self.copies, self._stores = Graph(), shapes, copies, dict[str, Value]()
        self.samples = copies * next((max(shape[0], 1) for shape in shapes.values() if shape), 1)
        trace, inputs = Trace(graph, Value((copies, 1), device.activation_type), 0, None), dict[str, Operand]()
        with graph.active():
            for port in program.inputs:
                shape = shapes[port.name]
                if 0 in shape:
                    inputs[port.name] = np.zeros(shape, port.dtype)
                    continue
                store = self._stores[port.name] = Value((copies, *shape), persistent=True)
                inputs[port.name] = Tensor.of(store, shape, require_type(port.dtype))
            lowering = Lowering(program, inputs, Scope(trace, LAYER, ()), is_exact=True)
            self._outputs = {name: lowering[name] for name in program.outputs}
            values = {
                name: lowering.value(name, copies) for name, one in self._outputs.items() if isinstance(one, Tensor)
            }
            self._results = {name: _kept(graph, value) for name, value in values.items()}
            self._strays = {_kept(graph, count.reshape(1)): node for count, node in lowering.strays.items()}
        self.rows = lowering.finish([*self._results.values(), *self._strays], self.samples)
        self.plan = Plan(device, {"run": fuse_backward(fuse_forward(graph, ()))})
        self.executable: Executable[str] | None = None

    def load(self, weights: Weights) -> None:
        if (needed := self.plan.total_bytes) > (available := self.plan.device.available_bytes()):
            raise UserError(f"It needs {format_bytes(needed)} of memory, and {format_bytes(available)} are free.")
        self.executable = Executable(self.plan)
        self.executable.load_fixed({f"{LAYER}.{name}": array for name, array in weights.items()})

    def __call__(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """All have a first axis of copies."""
        assert self.executable is not None
        for name, store in self._stores.items():
            with np.errstate(over="ignore"):
                self.executable.write(store, arrays[name].astype(np.float32).reshape(store.shape))
        self.executable.replay("run")
        for count, node in self._strays.items():
            if self.executable.read(count).any():
                raise UserError(f"Node {quoted(node)} gets an index outside its axis, as of a token that it lacks.")
        outputs = {}
        for name, output in self._outputs.items():
            if isinstance(output, Tensor):
                outputs[name] = _as_type(
                    self.executable.read(self._results[name]), output.dtype, f"Its output {quoted(name)}"
                )
            else:
                outputs[name] = np.broadcast_to(output, (self.copies, *output.shape))
        return outputs


def _kept(graph: Graph, value: Value) -> Value:
    return assign(graph, value.stored("", "float32"), lambda x: x, value)


def _as_type(array: Array, dtype: np.dtype[np.generic], what: str) -> Array:
    if dtype.kind in "iu" and not (np.abs(array.astype(np.float64)) < LARGEST_WHOLE).all():
        raise UserError(f"{what} has whole numbers of {LARGEST_WHOLE:,} or more, which singa does not hold exactly.")
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)


def _checked(port: Port, array: Array) -> Array:
    try:
        require_type(port.dtype)
    except UserError as error:
        raise UserError(f"Its input {quoted(port.name)}: {error}") from None
    if array.dtype.kind not in "biuf" or (
        port.dtype.kind != "f" and array.dtype.kind == "f" and (array % 1 != 0).any()
    ):
        raise UserError(f"Its input {quoted(port.name)} takes {port.dtype}, and the array holds {array.dtype}.")
    return _as_type(array, port.dtype, f"The array {quoted(port.name)}")


@dataclass(frozen=True)
class Runner:
    program: Program
    weights: Weights
    device: Device

    def whole(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """In one pass, exactly as the file says."""
        arrays = {port.name: _checked(port, arrays[port.name]) for port in self.program.inputs}
        for port in self.program.inputs:
            if not port.takes(arrays[port.name].shape):
                raise UserError(f"Its input is {port}, and the array has the shape {arrays[port.name].shape}.")
        run = self._loaded({name: array.shape for name, array in arrays.items()}, 1)
        return {name: array[0] for name, array in run(arrays).items()}

    def _loaded(self, shapes: Mapping[str, Shape], copies: int) -> Run:
        run = Run(self.program, shapes, copies, self.device)
        run.load(self.weights)
        return run

    def rows(self, arrays: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
        """Each row's outputs. Where those do not follow the inputs' rows, there is one item with the whole of them."""
        lengths = {array.shape[:1] for array in arrays.values()}
        (count, *_), sizes = (*min(lengths), 0), {port.rows for port in self.program.inputs}
        if (
            len(lengths) == len(sizes) == 1
            and count > (sizes.pop() or ROWS_AT_ONCE)
            and (batches := self._batches(arrays, count))
        ):
            for outputs in batches:
                yield from (dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True))
            return
        outputs = self.whole(arrays)
        if count and all(output.shape[:1] == (count,) for output in outputs.values()):
            yield from ({name: output[row] for name, output in outputs.items()} for row in range(count))
        else:
            yield outputs

    def _batches(self, arrays: Mapping[str, Array], count: int) -> Iterator[dict[str, Array]] | None:
        """`None` if a row's outputs are seen to depend on the other rows, in a graph that takes any number."""
        fixed = self.program.inputs[0].rows
        size, probed = fixed or 1, fixed or 2
        expected = self.whole({name: array[:probed] for name, array in arrays.items()})
        if any(output.shape[:1] != (probed,) for output in expected.values()):
            return None
        arrays = {port.name: _checked(port, arrays[port.name]) for port in self.program.inputs}
        copies = min(max(1, ROWS_AT_ONCE // size), -(-count // size))
        run = self._loaded({name: (size, *array.shape[1:]) for name, array in arrays.items()}, copies)

        def batch(start: int) -> dict[str, Array]:
            rows = np.minimum(start + np.arange(copies * size), count - 1)
            outputs = run({name: array[rows] for name, array in arrays.items()})
            return {name: one.reshape(-1, *one.shape[2:])[: count - start] for name, one in outputs.items()}

        first = batch(0)
        for name, output in expected.items():
            own, scale = first[name][:probed], np.abs(np.nan_to_num(output.astype(float))).max(initial=0)
            if own.shape != output.shape or not np.allclose(own, output, 0, 1e-4 * scale, equal_nan=True):
                return None
        return (batch(start) if start else first for start in range(0, count, copies * size))

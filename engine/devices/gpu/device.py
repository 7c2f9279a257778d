"""What CUDA and OpenCL have in common: the storage, the passes, and binding recipes to memory."""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Mapping

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer, Device, DeviceOptions, Optimization, Reading
from singa.engine.devices.gpu import passes
from singa.engine.devices.gpu.layout import are_stored_alike, from_stored, stored_size, to_stored
from singa.engine.devices.gpu.lowering import LOWERINGS
from singa.engine.devices.gpu.recipe import Call, Hardware, Recipe
from singa.engine.graph.core import ITEM_BYTES, Graph, Node, Value

BoundArgument = Buffer | np.generic | None
"""A tensor, a number of its parameter's type, or an absent tensor."""

_NUMBER_TYPES: dict[str, Callable[[float], np.generic]] = {
    "int": np.int32,
    "FIXED": np.int32,
    "uint": np.uint32,
    "float": np.float32,
}


class GpuDevice(Device):
    def __init__(self, name: str, hardware_name: str, hardware: Hardware, options: DeviceOptions) -> None:
        self.name, self.hardware, self._disabled = name, hardware, options.disabled
        self.precision = self.precisions[0] if options.precision == "auto" else options.precision
        self.asynchronous = self.uses("queueing")
        missing = [one for one in self.ladder if one in options.disabled]
        self.description = f"{hardware_name}, without {', '.join(missing)}" if missing else hardware_name

    def uses(self, optimization: Optimization) -> bool:
        return optimization in self.ladder and optimization not in self._disabled

    def optimize(self, graph: Graph) -> Graph:
        return passes.optimize(graph, self.name, self.uses)

    def kernel_names(self, node: Node) -> list[str]:
        return [call.name for call in self.recipe(node).calls]

    def storage_bytes(self, value: Value) -> int:
        return stored_size(value) * ITEM_BYTES[value.dtype]

    def is_view(self, node: Node) -> bool:
        return super().is_view(node) and are_stored_alike(node.input(0), node.output())

    def scratch_bytes(self, node: Node) -> int:
        return self.recipe(node).scratch_bytes

    def recipe(self, node: Node) -> Recipe:
        recipe = Recipe(self.hardware)
        LOWERINGS[type(node.op)](node.op, node, recipe)
        return recipe

    def write(self, buffer: Buffer, array: Array) -> None:
        if buffer.size:
            self._upload(buffer, to_stored(array, buffer.value))
            if not self.asynchronous:
                self.synchronize()

    def read(self, buffer: Buffer) -> Array:
        return self.start_read(buffer).result()

    def start_read(self, buffer: Buffer) -> Reading:
        content = self._download(buffer) if buffer.size else Reading(lambda: True, lambda: np.empty(0, np.uint8))
        return Reading(content.has_arrived, lambda: from_stored(content.result(), buffer.value))

    @abstractmethod
    def _upload(self, buffer: Buffer, content: Array) -> None:
        """Copies bytes to the device after earlier launches. The caller may change them at once."""

    @abstractmethod
    def _download(self, buffer: Buffer) -> Reading:
        """The buffer's bytes, as earlier launches leave them."""

    def _with_scratch(self, recipe: Recipe, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Mapping[Value, Buffer]:
        pieces = {
            value: Buffer(scratch.block, scratch.offset + offset, self.storage_bytes(value), value)
            for value, offset in recipe.scratch.items()
        }
        return ChainMap(pieces, buffers)  # type: ignore[arg-type]  # Nothing is written through it.

    def _table(self, content: Array) -> Buffer:
        """In memory of its own."""
        buffer = Buffer(self.allocate(content.nbytes), 0, content.nbytes, Value((content.nbytes,), "uint8"))
        self.write(buffer, content.view(np.uint8))
        return buffer

    def _arguments(self, call: Call, buffers: Mapping[Value, Buffer]) -> list[BoundArgument]:
        """In the order of the kernel's parameters."""
        extra: dict[str, Buffer] = {}
        if call.jobs is not None:
            table, (extra["block0"], extra["block1"]) = call.jobs.bind(buffers)
            extra["jobs"] = self._table(table)
        bound: list[BoundArgument] = []
        for parameter in call.parameters:
            if parameter.name in extra:
                bound.append(extra[parameter.name])
            elif isinstance(given := call.arguments[parameter.name], Value):
                bound.append(buffers[given])
            else:
                bound.append(None if given is None else _NUMBER_TYPES[parameter.kind](given))
        return bound

"""The oracle: every primitive in plain NumPy, and every other op by its decomposition.

It is also the fallback where the C kernels could not be built.
"""

from collections.abc import Mapping

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer, Device, DeviceOptions, DeviceReport, Launch, SelfLowering
from singa.engine.devices.reference import elementwise, feeding, masks, shapes, windows  # noqa: F401
from singa.engine.devices.reference.registry import KERNELS
from singa.engine.devices.storage import decode, encode, storage_type
from singa.engine.errors import UserError
from singa.engine.graph.composite import decompose
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.schedule import prune
from singa.engine.home import available_host_bytes


class ReferenceDevice(Device):
    """With `double`, float32 values are kept and computed as float64, for finite differences."""

    name = "reference"

    def __init__(self, options: DeviceOptions | None = None, double: bool = False) -> None:
        precision = options.precision if options else "auto"
        if precision == "tf32":
            raise UserError("tf32 needs an NVIDIA GPU. Use float32 on this device.", ("precision",))
        self.precision = "float32" if precision == "auto" else precision
        self.description = self.setup = f"NumPy {np.__version__}"
        self._double = double

    def optimize(self, graph: Graph) -> Graph:
        graph = prune(decompose(graph, lambda op: False))
        for node in graph.nodes:
            if type(node.op) not in KERNELS and not isinstance(node.op, SelfLowering):
                raise UserError(f"{node.label}: the reference device has no {type(node.op).__name__}.")
        return graph

    def _is_double(self, value: Value) -> bool:
        return self._double and value.dtype == "float32"

    def storage_bytes(self, value: Value) -> int:
        return super().storage_bytes(value) * (2 if self._is_double(value) else 1)

    def available_bytes(self) -> int:
        return available_host_bytes()

    def allocate(self, size: int) -> Array:
        return np.zeros(size, np.uint8)

    def _view(self, buffer: Buffer) -> Array:
        value = buffer.value
        dtype = np.float64 if self._is_double(value) else storage_type(value.dtype)
        view: Array = buffer.block[buffer.offset : buffer.offset + buffer.size].view(dtype)
        return view.reshape(value.shape)

    def write(self, buffer: Buffer, array: Array) -> None:
        stored = array if self._is_double(buffer.value) else encode(array, buffer.value.dtype)
        self._view(buffer)[...] = np.reshape(stored, buffer.value.shape)

    def read(self, buffer: Buffer) -> Array:
        return decode(self._view(buffer).copy(), buffer.value.dtype)

    def lower(self, node: Node, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Launch:
        kernel = KERNELS[type(node.op)]
        views = {value: self._view(buffers[value]) for value in node.values}

        def launch() -> None:
            inputs = [value and decode(views[value], value.dtype) for value in node.inputs]
            with np.errstate(all="ignore"):
                results = kernel(node.op, node, *inputs)
            for value, result in zip(node.outputs, results, strict=True):
                if value is not None:
                    place = buffers[value]
                    if isinstance(result, feeding.Row):
                        place, result = place.rows(result.index, result.index + 1), result.content
                    self.write(place, result)

        return launch


def open_device(number: int, options: DeviceOptions) -> Device:
    return ReferenceDevice(options)


def report() -> list[DeviceReport]:
    return [DeviceReport("reference", True, f"NumPy {np.__version__}; slow, for checking the others")]

"""Graphs bound to a device: first planned, which allocates nothing, then linked to memory and launches."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Buffer, Device, Launch, Reading, SelfLowering
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.memory import MemoryPlan, aligned, plan_memory
from singa.engine.graph.schedule import prune

Key = TypeVar("Key", bound=Hashable)


def _plan_memory(device: Device, nodes: Sequence[Node]) -> MemoryPlan:
    def scratch_bytes(node: Node) -> int:
        return 0 if isinstance(node.op, SelfLowering) or device.is_view(node) else device.scratch_bytes(node)

    return plan_memory(nodes, device.storage_bytes, scratch_bytes, device.is_view)


class Plan(Generic[Key]):
    """Graphs that share their persistent values, and take turns in one block of temporary memory."""

    def __init__(self, device: Device, graphs: Mapping[Key, Graph], also: tuple[Value, ...] = ()) -> None:
        """`also` are persistent values to keep even if no node touches them."""
        self.device = device
        self.graphs = {key: device.optimize(prune(graph)) for key, graph in graphs.items()}
        self.memory = {key: _plan_memory(device, graph.nodes) for key, graph in self.graphs.items()}
        touched = (value for graph in self.graphs.values() for node in graph.nodes for value in node.values)
        self.persistent = [value for value in dict.fromkeys([*touched, *also]) if value.persistent]
        self.persistent_bytes = sum(aligned(device.storage_bytes(value)) for value in self.persistent)
        self.temporary_bytes = max(plan.total_bytes for plan in self.memory.values())

    @property
    def total_bytes(self) -> int:
        return self.persistent_bytes + self.temporary_bytes


class Executable(Generic[Key]):
    """A plan with its memory allocated and each graph lowered to launches."""

    def __init__(self, plan: Plan[Key], lender: "Executable[Hashable] | None" = None) -> None:
        """With a `lender` whose temporary block is large enough, the two share it. They never run at once."""
        self.plan, self.device = plan, plan.device
        self.buffers: dict[Value, Buffer] = {}
        block, offset = self.device.allocate(max(1, plan.persistent_bytes)), 0
        for value in plan.persistent:
            self.buffers[value] = Buffer(block, offset, self.device.storage_bytes(value), value)
            offset += aligned(self.buffers[value].size)
        if lender is not None and lender.plan.temporary_bytes >= plan.temporary_bytes:
            self._temporary: object = lender._temporary
        else:
            self._temporary = self.device.allocate(max(1, plan.temporary_bytes))
        self.places = {key: self._places(key) for key in plan.graphs}
        """Of every value of each graph. A temporary one is there only from its writer to its last reader."""
        self.launches = {key: self._lower(key) for key in plan.graphs}
        self._replays = {
            key: self.device.record([launch for _, launch in launches]) for key, launches in self.launches.items()
        }

    def _places(self, key: Key) -> dict[Value, Buffer]:
        return self.buffers | {
            value: Buffer(self._temporary, offset, self.device.storage_bytes(value), value)
            for value, offset in self.plan.memory[key].offsets.items()
        }

    def _lower(self, key: Key) -> list[tuple[Node, Launch]]:
        device, memory, buffers = self.device, self.plan.memory[key], self.places[key]
        launches = []
        for node in self.plan.graphs[key].nodes:
            if device.is_view(node):
                continue
            if isinstance(node.op, SelfLowering):
                launches.append((node, node.op.lower(node, buffers)))
                continue
            size = device.scratch_bytes(node)
            scratch = Buffer(self._temporary, memory.scratch[node], size, Value((size,), "uint8"))
            launches.append((node, device.lower(node, buffers, scratch)))
        return launches

    def replay(self, key: Key) -> None:
        self._replays[key]()

    def poison(self) -> None:
        """Fills temporary memory with NaNs, which shows up any kernel that counts on what it finds there."""
        size = self.plan.temporary_bytes
        self.device.write(Buffer(self._temporary, 0, size, Value((size,), "uint8")), np.full(size, 0xFF, np.uint8))

    def write(self, value: Value, array: Array) -> None:
        """Fills a persistent value, or its first rows. One that no graph uses is passed over."""
        if value in self.buffers:
            buffer = self.buffers[value]
            self.device.write(buffer if array.size == value.size else buffer.rows(0, len(array)), array)

    def read(self, value: Value) -> Array:
        return self.device.read(self.buffers[value])

    def start_read(self, value: Value, rows: range) -> Reading:
        return self.device.start_read(self.buffers[value].rows(rows.start, rows.stop))

    def load_fixed(self, weights: Weights) -> None:
        """Makes every fixed value from the named weights."""
        sources = {value: make for graph in self.plan.graphs.values() for value, make in graph.sources.items()}
        for value, make in sources.items():
            self.write(value, make(weights))

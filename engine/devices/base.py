"""What a device provides: allocate, copy, lower a node to a launch, replay, synchronise."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from singa.engine.arrays import Array
from singa.engine.graph.core import ITEM_BYTES, DataType, Graph, Node, Op, Value
from singa.engine.graph.ops.shape import Reshape

Precision = Literal["float32", "tf32", "bfloat16", "float16"]

Optimization = Literal[
    "queueing", "capture", "cudnn", "cublas", "unfolding", "staged_uploads",
    "merged_formulas", "shortcut_norm", "pooling_formulas", "pooled_norm", "softmax_casts", "maskless_relu",
    "threads", "winograd",
]  # fmt: skip
"""What a device can do without. `spec.GpuSpec` describes those of GPUs."""

Launch = Callable[[], None]
"""Starts one node's work, after all that was started before. It may return before the work is done."""


@dataclass(frozen=True)
class DeviceOptions:
    precision: Precision | Literal["auto"] = "auto"
    deterministic: bool = False
    """Reruns must give the same bits, so nothing may be chosen by timing."""
    disabled: frozenset[Optimization] = frozenset()


@dataclass(frozen=True)
class Buffer:
    """Where a value lives: `size` bytes at `offset` in a block that `Device.allocate` returned."""

    block: Any
    offset: int
    size: int
    value: Value

    def rows(self, start: int, stop: int) -> "Buffer":
        """Part of a table or a sample store, along its first axis."""
        length, *rest = self.value.shape
        stride = self.size // length
        value = replace(self.value, shape=(stop - start, *rest))
        return Buffer(self.block, self.offset + start * stride, (stop - start) * stride, value)


@dataclass(frozen=True)
class Reading:
    """A copy from the device that may still be on its way."""

    has_arrived: Callable[[], bool]
    result: Callable[[], Array]
    """Waits for it. Call it once."""


@dataclass(frozen=True)
class SelfLowering(Op):
    """An op that no device has a kernel for, such as an exchange between workers. It makes its own launch.

    A device's passes leave it as it is.
    """

    def lower(self, node: Node, buffers: Mapping[Value, Buffer]) -> Launch:
        raise NotImplementedError

    def flops(self, node: Node) -> int:
        return 0


class Device(ABC):
    """Making one is cheap and allocates nothing, so that a job can be checked against it."""

    name: str
    """As `--device` takes it, such as `cuda:0`."""
    description: str
    """The hardware and settings that decide the exact bits of a result."""
    setup: str
    """The hardware, the driver and the libraries, for the report of a fault."""
    serial: str | None = None
    """Tells it from others of its model. Only a device that has one is checked before its first use."""
    precision: Precision
    precisions: tuple[Precision, ...] = ("float32",)
    """Those that it has. `auto` takes the first."""
    ladder: tuple[Optimization | Literal["precision"], ...] = ()
    """Its optimisations, in the order in which its check adds them."""
    asynchronous = False
    """Launches return before their work is done."""

    @property
    def activation_type(self) -> DataType:
        return "float32" if self.precision == "tf32" else self.precision

    def optimize(self, graph: Graph) -> Graph:
        """The device's own passes, which may bring in ops of its own. Raises `UserError` for what it cannot run."""
        return graph

    def storage_bytes(self, value: Value) -> int:
        """With any padding. Except for filters, each index of a table's first axis takes an equal share."""
        return value.size * ITEM_BYTES[value.dtype]

    def is_view(self, node: Node) -> bool:
        """Whether the node only gives its input's memory another shape, and so needs no launch."""
        return isinstance(node.op, Reshape) and not any(value.persistent for value in node.values)

    def scratch_bytes(self, node: Node) -> int:
        """Working space that the node has to itself while it runs. It starts with arbitrary content."""
        return 0

    def kernel_names(self, node: Node) -> list[str]:
        """What the node runs, for the report of a fault."""
        return []

    @abstractmethod
    def available_bytes(self) -> int:
        """How much could be allocated now."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A block of zeros, aligned to `memory.ALIGNMENT`, which is freed with its last reference."""

    @abstractmethod
    def write(self, buffer: Buffer, array: Array) -> None:
        """Stores an array of the value's shape, after earlier launches, converting its type and layout.

        The caller may change the array as soon as this returns.
        """

    @abstractmethod
    def read(self, buffer: Buffer) -> Array:
        """Waits for earlier launches, and returns a copy in the value's shape. 16-bit floats come as float32."""

    def start_read(self, buffer: Buffer) -> Reading:
        """What `read` would give now. An asynchronous device returns at once, and can be given more work."""
        array = self.read(buffer)
        return Reading(lambda: True, lambda: array)

    @abstractmethod
    def lower(self, node: Node, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Launch:
        """Binds a node to its memory. It must leave persistent values as they are."""

    def record(self, launches: Sequence[Launch]) -> Launch:
        """Joins launches into one that replays them in order, as cheaply as the device can.

        Any that `lower` did not make, such as an exchange between workers, is called as it is, in its turn.
        """

        def replay() -> None:
            for launch in launches:
                launch()

        return replay

    def time_launches(self, launches: Sequence[Launch]) -> list[float]:
        """Runs them in order, each alone, and gives the seconds of each."""
        seconds = []
        for launch in launches:
            self.synchronize()
            started = time.perf_counter()
            launch()
            self.synchronize()
            seconds.append(time.perf_counter() - started)
        return seconds

    def synchronize(self) -> None:  # noqa: B027 (a synchronous device has nothing to wait for)
        """Waits for everything that was launched."""


@dataclass(frozen=True)
class DeviceReport:
    """One line of `singa devices`."""

    name: str
    usable: bool
    detail: str
    """What it is, or what is missing and how to mend that."""

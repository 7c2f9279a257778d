"""What a node becomes: kernel calls over values, and working space. It is not yet bound to any memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer
from singa.engine.devices.gpu.layout import divide_up, stored_size
from singa.engine.devices.gpu.source import THREADS, Kernel, Parameter, make_kernel, parameters_of
from singa.engine.graph.core import ITEM_BYTES, Value
from singa.engine.graph.memory import aligned


@dataclass(frozen=True)
class Hardware:
    """What launches are sized for."""

    resident_groups: int
    """How many groups fill the device."""
    is_gpu: bool
    """A GPU hides its memory's latency with unrolled loops. On a CPU they would only take long to compile."""

    @staticmethod
    def gpu(processors: int) -> "Hardware":
        """Batch norm's kernels take up to 80 registers, so three groups fit a processor. More would run as a tail."""
        return Hardware(3 * processors, True)

    def depth(self, wanted: int) -> int:
        """How many loads of each tensor a thread keeps in flight."""
        return wanted if self.is_gpu else 1


@dataclass(frozen=True)
class Jobs:
    """A table that lets one launch work on any number of tensors.

    Each row is stored `copies` times, after the copy's number, so that every group can find a row of its own.
    """

    rows: Sequence[Sequence[Value | int]]
    copies: Sequence[int]

    def bind(self, buffers: Mapping[Value, Buffer]) -> tuple[Array, list[Buffer]]:
        """The table as int64, and the starts of the two blocks that its addresses refer to."""
        places = (buffers[entry] for row in self.rows for entry in row if isinstance(entry, Value))
        blocks = {id(place.block): Buffer(place.block, 0, 0, place.value) for place in places}
        assert len(blocks) <= 2, "a graph's values are in a persistent and a temporary block"
        numbers = {identity: number for number, identity in enumerate(blocks)}

        def resolved(entry: Value | int) -> int:
            return entry if isinstance(entry, int) else buffers[entry].offset | numbers[id(buffers[entry].block)]

        table = np.repeat(np.array([[0, *map(resolved, row)] for row in self.rows], np.int64), self.copies, axis=0)
        table[:, 0] = np.concatenate([np.arange(count) for count in self.copies])
        return table, (2 * list(blocks.values()))[:2]


Argument = Value | float | None


@dataclass(frozen=True)
class Call:
    name: str
    """FILE.KERNEL."""
    groups: int
    arguments: Mapping[str, Argument]
    macros: Mapping[str, object]
    operands: str
    jobs: Jobs | None

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return parameters_of(self.name, self.operands)

    def kernel(self, hardware: Hardware) -> Kernel:
        macros, constants = dict(self.macros), {}
        for parameter in self.parameters:
            given = self.arguments.get(parameter.name)
            if parameter.is_tensor and "UNIT" not in macros:
                macros[f"{parameter.name}_type"] = given.dtype if isinstance(given, Value) else "none"
                macros[f"{parameter.name}_given"] = int(given is not None)
            elif parameter.kind == "FIXED" and hardware.is_gpu:
                constants[parameter.name] = given
        return make_kernel(self.name, self.operands, macros, constants)


@dataclass
class Recipe:
    hardware: Hardware
    calls: list[Call] = field(default_factory=list)
    scratch: dict[Value, int] = field(default_factory=dict)
    """Each piece of working space, with its offset."""
    scratch_bytes: int = 0

    def reserve(self, value: Value) -> Value:
        self.scratch[value] = self.scratch_bytes
        self.scratch_bytes += aligned(stored_size(value) * ITEM_BYTES[value.dtype])
        return value

    def call(
        self,
        path: str,
        groups: int,
        arguments: Mapping[str, Argument],
        macros: Mapping[str, object] | None = None,
        operands: str = "",
        jobs: Jobs | None = None,
    ) -> None:
        """Adds a launch of kernel FILE.NAME. Arguments go by the names in its signature, which may use only some."""
        self.add(Call(path, groups, arguments, macros or {}, operands, jobs))

    def add(self, call: Call) -> None:
        self.calls.append(call)


def groups_for(threads: int) -> int:
    return divide_up(threads, THREADS)


def named(names: str, values: Sequence[Argument]) -> dict[str, Argument]:
    return dict(zip(names.split(), values, strict=True))

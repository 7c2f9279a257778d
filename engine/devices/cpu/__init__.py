"""The processor, through the C in kernels/."""

import contextlib
import itertools
import mmap
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer, Device, DeviceOptions, DeviceReport, Launch, Precision, SelfLowering
from singa.engine.devices.cpu.calls import Call
from singa.engine.devices.cpu.layouts import FILTER_SLACK_BYTES, filter_layout, reorder
from singa.engine.devices.cpu.library import Launches, Library, load_library
from singa.engine.devices.cpu.lowering import LOWERINGS, TAKE_16_BIT_FLOATS, Target
from singa.engine.devices.cpu.passes import (
    compute_again,
    finish_products,
    skip_pooling_losers,
    update_filters_early,
    update_only_used_rows,
    widen_around,
)
from singa.engine.devices.storage import decode, encode, storage_type
from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.fusion import for_kernels
from singa.engine.graph.pooled_norm import fuse_pooled_norms
from singa.engine.home import available_host_bytes, thread_count


class CpuDevice(Device):
    """A block is a NumPy array of bytes."""

    name = "cpu"
    ladder = ("threads", "winograd")

    def __init__(self, library: Library, threads: int, winograd: bool = True, precision: Precision = "float32") -> None:
        self.library, self.threads, self.precision = library, threads, precision
        self.description = f"{_processor_name()}, {library.variant}, {threads} thread{'s' * (threads > 1)}"
        self.setup = self.description
        self._target = Target(library.panel_width, winograd)

    def optimize(self, graph: Graph) -> Graph:
        graph = for_kernels(graph, LOWERINGS)
        for node in graph.nodes:
            if not isinstance(node.op, SelfLowering) and type(node.op) not in LOWERINGS:
                raise UserError(f"{node.label}: the cpu device has no {type(node.op).__name__}.")
        graph = update_only_used_rows(finish_products(graph))
        graph = update_filters_early(fuse_pooled_norms(skip_pooling_losers(compute_again(graph))))
        return widen_around(graph, lambda op: isinstance(op, (*TAKE_16_BIT_FLOATS, SelfLowering)))

    def storage_bytes(self, value: Value) -> int:
        return super().storage_bytes(value) + (FILTER_SLACK_BYTES if value.filter_groups else 0)

    def scratch_bytes(self, node: Node) -> int:
        return max((self.library.scratch_bytes(call, self.threads) for call in self._calls(node)), default=0)

    def available_bytes(self) -> int:
        return available_host_bytes()

    def allocate(self, size: int) -> Array:
        try:
            memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        except OSError as error:
            raise MemoryError(f"Could not allocate {size:,} bytes") from error
        # Kernels walk many rows at once, which small pages make slow.
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        return np.frombuffer(memory, np.uint8)

    def write(self, buffer: Buffer, array: Array) -> None:
        value = buffer.value
        items = encode(array, value.dtype).reshape(value.size)
        if value.filter_groups:
            self._reorder_filter(value, _bytes_of(buffer), items, packing=True)
        else:
            _bytes_of(buffer)[:] = items.view(np.uint8)

    def read(self, buffer: Buffer) -> Array:
        value = buffer.value
        items = np.empty(value.size, storage_type(value.dtype))
        if value.filter_groups:
            self._reorder_filter(value, _bytes_of(buffer), items, packing=False)
        else:
            items.view(np.uint8)[:] = _bytes_of(buffer)
        return decode(items.reshape(value.shape), value.dtype)

    def _reorder_filter(self, value: Value, stored: Array, items: Array, packing: bool) -> None:
        plain, layout = Value(value.shape, value.dtype), filter_layout(value, self.library.panel_width)
        call = reorder(plain, None, value, layout) if packing else reorder(value, layout, plain, None)
        scratch = np.empty(self.library.scratch_bytes(call, self.threads), np.uint8)
        self.library.bind([call], {value: stored, plain: items}, scratch, self.threads)()

    def _calls(self, node: Node) -> list[Call]:
        return LOWERINGS[type(node.op)](node.op, node, self._target)

    def kernel_names(self, node: Node) -> list[str]:
        return [call.kernel for call in self._calls(node)]

    def lower(self, node: Node, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Launch:
        memory = {value: _bytes_of(buffers[value]) for value in node.values}
        return self.library.bind(self._calls(node), memory, _bytes_of(scratch), self.threads)

    def record(self, launches: Sequence[Launch]) -> Launch:
        joined: list[Launch] = []
        for ours, group in itertools.groupby(launches, lambda launch: isinstance(launch, Launches)):
            run = list(group)
            joined += [Launches.joined(cast(list[Launches], run))] if ours else run
        return joined[0] if len(joined) == 1 else super().record(joined)


def _bytes_of(buffer: Buffer) -> Array:
    view: Array = buffer.block[buffer.offset : buffer.offset + buffer.size]
    return view


def _processor_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.machine()


def open_device(number: int, options: DeviceOptions) -> Device:
    if options.precision not in ("auto", "float32", "bfloat16"):
        raise UserError(
            f"The cpu device has float32 and bfloat16, not {options.precision}. Use one of them, or a GPU.",
            ("precision",),
        )
    threads = 1 if "threads" in options.disabled else thread_count()
    precision: Precision = "bfloat16" if options.precision == "bfloat16" else "float32"
    return CpuDevice(load_library(), threads, "winograd" not in options.disabled, precision)


def report() -> list[DeviceReport]:
    try:
        return [DeviceReport("cpu", True, open_device(0, DeviceOptions()).description)]
    except UserError as error:
        return [DeviceReport("cpu", False, str(error))]

"""The `opencl` device: the shared kernels, our own convolution included, through pyopencl."""

import functools
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer, Device, DeviceOptions, DeviceReport, Launch, Reading
from singa.engine.devices.gpu import cache
from singa.engine.devices.gpu.device import BoundArgument, GpuDevice
from singa.engine.devices.gpu.passes import FUSIONS
from singa.engine.devices.gpu.recipe import Hardware
from singa.engine.devices.gpu.source import THREADS, Kernel
from singa.engine.errors import RunError, UserError, import_extra
from singa.engine.graph.core import Node, Value
from singa.engine.home import available_host_bytes

CPU_HARDWARE = Hardware(resident_groups=64, is_gpu=False)
SELF_CACHING_PLATFORMS = ("Portable Computing Language",)
"""PoCL would compile every kernel a second time to hand out its binary."""
MOST_QUEUED_REPLAYS = 8
"""Drivers queue without limit, and each waiting launch holds host memory."""
LARGEST_QUEUED_WRITE = 256 << 20
"""A write is queued from a copy of the array. A larger one waits instead."""


def _pyopencl() -> Any:
    return import_extra("pyopencl", "opencl", "The opencl device")


@contextmanager
def _failures(doing: str) -> Iterator[None]:
    try:
        yield
    except _pyopencl().Error as error:
        raise RunError(f"OpenCL failed while {doing}: {error}") from error


class Session:
    """A context and its queue, with the programs built in it. All precisions of a device share one."""

    def __init__(self, handle: Any) -> None:
        self.cl, self.handle = _pyopencl(), handle
        self.context = self.cl.Context([handle])
        self.queue = self.cl.CommandQueue(self.context)
        self._programs: dict[Kernel, Any] = {}

    def bind(self, kernel: Kernel, groups: int, arguments: Sequence[BoundArgument]) -> Launch:
        if kernel not in self._programs:
            with _failures(f"compiling {kernel.name}"), warnings.catch_warnings():
                warnings.simplefilter("ignore", self.cl.CompilerWarning)
                self._programs[kernel] = self.build(kernel.source("opencl"))
        function = self.cl.Kernel(self._programs[kernel], kernel.name)
        flat: list[object] = []
        for given in arguments:
            if isinstance(given, Buffer):
                flat += [given.block, np.uint64(given.offset)]
            else:
                flat += [None, np.uint64(0)] if given is None else [given]
        function.set_args(*flat)

        # A kernel object does not keep its buffers alive.
        def launch(_buffers: object = flat) -> None:
            self.cl.enqueue_nd_range_kernel(self.queue, function, (groups * THREADS,), (THREADS,))

        return launch

    def build(self, source: str) -> Any:
        handle = self.handle
        if handle.platform.name in SELF_CACHING_PLATFORMS:
            return self.cl.Program(self.context, source).build(cache_dir=False)
        key = f"{handle.platform.version}\n{handle.name}\n{handle.driver_version}\n{source}"
        if (binary := cache.recall(key)) is not None:
            with suppress(self.cl.Error):
                return self.cl.Program(self.context, [handle], [binary]).build()
        program = self.cl.Program(self.context, source).build(cache_dir=False)
        cache.remember(key, bytes(program.binaries[0]))
        return program


@functools.cache
def session_of(handle: Any) -> Session:
    with _failures("opening the device"):
        return Session(handle)


class OpenClDevice(GpuDevice):
    precisions = ("float32", "bfloat16", "float16")
    ladder = ("queueing", *FUSIONS, "precision")

    def __init__(self, number: int, handle: Any, options: DeviceOptions) -> None:
        if options.precision == "tf32":
            raise UserError("tf32 needs the cuda device. Use float32 on opencl.", ("precision",))
        self.cl, self.handle = _pyopencl(), handle
        is_cpu = handle.type & self.cl.device_type.CPU
        hardware = CPU_HARDWARE if is_cpu else Hardware.gpu(handle.max_compute_units)
        super().__init__(f"opencl:{number}", _describe(handle), hardware, options)
        self.setup, self.serial = f"{_describe(handle)}, pyopencl {self.cl.VERSION_TEXT}", self.name
        self._writes: deque[Any] = deque()
        self._replays: deque[Any] = deque()

    @property
    def _session(self) -> Session:
        return session_of(self.handle)

    def available_bytes(self) -> int:
        """OpenCL does not say what is free. A plan takes two blocks, and a device limits the size of each."""
        limit = int(min(self.handle.global_mem_size, 2 * self.handle.max_mem_alloc_size))
        return limit if self.hardware.is_gpu else min(limit, available_host_bytes())

    def allocate(self, size: int) -> Any:
        if size > self.handle.max_mem_alloc_size:
            raise UserError(
                f"{self.name} allows {self.handle.max_mem_alloc_size:,} bytes in one block, and this job needs "
                f"{size:,}. Use a smaller batch.",
                ("data", "batch_size"),
            )
        with _failures(f"allocating {size:,} bytes"):
            block = self.cl.Buffer(self._session.context, self.cl.mem_flags.READ_WRITE, size)
            self.cl.enqueue_fill_buffer(self._session.queue, block, np.uint8(0), 0, size).wait()
        return block

    def _upload(self, buffer: Buffer, content: Array) -> None:
        waits = content.nbytes > LARGEST_QUEUED_WRITE
        with _failures("copying to the device"):
            while self._writes and self._writes[0].command_execution_status <= 0:
                self._writes.popleft()
            source = content if waits else content.copy()
            # The event keeps the copy alive, and dropping it early would wait for the transfer.
            self._writes.append(
                self.cl.enqueue_copy(
                    self._session.queue, buffer.block, source, dst_offset=buffer.offset, is_blocking=waits
                )
            )

    def _download(self, buffer: Buffer) -> Reading:
        content, queue = np.empty(buffer.size, np.uint8), self._session.queue
        with _failures("running"):
            arrival = self.cl.enqueue_copy(queue, content, buffer.block, src_offset=buffer.offset, is_blocking=False)
            queue.flush()

        def result() -> Array:
            with _failures("running"):
                arrival.wait()
            return content

        return Reading(lambda: arrival.command_execution_status <= 0, result)

    def lower(self, node: Node, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Launch:
        recipe = self.recipe(node)
        buffers = self._with_scratch(recipe, buffers, scratch)
        launches: list[Launch] = []
        for call in recipe.calls:
            launches.append(self._session.bind(call.kernel(self.hardware), call.groups, self._arguments(call, buffers)))
            if not self.asynchronous:
                launches.append(functools.partial(self._finish, f"running {call.name} of {node.label}"))
        return super().record(launches)

    def record(self, launches: Sequence[Launch]) -> Launch:
        run = super().record(launches)

        def replay() -> None:
            with _failures("running"):
                run()
                self._replays.append(self.cl.enqueue_marker(self._session.queue))
                self._session.queue.flush()
                if len(self._replays) > MOST_QUEUED_REPLAYS:
                    self._replays.popleft().wait()

        return replay

    def synchronize(self) -> None:
        self._finish("running")

    def _finish(self, doing: str) -> None:
        with _failures(doing):
            self._session.queue.finish()


def _handles() -> list[Any]:
    """Every platform's devices, GPUs first."""
    cl = _pyopencl()
    handles = []
    with suppress(cl.Error):  # No driver is installed.
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # This driver has no device.
                handles += platform.get_devices()
    if not handles:
        raise UserError("No OpenCL driver was found. Install your GPU's, or PoCL (apt install pocl-opencl-icd).")
    return sorted(handles, key=lambda handle: not handle.type & cl.device_type.GPU)


def _describe(handle: Any) -> str:
    return f"{handle.name.strip()}, {handle.platform.name.strip()} {handle.driver_version.strip()}"


def _shortcoming(handle: Any) -> str | None:
    if handle.max_work_group_size < THREADS:
        return f"{handle.name.strip()} runs fewer than {THREADS} threads in a group. Use another device, such as cpu."
    return None


def open_device(number: int, options: DeviceOptions) -> Device:
    handles = _handles()
    if number >= len(handles):
        names = ", ".join(f"opencl:{index}" for index in range(len(handles)))
        raise UserError(f"There is no opencl:{number}. This machine has {names}.", ("device",))
    if shortcoming := _shortcoming(handles[number]):
        raise UserError(shortcoming, ("device",))
    return OpenClDevice(number, handles[number], options)


def report() -> list[DeviceReport]:
    try:
        handles = _handles()
    except UserError as error:
        return [DeviceReport("opencl", False, str(error))]
    return [
        DeviceReport(f"opencl:{number}", not _shortcoming(handle), _shortcoming(handle) or _describe(handle))
        for number, handle in enumerate(handles)
    ]

"""Memory, streams and graph capture on one GPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer, DeviceOptions, Launch
from singa.engine.devices.gpu.cuda.compiler import Compiler
from singa.engine.devices.gpu.cuda.convolution import CudaRecipe, CudnnCall, Step, lower_backward, lower_forward
from singa.engine.devices.gpu.cuda.discovery import AMPERE, Gpu, Libraries
from singa.engine.devices.gpu.cuda.plans import Planner, Plans, Problem
from singa.engine.devices.gpu.cuda.streams import capture, mark
from singa.engine.devices.gpu.cuda.uploads import Uploads
from singa.engine.devices.gpu.device import GpuDevice
from singa.engine.devices.gpu.lowering import LOWERINGS
from singa.engine.devices.gpu.recipe import Call, Hardware
from singa.engine.devices.gpu.source import THREADS
from singa.engine.errors import RunError, UserError
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient

HEADROOM_BYTES = 384 << 20
"""Left free for kernels that cuDNN loads late, captured graphs, and uploads on their way."""


@dataclass(frozen=True)
class StreamLaunch:
    """A launch that only puts work on `CudaDevice.stream`, so `record` may capture it. Any other launch is
    called from the host at every replay."""

    start: Callable[[], None]

    def __call__(self) -> None:
        self.start()


class CudaDevice(GpuDevice):
    def __init__(self, libraries: Libraries, gpu: Gpu, options: DeviceOptions) -> None:
        is_modern = gpu.capability >= AMPERE
        if options.precision in ("tf32", "bfloat16") and not is_modern:
            raise UserError(
                f"{options.precision} needs an Ampere or newer GPU, which {gpu.model} is not. Use float16 or float32.",
                ("precision",),
            )
        self.precision = ("bfloat16" if is_modern else "float32") if options.precision == "auto" else options.precision
        self.name, self.description = gpu.name, f"{gpu.model}, {libraries.versions}"
        self.gpu, self.hardware, self._cuda = gpu, Hardware.gpu(gpu.processors), libraries.cuda
        self._compiler = Compiler(libraries, gpu.capability)
        self._planner = Planner(libraries, self.description, self.precision, options)
        self._is_busy = False

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes this the calling thread's GPU, and turns CUDA's failures into messages."""
        try:
            self._cuda.runtime.setDevice(self.gpu.number)
            yield
        except (self._cuda.runtime.CUDARuntimeError, self._cuda.driver.CUDADriverError) as error:
            raise RunError(f"{self.name} failed: {error}") from error

    @cached_property
    def stream(self) -> Any:
        """The `cupy.cuda.Stream` that orders all launches and copies."""
        with self.current():
            return self._cuda.Stream(non_blocking=True)

    @cached_property
    def _side_stream(self) -> Any:
        return self._cuda.Stream(non_blocking=True)

    @cached_property
    def _uploads(self) -> Uploads:
        return Uploads(self._cuda, self.stream)

    @staticmethod
    def pointer(buffer: Buffer) -> int:
        """The device address of its first byte. Its `size` includes the padding, which holds zeros."""
        return int(buffer.block.ptr) + buffer.offset

    def available_bytes(self) -> int:
        with self.current():
            free, _ = self._cuda.runtime.memGetInfo()
        return max(0, int(free) - HEADROOM_BYTES)

    def allocate(self, size: int) -> Any:
        with self.current():
            block = self._cuda.Memory(size)
            self._cuda.runtime.memsetAsync(block.ptr, 0, size, self.stream.ptr)
        return block

    def _upload(self, buffer: Buffer, content: Array) -> None:
        with self.current():
            self._uploads.send(self.pointer(buffer), content, self._is_busy)

    def _download(self, buffer: Buffer, content: Array) -> None:
        runtime = self._cuda.runtime
        with self.current():
            source = self.pointer(buffer)
            runtime.memcpyAsync(content.ctypes.data, source, buffer.size, runtime.memcpyDeviceToHost, self.stream.ptr)
        self.synchronize()

    def synchronize(self) -> None:
        with self.current():
            self.stream.synchronize()
        self._is_busy = False

    def recipe(self, node: Node) -> CudaRecipe:
        recipe = CudaRecipe(self.hardware)
        if isinstance(node.op, Convolution):
            lower_forward(node.op, node, recipe, self._plans)
        elif isinstance(node.op, ConvolutionGradient):
            lower_backward(node.op, node, recipe, self._plans)
        else:
            LOWERINGS[type(node.op)](node.op, node, recipe)
        return recipe

    def _plans(self, problem: Problem) -> Plans | None:
        with self.current():
            return self._planner.plans(problem, self.stream)

    def lower(self, node: Node, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Launch:
        recipe = self.recipe(node)
        buffers = self._with_scratch(recipe, buffers, scratch)
        with self.current():
            main, side = self.stream, self._side_stream
            first, *second = (
                [self._bind(step, buffers, stream) for step in steps]
                for steps, stream in zip(recipe.branches, (main, side), strict=False)
            )

        def start() -> None:
            with self.current():
                for launches in second:
                    side.wait_event(mark(self._cuda, main))
                    _run(launches)
                _run(first)
                if second:
                    main.wait_event(mark(self._cuda, side))

        return StreamLaunch(start)

    def _bind(self, step: Step, buffers: Mapping[Value, Buffer], stream: Any) -> Launch:
        if isinstance(step, CudnnCall):
            return self._bind_plan(step, buffers, stream)
        return self._bind_kernel(step, buffers, stream)

    def _bind_kernel(self, call: Call, buffers: Mapping[Value, Buffer], stream: Any) -> Launch:
        kernel, bound = call.kernel(self.hardware), self._arguments(call, buffers)
        self._compiler.request(kernel)
        arguments = tuple(
            given if isinstance(given, np.generic) else np.uint64(0 if given is None else self.pointer(given))
            for given in bound
        )

        # Addresses do not keep their memory alive.
        def launch(_buffers: object = bound) -> None:
            self._compiler.function(kernel)((call.groups,), (THREADS,), arguments, stream=stream)

        return launch

    def _bind_plan(self, call: CudnnCall, buffers: Mapping[Value, Buffer], stream: Any) -> Launch:
        pointers = {number: self.pointer(buffers[value]) for number, value in call.tensors.items()}
        workspace, handle = self.pointer(buffers[call.workspace]), self._planner.handle(stream)
        if call.result.persistent:  # Trial runs would overwrite it.
            index = call.plans.candidates[0]
        else:
            stream.wait_event(mark(self._cuda, self.stream))
            index = self._planner.choose(call.plans, pointers, workspace, stream)
            self.stream.wait_event(mark(self._cuda, stream))

        def launch(_buffers: object = buffers) -> None:
            call.plans.run(index, pointers, workspace, handle)

        return launch

    def record(self, launches: Sequence[Launch]) -> Launch:
        """Each run of `StreamLaunch`es becomes one CUDA graph."""
        segments: list[Launch] = []
        with self.current():
            self._compiler.load_all()
            for is_capturable, group in groupby(launches, lambda launch: isinstance(launch, StreamLaunch)):
                run = list(group)
                segments += [self._captured(run)] if is_capturable else run
        return super().record(segments)

    def _captured(self, launches: Sequence[Launch]) -> Launch:
        graph = capture(self.stream, lambda: _run(launches))

        # The graph holds only addresses, and the launches hold the memory.
        def replay(_launches: object = launches) -> None:
            with self.current():
                graph.launch(self.stream)
            self._is_busy = True

        return replay


def _run(launches: Sequence[Launch]) -> None:
    for launch in launches:
        launch()

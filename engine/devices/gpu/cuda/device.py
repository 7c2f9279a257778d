"""Memory, streams and graph capture on one GPU."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, cast

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer, DeviceOptions, Launch, Reading
from singa.engine.devices.gpu.cuda.compiler import Compiler
from singa.engine.devices.gpu.cuda.convolution import CudaRecipe, CudnnCall, Step, lower_backward, lower_forward
from singa.engine.devices.gpu.cuda.copies import Copies
from singa.engine.devices.gpu.cuda.discovery import AMPERE, HOPPER, Gpu, Libraries
from singa.engine.devices.gpu.cuda.overlap import late_finishes, start_updates_early
from singa.engine.devices.gpu.cuda.plans import Planner, Plans, Problem
from singa.engine.devices.gpu.cuda.streams import capture, seconds_of
from singa.engine.devices.gpu.cuda.tasks import Task, run_side_by_side
from singa.engine.devices.gpu.cuda.unfolding import unfold_thin_inputs
from singa.engine.devices.gpu.device import GpuDevice
from singa.engine.devices.gpu.lowering import LOWERINGS
from singa.engine.devices.gpu.recipe import Call, Hardware
from singa.engine.errors import RunError, UserError
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient

HEADROOM_BYTES = 384 << 20
"""Left free for kernels that cuDNN loads late, captured graphs, and uploads on their way."""
SIDE_STREAMS = 7
QUEUEING_SECONDS = 50e-6
"""More than Python takes to launch a graph and record an event."""


@dataclass(frozen=True)
class StreamLaunch:
    """A launch that only puts work on `CudaDevice.stream`, so `record` may capture it. Any other launch is
    called from the host at every replay."""

    start: Callable[[], None]

    def __call__(self) -> None:
        self.start()


@dataclass(frozen=True)
class _NodeLaunch(StreamLaunch):
    """Its tasks say which memory they touch, so in a graph they may run beside their neighbours'."""

    tasks: Sequence[Task]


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
        self._driver, self._has_replayed = libraries.driver, False
        # Hopper's kernels can wait for those before them (see `BEGIN` in cuda.h), and since CUDA 12.3 in a graph too.
        self._starts_early = self._compiler.capability >= HOPPER and self._driver.version >= 12030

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
    def _side_streams(self) -> list[Any]:
        return [self._cuda.Stream(non_blocking=True) for _ in range(SIDE_STREAMS)]

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self._cuda, self.stream)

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
            self._copies.send(self.pointer(buffer), content, self._has_replayed)

    def _download(self, buffer: Buffer) -> Reading:
        with self.current():
            reading = self._copies.fetch(self.pointer(buffer), buffer.size)
        return Reading(self.current()(reading.has_arrived), self.current()(reading.result))

    def synchronize(self) -> None:
        with self.current():
            self.stream.synchronize()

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

    def _own_passes(self, graph: Graph) -> Graph:
        return start_updates_early(unfold_thin_inputs(graph))

    def late_finishes(self, nodes: Sequence[Node]) -> Mapping[Node, int]:
        return late_finishes(nodes)

    def lower(self, node: Node, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Launch:
        recipe = self.recipe(node)
        buffers, changed = self._with_scratch(recipe, buffers, scratch), {*node.writes, *recipe.scratch}
        with self.current():
            tasks = [self._task(step, buffers, changed) for step in recipe.steps]

        def start() -> None:
            with self.current():
                for task in tasks:
                    task.start(self.stream)

        return _NodeLaunch(start, tasks)

    def _task(self, step: Step, buffers: Mapping[Value, Buffer], changed: Set[Value]) -> Task:
        spans = {value: range(at := self.pointer(buffers[value]), at + buffers[value].size) for value in step.values}
        return Task(
            self._bind_plan(step, buffers) if isinstance(step, CudnnCall) else self._bind_kernel(step, buffers),
            [span for value, span in spans.items() if value not in changed],
            [span for value, span in spans.items() if value in changed],
        )

    def _bind_kernel(self, call: Call, buffers: Mapping[Value, Buffer]) -> Callable[[Any], None]:
        kernel, bound = call.kernel(self.hardware), self._arguments(call, buffers)
        self._compiler.request(kernel)
        arguments = tuple(
            given if isinstance(given, np.generic) else np.uint64(0 if given is None else self.pointer(given))
            for given in bound
        )

        # Addresses do not keep their memory alive.
        def start(stream: Any, _buffers: object = bound) -> None:
            self._driver.launch(self._compiler.function(kernel), call.groups, arguments, stream, self._starts_early)

        return start

    def _bind_plan(self, call: CudnnCall, buffers: Mapping[Value, Buffer]) -> Callable[[Any], None]:
        pointers = {number: self.pointer(buffers[value]) for number, value in call.tensors.items()}
        workspace = self.pointer(buffers[call.workspace])
        if call.result.persistent:  # Trial runs would overwrite it.
            index = call.plans.candidates[0]
        else:
            index = self._planner.choose(call.plans, pointers, workspace, self.stream)

        def start(stream: Any, _buffers: object = buffers) -> None:
            call.plans.run(index, pointers, workspace, self._planner.handle(stream))

        return start

    def record(self, launches: Sequence[Launch]) -> Launch:
        """Each run of `StreamLaunch`es becomes one CUDA graph."""
        segments: list[Launch] = []
        with self.current():
            self._compiler.load_all()
            for is_capturable, group in groupby(launches, lambda launch: isinstance(launch, StreamLaunch)):
                run = list(group)
                segments += [self._captured(run)] if is_capturable else run
        return super().record(segments)

    def time_launches(self, launches: Sequence[Launch]) -> list[float]:
        """By the GPU's clock, and as graphs, since Python takes longer to start a small kernel than that to run."""
        if not all(isinstance(launch, _NodeLaunch) for launch in launches):  # An exchange spans several.
            return super().time_launches(launches)
        replays = [self.record([launch]) for launch in launches]
        with self.current():
            # The GPU waits until all are queued, so that none waits for the host.
            self.stream.launch_host_func(time.sleep, QUEUEING_SECONDS * len(replays))
            return seconds_of(self._cuda, self.stream, replays)

    def _captured(self, launches: Sequence[Launch]) -> Launch:
        def work() -> None:
            for are_nodes, group in groupby(launches, lambda launch: isinstance(launch, _NodeLaunch)):
                if are_nodes:
                    tasks = [task for launch in cast("Iterable[_NodeLaunch]", group) for task in launch.tasks]
                    run_side_by_side(self._cuda, tasks, [self.stream, *side_streams])
                else:
                    for launch in group:
                        launch()

        side_streams = self._side_streams
        graph = capture(self.stream, work)
        graph.upload(self.stream)

        # The graph holds only addresses, and the launches hold the memory.
        def replay(_launches: object = launches) -> None:
            with self.current():
                graph.launch(self.stream)
            self._has_replayed = True

        return replay

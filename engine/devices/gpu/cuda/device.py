"""Memory, launches and graph capture on one GPU."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import cupy
import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Buffer, DeviceOptions, Launch, Reading
from singa.engine.devices.gpu.cuda import libraries
from singa.engine.devices.gpu.cuda.cards import AMPERE, Card
from singa.engine.devices.gpu.cuda.compiler import Compiler
from singa.engine.devices.gpu.cuda.convolution import CudaRecipe, CudnnCall, Step, lower_backward, lower_forward
from singa.engine.devices.gpu.cuda.copies import Copies
from singa.engine.devices.gpu.cuda.cublas import WORKSPACE_BYTES, Cublas, CublasCall
from singa.engine.devices.gpu.cuda.libraries import Versions
from singa.engine.devices.gpu.cuda.plans import Planner, Plans, Problem
from singa.engine.devices.gpu.cuda.streams import capture, seconds_of
from singa.engine.devices.gpu.device import GpuDevice
from singa.engine.devices.gpu.lowering import LOWERINGS
from singa.engine.devices.gpu.passes import FUSIONS
from singa.engine.devices.gpu.recipe import Call, Hardware
from singa.engine.devices.gpu.source import THREADS
from singa.engine.errors import RunError, UserError
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.product import MatMul

HEADROOM_BYTES = 384 << 20
"""Left free for kernels that cuDNN loads late, cuBLAS's workspace, captured graphs, and uploads on their way."""
QUEUEING_SECONDS = 50e-6
"""More than Python takes to launch a graph and record an event."""


@dataclass(frozen=True)
class StreamLaunch:
    """A launch that only puts work on `CudaDevice.stream`, so `record` may capture it. Any other launch is
    called from the host at every replay."""

    start: Launch

    def __call__(self) -> None:
        self.start()


class _NodeLaunch(StreamLaunch):
    """It leaves no work on another stream, so it may be captured alone."""


class CudaDevice(GpuDevice):
    ladder = ("queueing", "capture", "cudnn", "cublas", "precision", *FUSIONS, "unfolding", "staged_uploads")

    def __init__(self, versions: Versions, card: Card, options: DeviceOptions) -> None:
        is_modern = card.capability >= AMPERE
        self.precisions = ("bfloat16", "float32", "tf32", "float16") if is_modern else ("float32", "float16")
        if options.precision not in ("auto", *self.precisions):
            raise UserError(
                f"{options.precision} needs an Ampere or newer GPU, which {card.model} is not. Use float16 or float32.",
                ("precision",),
            )
        hardware = f"{card.model}, {versions.compilers}"
        super().__init__(card.name, hardware, Hardware.gpu(card.processors), options)
        self.card, self.setup, self.serial = card, f"{card.summary}, {versions}", card.bus_address
        self._compiler = Compiler(versions, card.capability)
        self._planner = Planner(hardware, self.precision, options)
        self._has_replayed = False

    @contextmanager
    def current(self, doing: str = "") -> Iterator[None]:
        """Makes this the calling thread's GPU, and turns CUDA's failures into messages."""
        try:
            cupy.cuda.runtime.setDevice(self.card.number)
            yield
        except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            raise RunError(f"{self.name} failed{doing}: {error}") from error

    @cached_property
    def stream(self) -> cupy.cuda.Stream:
        """It orders all launches and copies."""
        with self.current():
            return cupy.cuda.Stream(non_blocking=True)

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self.stream)

    @staticmethod
    def pointer(buffer: Buffer) -> int:
        """The device address of its first byte. Its `size` includes the padding, which holds zeros."""
        return int(buffer.block.ptr) + buffer.offset

    def available_bytes(self) -> int:
        with self.current():
            free, _ = cupy.cuda.runtime.memGetInfo()
        return max(0, int(free) - HEADROOM_BYTES)

    def allocate(self, size: int) -> cupy.cuda.Memory:
        with self.current():
            block = cupy.cuda.Memory(size)
            cupy.cuda.runtime.memsetAsync(block.ptr, 0, size, self.stream.ptr)
        return block

    def _upload(self, buffer: Buffer, content: Array) -> None:
        with self.current():
            self._copies.send(self.pointer(buffer), content, self._has_replayed and self.uses("staged_uploads"))

    def _download(self, buffer: Buffer) -> Reading:
        with self.current():
            reading = self._copies.fetch(self.pointer(buffer), buffer.size)
        return Reading(self.current()(reading.has_arrived), self.current()(reading.result))

    def synchronize(self) -> None:
        with self.current():
            self.stream.synchronize()

    def recipe(self, node: Node) -> CudaRecipe:
        recipe = CudaRecipe(self.hardware)
        if isinstance(node.op, Convolution) and self.uses("cudnn"):
            lower_forward(node.op, node, recipe, self._plans)
        elif isinstance(node.op, ConvolutionGradient) and self.uses("cudnn"):
            lower_backward(node.op, node, recipe, self._plans)
        elif isinstance(node.op, MatMul) and self.uses("cublas") and (call := CublasCall.of(node.op, node)):
            recipe.add_product(call)
        else:
            LOWERINGS[type(node.op)](node.op, node, recipe)
        return recipe

    def kernel_names(self, node: Node) -> list[str]:
        return [step.name for step in self.recipe(node).steps]

    def _plans(self, problem: Problem) -> Plans | None:
        with self.current():
            return self._planner.plans(problem, self.stream)

    def lower(self, node: Node, buffers: Mapping[Value, Buffer], scratch: Buffer) -> Launch:
        recipe = self.recipe(node)
        buffers = self._with_scratch(recipe, buffers, scratch)
        with self.current():
            starts = [self._bind(step, buffers) for step in recipe.steps]
        waits = not self.uses("queueing") and not self.uses("capture")
        places = [f" in {step.name} of {node.label}" * waits for step in recipe.steps]

        def launch() -> None:
            for start, place in zip(starts, places, strict=True):
                with self.current(place):
                    start()
                    if waits:
                        self.stream.synchronize()

        return _NodeLaunch(launch)

    def _bind(self, step: Step, buffers: Mapping[Value, Buffer]) -> Launch:
        if isinstance(step, CublasCall):
            return self._bind_product(step, buffers)
        return self._bind_plan(step, buffers) if isinstance(step, CudnnCall) else self._bind_kernel(step, buffers)

    @cached_property
    def _cublas(self) -> Cublas:
        self._cublas_workspace = self.allocate(WORKSPACE_BYTES)
        return Cublas(libraries.load_cublas(), self.stream.ptr, self._cublas_workspace.ptr, self.precision == "tf32")

    def _bind_product(self, call: CublasCall, buffers: Mapping[Value, Buffer]) -> Launch:
        kept = [buffers[value] for value in call.tensors]

        def upload(addresses: Array) -> int:
            kept.append(self._table(addresses.astype(np.int64)))
            return self.pointer(kept[-1])

        run = self._cublas.bind(call, {value: self.pointer(buffers[value]) for value in call.tensors}, upload)
        run()  # It loads its kernels before any capture. The result is a temporary value.

        def start(_buffers: object = kept) -> None:
            run()

        return start

    def _bind_kernel(self, call: Call, buffers: Mapping[Value, Buffer]) -> Launch:
        kernel, bound = call.kernel(self.hardware), self._arguments(call, buffers)
        self._compiler.request(kernel)
        arguments = tuple(
            given if isinstance(given, np.generic) else np.uint64(0 if given is None else self.pointer(given))
            for given in bound
        )

        # Addresses do not keep their memory alive.
        def start(_buffers: object = bound) -> None:
            self._compiler.function(kernel)((call.groups,), (THREADS,), arguments, stream=self.stream)

        return start

    def _bind_plan(self, call: CudnnCall, buffers: Mapping[Value, Buffer]) -> Launch:
        pointers = {number: self.pointer(buffers[value]) for number, value in call.tensors.items()}
        workspace, result = self.pointer(buffers[call.workspace]), buffers[call.tensors[call.result]]
        if result.value.persistent:  # Trial runs must not overwrite it.
            spare = self.allocate(result.size)
            self._planner.choose(call.plans, pointers | {call.result: spare.ptr}, workspace, self.stream)
            self.stream.synchronize()
        else:
            self._planner.choose(call.plans, pointers, workspace, self.stream)

        def start(_buffers: object = buffers) -> None:
            call.plans.run(call.plans.index, pointers, workspace)

        return start

    def record(self, launches: Sequence[Launch]) -> Launch:
        """Each run of `StreamLaunch`es becomes one CUDA graph."""
        segments: list[Launch] = []
        with self.current():
            self._compiler.load_all()
            for is_capturable, group in groupby(launches, lambda launch: isinstance(launch, StreamLaunch)):
                run = list(group)
                segments += [self._captured(run)] if is_capturable and self.uses("capture") else run

        def replay() -> None:
            for segment in segments:
                segment()
            self._has_replayed = True

        return replay

    def time_launches(self, launches: Sequence[Launch]) -> list[float]:
        """By the GPU's clock, and as graphs, since Python takes longer to start a small kernel than that to run."""
        are_nodes = all(isinstance(launch, _NodeLaunch) for launch in launches)  # An exchange spans several.
        if not (are_nodes and self.uses("capture") and self.uses("queueing")):
            return super().time_launches(launches)
        replays = [self.record([launch]) for launch in launches]
        with self.current():
            # The GPU waits until all are queued, so that none waits for the host.
            self.stream.launch_host_func(time.sleep, QUEUEING_SECONDS * len(replays))
            return seconds_of(self.stream, replays)

    def _captured(self, launches: Sequence[Launch]) -> Callable[[], None]:
        graph = capture(self.stream, super().record(launches))
        graph.upload(self.stream)

        # The graph holds only addresses, and the launches hold the memory.
        def replay(_launches: object = launches) -> None:
            with self.current():
                graph.launch(self.stream)
                if not self.uses("queueing"):
                    self.stream.synchronize()

        return replay

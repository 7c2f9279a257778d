"""cuDNN's plans for one pass of a convolution, and the choice among them."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from singa.engine.arrays import Shape
from singa.engine.devices.base import DeviceOptions, Precision
from singa.engine.devices.gpu import cache
from singa.engine.devices.gpu.cuda.discovery import Libraries
from singa.engine.devices.gpu.cuda.streams import milliseconds
from singa.engine.errors import RunError
from singa.engine.graph.core import ITEM_BYTES, DataType
from singa.engine.graph.ops.window import Window

logger = logging.getLogger(__name__)

X, FILTER, Y, BIAS = range(1, 5)
"""The tensors' numbers in cuDNN's graphs. A gradient has the number of its tensor."""
TIMED_PLANS = 4
TIMED_RUNS = 3
SPARE_WORKSPACE = 16 << 20
"""What a rival plan may take even when the first choice needs less."""

_TYPE_NAMES = {"float32": "FLOAT", "bfloat16": "BFLOAT16", "float16": "HALF"}


@dataclass(frozen=True)
class Problem:
    """Shapes are as stored: (N, H, W, C) and (K, R, S, C), with their padding."""

    result: int
    """Which of X, FILTER and Y is computed from the other two."""
    x: Shape
    filters: Shape
    y: Shape
    window: Window
    dtype: DataType
    bias: DataType | None = None
    relu: bool = False

    @property
    def most_workspace(self) -> int:
        """Enough for plans that convert a layout or split a sum, but not for those that unfold the input."""
        return 2 * SPARE_WORKSPACE + 2 * ITEM_BYTES[self.dtype] * sum(map(math.prod, (self.x, self.filters, self.y)))


@dataclass
class Plans:
    graph: Any
    candidates: list[int]
    """Built plans by their index, in the order of cuDNN's preference."""
    workspace_bytes: int
    cache_key: str
    chosen: int | None = None

    def run(self, index: int, pointers: Mapping[int, int], workspace: int, handle: Any) -> None:
        try:
            self.graph.execute_plan_at_index(dict(pointers), workspace, index, handle=handle)
        except RuntimeError as error:
            raise RunError(f"cuDNN failed: {error}") from error


class Planner:
    def __init__(self, libraries: Libraries, description: str, precision: Precision, options: DeviceOptions) -> None:
        self._cuda, self._cudnn, self._description = libraries.cuda, libraries.cudnn, description
        self._precision, self._options = precision, options
        # The frontend raises ValueError for a plan that a note excludes, and RuntimeError for cuDNN's own refusals.
        self._refusals = (self._cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError)
        self._handle: Any = None
        self._known: dict[Problem, Plans | None] = {}

    def handle(self, stream: Any) -> Any:
        """The one handle, which now puts its work on that stream."""
        self._handle = self._handle or self._cudnn.create_handle()
        self._cudnn.set_stream(handle=self._handle, stream=stream.ptr)
        return self._handle

    def plans(self, problem: Problem, stream: Any) -> Plans | None:
        """Plans that compile at run time take seconds each, so they are only a bare convolution's last resort."""
        if problem not in self._known:
            handle = self.handle(stream)
            found = self._search(problem, handle, compiles=False)
            if found is None and problem.bias is None and not problem.relu:
                found = self._search(problem, handle, compiles=True)
                if found is None:
                    logger.warning("cuDNN has no plan for filters %s, so a much slower kernel runs.", problem.filters)
            self._known[problem] = found
        return self._known[problem]

    def choose(self, plans: Plans, pointers: Mapping[int, int], workspace: int, stream: Any) -> int:
        """Runs the candidates on the real tensors, which also lets cuDNN load its kernels before any capture."""
        handle = self.handle(stream)

        def time(index: int) -> float:
            def repeat() -> None:
                for _ in range(TIMED_RUNS):
                    plans.run(index, pointers, workspace, handle)

            try:
                plans.run(index, pointers, workspace, handle)
                return milliseconds(self._cuda, stream, repeat)
            except (RunError, self._cudnn.cudnnGraphNotSupportedError):
                return math.inf

        if plans.chosen is None and len(plans.candidates) > 1:
            plans.chosen = min(plans.candidates, key=time)
            cache.remember(plans.cache_key, str(plans.chosen).encode())
        elif plans.chosen is None:
            plans.chosen = plans.candidates[0]
            plans.run(plans.chosen, pointers, workspace, handle)
        return plans.chosen

    def _search(self, problem: Problem, handle: Any, compiles: bool) -> Plans | None:
        cudnn, notes = self._cudnn, self._unwanted_notes(problem)
        try:
            graph = self._graph(problem, handle)
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            graph.deselect_numeric_notes([getattr(cudnn.numerical_note, note) for note in notes])
            if not compiles:
                graph.deselect_behavior_notes([cudnn.behavior_note.RUNTIME_COMPILATION])
        except self._refusals:
            return None
        try:
            graph.check_support()
        except cudnn.cudnnGraphNotSupportedError:
            return None
        except RuntimeError as error:  # This is no refusal: the library cannot reach the GPU.
            raise RunError(f"cuDNN failed: {error}") from error
        key = f"{self._description}\n{problem}\n{notes}\n{compiles}"
        indices = list(range(graph.get_execution_plan_count()))
        tuned = None if self._options.deterministic else cache.recall(key)
        if tuned is not None:
            indices.sort(key=lambda index: index != int(tuned))
        built = self._built(graph, indices, problem.most_workspace)
        is_settled = compiles or self._options.deterministic or tuned is not None
        needs = dict(islice(built, 1 if is_settled else TIMED_PLANS))
        if not needs:
            return None
        allowed = max(next(iter(needs.values())), SPARE_WORKSPACE)
        needs = {index: need for index, need in needs.items() if need <= allowed}
        return Plans(graph, list(needs), max(needs.values()), key)

    def _built(self, graph: Any, indices: list[int], most_workspace: int) -> Iterator[tuple[int, int]]:
        """The plans that can be built, each with the workspace that it needs."""
        for index in indices:
            try:
                graph.build_plan_at_index(index)
                need = graph.get_workspace_size_plan_at_index(index)
            except self._refusals:
                continue
            if need <= most_workspace:
                yield index, need

    def _unwanted_notes(self, problem: Problem) -> list[str]:
        unwanted = {
            "DOWN_CONVERT_INPUTS": True,
            "REDUCED_PRECISION_REDUCTION": True,
            "TENSOR_CORE": problem.dtype == "float32" and self._precision != "tf32",
            "NONDETERMINISTIC": self._options.deterministic,
            "WINOGRAD": not self._options.winograd,
        }
        return [note for note, is_unwanted in unwanted.items() if is_unwanted]

    def _graph(self, problem: Problem, handle: Any) -> Any:
        types = {dtype: getattr(self._cudnn.data_type, name) for dtype, name in _TYPE_NAMES.items()}
        single, window = types["float32"], problem.window
        graph = self._cudnn.pygraph(
            io_data_type=types[problem.dtype], intermediate_data_type=single, compute_data_type=single, handle=handle
        )
        shapes = {X: problem.x, FILTER: problem.filters, Y: problem.y, BIAS: (1, 1, 1, problem.y[-1])}

        def given(number: int, dtype: DataType = problem.dtype) -> Any:
            dimensions, strides = _described(shapes[number])
            tensor = graph.tensor(dim=dimensions, stride=strides, data_type=types[dtype])
            tensor.set_uid(number)
            return tensor

        geometry = {"stride": list(window.stride), "dilation": list(window.dilation)}
        if window.before == window.after:
            geometry["padding"] = list(window.before)
        else:
            geometry |= {"pre_padding": list(window.before), "post_padding": list(window.after)}
        if problem.result == Y:
            result = graph.conv_fprop(image=given(X), weight=given(FILTER), **geometry)
        elif problem.result == X:
            result = graph.conv_dgrad(loss=given(Y), filter=given(FILTER), **geometry)
        else:
            result = graph.conv_wgrad(image=given(X), loss=given(Y), **geometry)
        dimensions, strides = _described(shapes[problem.result])
        result.set_dim(dimensions).set_stride(strides)
        if problem.bias is not None:
            result = graph.bias(input=result, bias=given(BIAS, problem.bias))
        if problem.relu:
            result = graph.relu(input=result)
        result.set_output(True).set_dim(dimensions).set_stride(strides)
        result.set_data_type(types[problem.dtype]).set_uid(problem.result)
        return graph


def _described(shape: Shape) -> tuple[list[int], list[int]]:
    """cuDNN takes (N, C, H, W) dimensions, with strides that tell the real order."""
    count, height, width, channels = shape
    return [count, channels, height, width], [height * width * channels, 1, width * channels, channels]

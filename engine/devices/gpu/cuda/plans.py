"""cuDNN's plans for one pass of a convolution, and the choice among them."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import cudnn
import cupy

from singa.engine.arrays import Shape
from singa.engine.devices.base import DeviceOptions, Precision
from singa.engine.devices.gpu import cache
from singa.engine.devices.gpu.cuda.streams import capture, seconds_of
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
    bias: bool = False
    """It has the activations' type: no ready-made 16-bit kernel takes a float32 one."""
    relu: bool = False

    @property
    def groups(self) -> int:
        return self.x[-1] // self.filters[-1]

    @property
    def is_depthwise_filter_gradient(self) -> bool:
        """The one pass whose ready-made kernels cuDNN ranks far below those that it compiles."""
        return self.result == FILTER and self.filters[-1] == 1

    @property
    def most_workspace(self) -> int:
        """Enough for plans that convert a layout or split a sum, but not for those that unfold the input."""
        return 2 * SPARE_WORKSPACE + 2 * ITEM_BYTES[self.dtype] * sum(map(math.prod, (self.x, self.filters, self.y)))


@dataclass
class Plans:
    graph: cudnn.pygraph
    handle: cudnn.Handle
    candidates: list[int]
    """Built plans by their index, in the order of cuDNN's preference."""
    workspace_bytes: int
    cache_key: str
    chosen: int | None = None

    @property
    def index(self) -> int:
        return self.candidates[0] if self.chosen is None else self.chosen

    @property
    def name(self) -> str:
        return str(self.graph.get_plan_name_at_index(self.index))

    def run(self, index: int, pointers: Mapping[int, int], workspace: int) -> None:
        try:
            self.graph.execute_plan_at_index(dict(pointers), workspace, index, handle=self.handle)
        except (RuntimeError, cudnn.cudnnGraphNotSupportedError) as error:
            raise RunError(f"cuDNN failed: {error}") from error


class Planner:
    """It has one handle, which stays on the device's one stream."""

    def __init__(self, hardware: str, precision: Precision, options: DeviceOptions) -> None:
        self._hardware, self._precision, self._options = hardware, precision, options
        # The frontend raises ValueError for a plan that a note excludes, and RuntimeError for cuDNN's own refusals.
        self._refusals = (cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError)
        self._handle: cudnn.Handle | None = None
        self._known: dict[Problem, Plans | None] = {}

    def plans(self, problem: Problem, stream: cupy.cuda.Stream) -> Plans | None:
        """A plan that compiles at run time takes about half a second to build, so it is mostly a last resort."""
        if self._handle is None:
            self._handle = _create_handle(stream)
        if problem not in self._known:
            found = self._search(problem, self._handle, compiles=problem.is_depthwise_filter_gradient)
            if found is None and not problem.bias:
                found = self._search(problem, self._handle, compiles=True)
                if found is None:
                    logger.warning("cuDNN has no plan for filters %s, so a much slower kernel runs.", problem.filters)
            self._known[problem] = found
        return self._known[problem]

    def choose(self, plans: Plans, pointers: Mapping[int, int], workspace: int, stream: cupy.cuda.Stream) -> None:
        """Runs the candidates on the real tensors, which also lets cuDNN load its kernels before any capture."""

        def seconds(index: int) -> float:
            def repeat() -> None:
                for _ in range(TIMED_RUNS):
                    plans.run(index, pointers, workspace)

            try:
                plans.run(index, pointers, workspace)
                if "capture" in self._options.disabled:
                    return seconds_of(stream, [repeat])[0]
                # Python takes longer to start a small kernel than the GPU to run it.
                graph = capture(stream, repeat)
                return seconds_of(stream, 2 * [lambda: graph.launch(stream)])[1]
            except (RunError, cupy.cuda.runtime.CUDARuntimeError):
                return math.inf

        if plans.chosen is not None:
            return
        if len(plans.candidates) > 1:
            least, fastest = min((seconds(index), index) for index in plans.candidates)
            if least < math.inf:
                plans.chosen = fastest
                cache.remember(plans.cache_key, str(fastest).encode())
                return
        plans.run(plans.index, pointers, workspace)
        plans.chosen = plans.index

    def _search(self, problem: Problem, handle: cudnn.Handle, compiles: bool) -> Plans | None:
        notes = self._unwanted_notes(problem)
        try:
            graph = _graph(problem, handle)
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            graph.deselect_numeric_notes(notes)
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
        # Without capture the timings are of the host too, so they are not handed on to runs that have it.
        key = f"{self._hardware}\n{problem}\n{notes}\n{compiles}\n{'capture' in self._options.disabled}"
        indices = list(range(graph.get_execution_plan_count()))
        tuned = None if self._options.deterministic else cache.recall(key)
        if tuned is not None:
            indices.sort(key=lambda index: index != int(tuned))
        built = self._built(graph, indices, problem.most_workspace)
        is_settled = self._options.deterministic or tuned is not None
        needs = dict(islice(built, 1 if is_settled else TIMED_PLANS))
        if not needs:
            return None
        allowed = max(next(iter(needs.values())), SPARE_WORKSPACE)
        needs = {index: need for index, need in needs.items() if need <= allowed}
        return Plans(graph, handle, list(needs), max(needs.values()), key)

    def _built(self, graph: cudnn.pygraph, indices: list[int], most_workspace: int) -> Iterator[tuple[int, int]]:
        """The plans that can be built, each with the workspace that it needs. Only the first may be compiled."""
        has_one = False
        for index in indices:
            try:
                notes = graph.get_behavior_notes_for_plan_at_index(index)
                if has_one and cudnn.behavior_note.RUNTIME_COMPILATION in notes:
                    continue
                graph.build_plan_at_index(index)
                need = graph.get_workspace_size_plan_at_index(index)
            except self._refusals:
                continue
            if need <= most_workspace:
                has_one = True
                yield index, need

    def _unwanted_notes(self, problem: Problem) -> list[cudnn.numerical_note]:
        note = cudnn.numerical_note
        unwanted = {
            note.DOWN_CONVERT_INPUTS: True,
            note.REDUCED_PRECISION_REDUCTION: True,
            note.TENSOR_CORE: problem.dtype == "float32" and self._precision != "tf32",
            note.NONDETERMINISTIC: self._options.deterministic,
            note.WINOGRAD: "winograd" in self._options.disabled,
        }
        return [one for one, is_unwanted in unwanted.items() if is_unwanted]


def _create_handle(stream: cupy.cuda.Stream) -> cudnn.Handle:
    try:
        handle: cudnn.Handle = cudnn.create_handle()
        cudnn.set_stream(handle=handle, stream=stream.ptr)
    except RuntimeError as error:
        raise RunError(f"cuDNN could not start: {error}") from error
    return handle


def _graph(problem: Problem, handle: cudnn.Handle) -> cudnn.pygraph:
    single, window = cudnn.data_type.FLOAT, problem.window
    dtype = {"float32": single, "bfloat16": cudnn.data_type.BFLOAT16, "float16": cudnn.data_type.HALF}[problem.dtype]
    graph = cudnn.pygraph(io_data_type=dtype, intermediate_data_type=single, compute_data_type=single, handle=handle)
    shapes = {X: problem.x, FILTER: problem.filters, Y: problem.y, BIAS: (1, 1, 1, problem.y[-1])}

    def given(number: int) -> cudnn.Tensor:
        dimensions, strides = _described(shapes[number])
        tensor = graph.tensor(dim=dimensions, stride=strides, data_type=dtype)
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
    if problem.bias:
        result = graph.bias(input=result, bias=given(BIAS))
    if problem.relu:
        result = graph.relu(input=result)
    result.set_output(True).set_dim(dimensions).set_stride(strides)
    result.set_data_type(dtype).set_uid(problem.result)
    return graph


def _described(shape: Shape) -> tuple[list[int], list[int]]:
    """cuDNN takes (N, C, H, W) dimensions, with strides that tell the real order."""
    count, height, width, channels = shape
    return [count, channels, height, width], [height * width * channels, 1, width * channels, channels]

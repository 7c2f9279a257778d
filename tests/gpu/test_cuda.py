"""The Python of the cuda device, on the mock."""

import os
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from gpu import mock_cuda
from gpu.mock_cuda.cudnn import COMPILING, HUGE, PLAIN, QUICK_BUT_VARYING, QUICKEST

from singa.engine.devices import open_device
from singa.engine.devices.base import Buffer, DeviceOptions
from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.gpu import cuda
from singa.engine.errors import RunError, UserError
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.ops.convolution import Convolution
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.ops.window import Window
from support.compare import Compiled, assert_matches_reference
from support.op_cases import CASES
from support.random_graphs import random_graph


def opened(precision="bfloat16", **options):
    return open_device("cuda", DeviceOptions(precision, **options))


def plans_replayed(mocks, device, case="conv-3x3"):
    compiled = Compiled(CASES[case], device)
    device.synchronize()
    mocks.cudnn.runs.clear()
    compiled.run()
    return [plan for _, plan in mocks.cudnn.runs]


def accumulator(device, size):
    """Each replay adds `term` to `total`."""
    term, total, graph = Value((size,), persistent=True), Value((size,), persistent=True), Graph()
    assign(graph, total, lambda old, new: old + new, total, term)
    return Executable(Plan(device, {"add": graph})), term, total


@pytest.mark.parametrize("name", CASES)
def test_op_matches_reference(mocks, name):
    assert_matches_reference(CASES[name], opened())


@pytest.mark.parametrize(
    ("precision", "deterministic", "plan"),
    [("bfloat16", False, QUICKEST), ("bfloat16", True, QUICKEST), ("tf32", False, QUICKEST), ("float32", False, PLAIN)],
)
def test_plans_suit_the_precision(mocks, precision, deterministic, plan):
    assert plans_replayed(mocks, opened(precision, deterministic=deterministic)) == [plan] * 3


def test_a_timed_choice_is_kept_but_never_used_by_a_deterministic_run(mocks, monkeypatch, tmp_path):
    monkeypatch.setenv("SINGA_HOME", str(tmp_path))
    mocks.cudnn.offer = lambda graph: [PLAIN, QUICK_BUT_VARYING, QUICKEST]
    assert plans_replayed(mocks, opened()) == [QUICKEST] * 3
    mocks.cuda.get_elapsed_time = lambda start, end: pytest.fail("timed again")
    assert plans_replayed(mocks, opened()) == [QUICKEST] * 3
    assert plans_replayed(mocks, opened(deterministic=True)) == [PLAIN] * 3


@pytest.mark.parametrize("is_ready_made", [True, False])
def test_a_bias_is_fused_in_the_activations_type_where_nothing_has_to_be_compiled(mocks, is_ready_made):
    if not is_ready_made:
        mocks.cudnn.offer = lambda graph: [COMPILING] if graph.biases else [PLAIN]
    assert_matches_reference(CASES["dense-relu"], opened())
    ran = {(it.biases and it.biases.data_type, it.rectifies) for it, _ in mocks.cudnn.runs if it.kind == "y"}
    assert ran == {("bfloat16", True) if is_ready_made else (None, False)}


def test_depthwise_passes_stay_bare_and_only_the_filter_gradient_compiles_one_plan(mocks, monkeypatch, tmp_path):
    monkeypatch.setenv("SINGA_HOME", str(tmp_path))
    assert plans_replayed(mocks, opened(), "conv-depthwise") == [PLAIN, PLAIN, COMPILING]
    assert not any(graph.biases for graph, _ in mocks.cudnn.runs)
    assert mocks.cudnn.built.count(COMPILING) == 1


@pytest.mark.parametrize(("offered", "ran"), [([COMPILING], [COMPILING] * 3), ([HUGE], []), ([], [])])
def test_without_a_ready_plan_cudnn_compiles_one_or_our_kernels_run(mocks, offered, ran):
    mocks.cudnn.offer = lambda graph: offered
    assert_matches_reference(CASES["conv-uneven"], opened())
    assert plans_replayed(mocks, opened(), "conv-uneven") == ran


def test_falling_back_on_our_convolution_is_said(mocks, caplog):
    mocks.cudnn.offer = lambda graph: []
    Compiled(CASES["conv-3x3"], opened())
    assert "cuDNN has no plan" in caplog.text


def test_a_broken_cudnn_is_a_message_and_not_a_slow_run(mocks, monkeypatch):
    monkeypatch.setattr(mock_cuda.cudnn.Graph, "check_support", lambda graph: unloadable())
    with pytest.raises(RunError, match="cuDNN failed: Unable to find symbol"):
        Compiled(CASES["conv-3x3"], opened())


@pytest.mark.parametrize("case", ["conv-one-channel", "conv-1x1", "conv-uneven", "dense"])
def test_odd_channel_counts_stay_on_cudnn(mocks, case):
    assert plans_replayed(mocks, opened(), case) == [QUICKEST] * 3


def test_planning_allocates_nothing(mocks):
    compiled = Compiled(CASES["residual-blocks"], open_device("reference", DeviceOptions("bfloat16")))
    assert Plan(opened(), compiled.executable.plan.graphs).total_bytes > 0
    assert not mocks.cuda.blocks and not mocks.cuda.pinned


def test_a_step_is_one_graph_and_host_launches_split_it(mocks):
    from singa.engine.devices.gpu.cuda.device import StreamLaunch

    device = opened()
    executable, term, total = accumulator(device, 3)
    executable.write(term, np.ones(3))
    ((_, add),), seen = executable.launches["add"], []

    def exchange():
        seen.append(executable.read(total)[0])
        executable.write(total, executable.read(total) * 10)

    def clear_term():
        mocks.cuda.memsetAsync(device.pointer(executable.buffers[term]), 0, 4, device.stream.ptr)

    replay = device.record([add, add, exchange, add, StreamLaunch(clear_term), add])
    assert not executable.read(total).any(), "capturing runs nothing"
    replay()
    assert (seen, mocks.cuda.graph_launches, executable.read(total).tolist()) == ([2], 2, [21, 22, 22])


@pytest.mark.parametrize("size", [5, 100_000])
def test_writes_keep_their_place_among_steps_without_waiting(mocks, size):
    executable, term, total = accumulator(opened(), size)
    array = np.zeros(size, np.float32)
    for power in range(4):
        array[:] = 10**power
        executable.write(term, array)
        executable.replay("add")
    array[:] = np.nan
    assert mocks.cuda.synchronizations == 0
    assert (executable.read(total) == 1111).all()
    streams = {stream for kind, stream in mocks.cuda.copies if kind == mocks.cuda.memcpyHostToDevice}
    assert len(streams) == (2 if size > 5 else 1)


@pytest.mark.parametrize("gpu_is_full", [False, True])
def test_a_long_write_goes_through_bounded_pinned_memory(mocks, monkeypatch, gpu_is_full):
    monkeypatch.setattr(f"{cuda.__name__}.copies.LARGEST_SLOT", 256 << 10)
    monkeypatch.setattr(f"{cuda.__name__}.copies.MOST_PINNED_BYTES", 512 << 10)
    executable, term, _ = accumulator(opened(), 2**19)
    executable.replay("add")
    if gpu_is_full:
        mocks.cuda.memory_bytes = sum(mocks.cuda.blocks.values())
    executable.write(term, np.arange(2**19))
    assert sum(mocks.cuda.pinned.values()) == 512 << 10
    np.testing.assert_array_equal(executable.read(term), np.arange(2**19))


def test_running_out_of_memory_is_a_message(mocks):
    with pytest.raises(RunError, match=r"cuda:0 failed: .*out of memory"):
        opened().allocate(1 << 40)


def test_a_plan_that_fails_is_passed_over_and_the_last_failure_is_a_message(mocks, monkeypatch, tmp_path):
    monkeypatch.setenv("SINGA_HOME", str(tmp_path))
    mocks.cudnn.failing = [QUICKEST]
    assert plans_replayed(mocks, opened()) == [PLAIN, PLAIN, QUICK_BUT_VARYING]
    with pytest.raises(RunError, match="cuDNN failed: CUDNN_STATUS_EXECUTION_FAILED"):
        plans_replayed(mocks, opened(deterministic=True))


def test_memory_starts_as_zeros(mocks):
    device = opened()
    assert not device.read(Buffer(device.allocate(99), 0, 99, Value((99,), "uint8"))).any()


def test_kernels_are_cached_and_a_bad_cache_is_harmless(mocks, monkeypatch, tmp_path):
    def compilations():
        mocks.cuda.nvrtc.compiled.clear()
        executable, term, total = accumulator(opened(), 1)
        executable.write(term, np.ones(1))
        executable.replay("add")
        assert executable.read(total) == 1
        return len(mocks.cuda.nvrtc.compiled)

    monkeypatch.setenv("SINGA_HOME", str(tmp_path))
    assert (compilations(), compilations()) == (1, 0)
    (entry,) = (tmp_path / "kernels").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert (compilations(), compilations()) == (1, 0)
    monkeypatch.setenv("SINGA_HOME", str(entry))  # A file, so nothing can be made under it.
    assert (compilations(), compilations()) == (1, 1)


def test_each_gpu_is_reported_and_gets_its_own_precision_and_target(monkeypatch):
    mocks = mock_cuda.install(monkeypatch, capabilities=(75, 120, 61))
    assert [(line.name, line.usable) for line in cuda.report()] == [
        ("cuda:0", True),
        ("cuda:1", True),
        ("cuda:2", False),
    ]
    for number, precision, target in [(0, "float32", "sm_75"), (1, "bfloat16", "compute_90")]:
        device = cuda.open_device(number, DeviceOptions())
        accumulator(device, 1)
        assert (device.precision, mocks.cuda.current) == (precision, number)
        assert mocks.cuda.nvrtc.compiled[-1][1] == f"-arch={target}"
    refusals = [(0, "bfloat16", "needs an Ampere"), (0, "tf32", "needs an Ampere"), (2, "auto", "too old")]
    for number, precision, message in [*refusals, (3, "auto", "no cuda:3. This machine has cuda:0, cuda:1, cuda:2")]:
        with pytest.raises(UserError, match=message):
            cuda.open_device(number, DeviceOptions(precision))


def test_the_frontend_is_told_which_runtime_was_loaded(monkeypatch):
    mock_cuda.install(monkeypatch)
    opened()
    assert os.environ["CUDNN_FRONTEND_CUDART_LIB_NAME"] == "libcudart.so.12"


def unloadable():
    raise RuntimeError("Unable to find symbol\nin the library")


@pytest.mark.parametrize(
    ("driver", "damage", "cure"),
    [
        (0, lambda mocks: None, "No NVIDIA driver"),
        (11080, lambda mocks: None, "only CUDA 11.8. Update it"),
        (12040, lambda mocks: sys.modules.update(cupy=None), r'needs CuPy.*pip install "\.\[cuda12\]"'),
        (13010, lambda mocks: sys.modules.update(cudnn=None), r'needs cuDNN.*pip install "\.\[cuda12\]"'),
        (12040, lambda mocks: setattr(mocks.cuda, "version", 13000), r"only 12.4.*uninstall cupy-cuda13x.*\[cuda12\]"),
        (12080, lambda mocks: setattr(mocks.cuda.nvrtc, "getVersion", lambda: (13, 5)), "CUDA 12, but NVRTC is 13"),
        (12080, lambda mocks: setattr(mocks.cuda, "get_local_runtime_version", lambda: 13000), "runtime is 13"),
        (12040, lambda mocks: setattr(mocks.cuda.nvrtc, "getVersion", unloadable), "could not load NVRTC"),
        (12040, lambda mocks: setattr(mocks.cuda, "get_local_runtime_version", unloadable), "load the CUDA runtime"),
        (12040, lambda mocks: setattr(mocks.cudnn, "backend_version", unloadable), "could not load cuDNN"),
        (12040, lambda mocks: setattr(mocks.cudnn, "version", 8907), "needs cuDNN 9"),
        (12040, lambda mocks: setattr(mocks.cuda, "capabilities", ()), "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_what_is_missing_gets_a_one_line_cure(monkeypatch, driver, damage, cure):
    damage(mock_cuda.install(monkeypatch, driver=driver))
    with pytest.raises(UserError, match=cure) as caught:
        cuda.open_device(0, DeviceOptions())
    (line,) = cuda.report()
    assert not line.usable and line.detail == str(caught.value) and "\n" not in line.detail


def test_ops_are_timed_by_the_gpus_clock(mocks):
    compiled = Compiled(CASES["conv-3x3"], opened())
    nodes, launches = zip(*compiled.executable.launches["case"], strict=True)
    seconds = dict(zip(nodes, compiled.executable.device.time_launches(launches), strict=True))
    timed = {type(node.op).__name__: time for node, time in seconds.items() if time}
    one_pass = QUICKEST.milliseconds / 1000
    assert timed == pytest.approx({"Convolution": one_pass, "ConvolutionGradient": 2 * one_pass})


def test_an_error_inside_a_capture_is_the_one_that_is_raised(mocks):
    from singa.engine.devices.gpu.cuda.streams import capture, mark

    stream = opened().stream

    def fork_and_fail():
        other.wait_event(mark(stream))
        raise RunError("the cause")

    other = mocks.cuda.Stream(non_blocking=True)
    with pytest.raises(RunError, match="the cause"):
        capture(stream, fork_and_fail)
    assert not mocks.cuda.is_capturing


def test_a_plan_that_cannot_be_captured_loses_the_timing(mocks, monkeypatch, tmp_path):
    def execute(graph, tensors, workspace, index, handle):
        if graph.plans[index] is QUICKEST and mocks.cuda.is_capturing:
            raise mocks.cuda.CUDARuntimeError("cudaErrorStreamCaptureUnsupported")
        usual(graph, tensors, workspace, index, handle)

    usual = mock_cuda.cudnn.Graph.execute_plan_at_index
    monkeypatch.setattr(mock_cuda.cudnn.Graph, "execute_plan_at_index", execute)
    monkeypatch.setenv("SINGA_HOME", str(tmp_path))
    assert plans_replayed(mocks, opened()) == [PLAIN, PLAIN, QUICK_BUT_VARYING]


def test_a_step_has_one_stream(mocks):
    plans_replayed(mocks, opened(), "residual-blocks")
    assert len(mocks.cuda.streams) == 1


def test_a_plan_with_a_persistent_result_runs_once_before_capture_and_leaves_it_alone(mocks):
    x, filters = Value((2, 4, 4, 8)), Value((8, 1, 1, 8), persistent=True, filter_groups=1)
    result, graph = Value(x.shape, persistent=True), Graph()
    assign(graph, x, lambda old: old + 1, result)
    graph.nodes.append(Node(Convolution(Window((1, 1))), (x, filters, None), (result,)))
    executable = Executable(Plan(opened("float32"), {"step": graph}))
    assert not executable.read(result).any() and len(mocks.cudnn.runs) == 1


def test_nccl_is_asked_for_only_where_it_has_wheels():
    from packaging.requirements import Requirement

    extras = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for requirement in map(Requirement, extras["cuda12"] + extras["cuda13"]):
        assert {"==", "<="} & {bound.operator for bound in requirement.specifier}
        on_windows = requirement.marker is None or requirement.marker.evaluate({"sys_platform": "win32"})
        assert on_windows == ("nccl" not in requirement.name)


@pytest.mark.parametrize("seed", range(18, 30))
def test_random_graphs_match_the_reference(mocks, seed):
    assert_matches_reference(random_graph(seed), opened("float32"), tolerance=1e-4)


@pytest.mark.parametrize(("case", "calls"), [("matmul", {"strided"}), ("matmul-transposed", {"listed", "strided"})])
def test_products_go_to_cublas_unless_it_is_switched_off(mocks, case, calls):
    assert_matches_reference(CASES[case], opened(disabled=frozenset(["cublas"])))
    assert not mocks.cublas.calls
    assert_matches_reference(CASES[case], opened())
    assert set(mocks.cublas.calls) == calls

"""The ladder of `singa devices --check` and the check at first use, with faults planted in kernels and streams."""

import itertools
import re
from importlib.resources import files
from pathlib import Path

import pytest
from gpu import mock_cuda
from gpu.planted import sitecustomize

from singa.engine import devices
from singa.engine.devices import open_device
from singa.engine.devices.base import DeviceOptions
from singa.engine.devices.gpu.passes import FUSIONS
from singa.engine.devices.gpu.source import Kernel
from singa.engine.errors import RunError
from singa.engine.trainer.trainer import plan_step
from singa_cli.job.loader import load_job
from singa_cli.selfcheck import server, trials
from singa_cli.selfcheck.first_use import open_checked_device
from singa_cli.selfcheck.small_step import STAGE, SmallStep
from singa_cli.training.compiled_job import device_for
from support.devices import NAMES, device_or_skip
from support.training import singa, write_job, write_pictures

needs_opencl = pytest.mark.skipif("opencl" not in NAMES, reason="Name opencl in SINGA_TEST_DEVICES")


@pytest.fixture(autouse=True)
def no_verdicts(tmp_path, monkeypatch, private_home):
    """Compiled kernels are shared with the other tests, and verdicts are not."""
    from singa.engine.home import singa_home

    (kernels := singa_home() / "kernels").mkdir(exist_ok=True)
    (tmp_path / "kernels").symlink_to(kernels)
    monkeypatch.setenv("SINGA_HOME", str(tmp_path))
    monkeypatch.setattr(devices, "_NVIDIA_DRIVER_SIGNS", [tmp_path])
    times = itertools.count(1)
    monkeypatch.setattr(server, "_step_seconds", lambda *_: next(times))  # The mock's trials run in this process.


@pytest.fixture
def plant(monkeypatch):
    def plant(fault):
        monkeypatch.setenv("PLANTED", fault)
        monkeypatch.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent))
        monkeypatch.setattr(Kernel, "source", sitecustomize.planted_source)

    return plant


@pytest.fixture
def job(tmp_path):
    write_pictures(tmp_path / "data.npz")
    return [write_job(tmp_path / "job.yaml", train={"steps": 2}), "--out", tmp_path / "run", "--json"]


def small_step_on(device):
    """Each node's kernels and the shapes that they work on."""
    nodes = plan_step(SmallStep(device.activation_type).step, device).graphs[STAGE].nodes
    return [(device.kernel_names(node), [(value.shape, value.dtype) for value in node.values]) for node in nodes]


def test_the_small_step_runs_every_kernel_and_offers_something_to_every_pass(mocks):
    sources = [path for path in (files("singa.engine.devices.gpu") / "kernels").iterdir() if path.name.endswith(".cl")]
    kernels = {name for path in sources for name in re.findall(r"^KERNEL (\w+)", path.read_text(), re.MULTILINE)}
    ours = small_step_on(open_device("cuda", DeviceOptions(disabled=frozenset(["cudnn", "cublas"]))))
    assert {name.partition(".")[2] for names, _ in ours for name in names} == kernels
    whole = small_step_on(open_device("cuda", DeviceOptions()))
    for name in (*FUSIONS, "unfolding", "cudnn", "cublas"):
        assert small_step_on(open_device("cuda", DeviceOptions(disabled=frozenset([name])))) != whole, name


def test_the_ladder_adds_one_optimisation_a_rung_and_times_each(mocks, capsys):
    status, (result,), _ = singa(capsys, "devices", "--check", "--device", "cuda", "--json")
    assert (status, result["passed"]) == (0, True)
    assert [rung["name"] for rung in result["rungs"]] == [
        *("plain", "queueing", "capture", "cudnn", "cublas", "bfloat16", *FUSIONS, "unfolding", "staged_uploads"),
        *("float32", "tf32", "float16"),
    ]
    plain, queueing, *_ = result["rungs"]
    assert queueing["gain"] == pytest.approx(plain["step_ms"] / queueing["step_ms"])


def test_the_cpu_has_a_ladder_too(capsys):
    device_or_skip("cpu")
    status, text, _ = singa(capsys, "devices", "--check", "--device", "cpu")
    assert status == 0 and re.search(r"(?s)plain +passes.*winograd +passes.*times as fast.*cpu passes", text)


@pytest.mark.parametrize("device", ["cuda", pytest.param("opencl", marks=needs_opencl)])
@pytest.mark.parametrize(
    ("fault", "node"), [("plain", "AveragePool of avg_pool1"), ("merged_formulas", "ElementwiseMany")]
)
def test_the_ladder_names_the_rung_and_node_of_a_wrong_kernel(request, plant, capsys, device, fault, node):
    if device == "cuda":
        request.getfixturevalue("mocks")
    plant(fault)
    status, text, _ = singa(capsys, "devices", "--check", "--device", device)
    place = "in plain mode" if fault == "plain" else f"on the rung {fault}"
    assert status == 1 and re.search(rf"{device}:0 first fails {place}, at node \d+ of \d+, {node}", text), text
    assert text.count("FAILS") == 1


def test_auto_takes_the_cpu_when_plain_mode_is_wrong_and_a_named_gpu_stops(mocks, plant, job, capsys):
    plant("plain")
    status, _, errors = singa(capsys, "train", *job, "--device", "cuda")
    assert status == 1 and "even in plain mode" in errors and "AveragePool" in errors and not job[2].exists()
    status, result, errors = singa(capsys, "train", *job)
    assert (status, result["device"]) == (0, "cpu") and "The CPU is used instead" in errors


@pytest.mark.parametrize(
    ("device", "fault"), [("auto", "unfolding"), pytest.param("opencl", "merged_formulas", marks=needs_opencl)]
)
def test_training_goes_without_the_optimisation_that_is_wrong(request, plant, job, capsys, device, fault):
    if device == "auto":
        request.getfixturevalue("mocks")
    plant(fault)
    status, result, errors = singa(capsys, "train", *job, "--device", device)
    assert (status, result["device"]) == (0, device.replace("auto", "cuda") + ":0")
    assert " ".join(errors.split()).count(f"It runs without {fault}.") == 1
    chosen = open_checked_device(device, DeviceOptions())
    assert [name for name in chosen.ladder if name != "precision" and not chosen.uses(name)] == [fault]


def test_a_missing_wait_is_laid_to_the_optimisation_that_needs_it(mocks, monkeypatch):
    monkeypatch.setattr(mock_cuda.cupy.Stream, "wait_event", lambda stream, event: None)
    device = open_checked_device("cuda", DeviceOptions())
    assert not device.uses("staged_uploads") and device.uses("capture")


def test_a_verdict_is_kept_until_the_libraries_or_the_card_change(monkeypatch):
    mocks, tried = mock_cuda.install(monkeypatch, (90, 90)), []
    monkeypatch.setattr(trials.TrialRunner, "run", lambda _, trial: tried.append(trial.device) or trials.Outcome())
    for name in ("cuda:0", "cuda:0", "cuda:1"):
        open_checked_device(name, DeviceOptions())
    mocks.cudnn.version += 1
    open_checked_device("cuda:0", DeviceOptions())
    assert tried == ["cuda:0", "cuda:1", "cuda:0"]


def test_an_error_that_may_pass_is_not_kept_as_a_verdict(mocks):
    mocks.cuda.memory_bytes, whole = 1000, mocks.cuda.memory_bytes
    device = open_device("cuda", DeviceOptions())
    with pytest.raises(RunError, match="out of memory"):
        open_checked_device("cuda", DeviceOptions())
    mocks.cuda.memory_bytes = whole
    assert open_checked_device("cuda", DeviceOptions()).description == device.description


@needs_opencl
@pytest.mark.parametrize(("fault", "words"), [("crash", "ended with signal 9"), ("hang", "had not finished after 5 s")])
def test_a_crash_or_a_hang_stays_in_the_checks_own_process(monkeypatch, fault, words):
    monkeypatch.setenv("PLANTED", fault)
    monkeypatch.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent))
    monkeypatch.setattr(trials, "SILENCE_SECONDS", 5 if fault == "hang" else 300)
    with trials.TrialRunner() as runner:
        assert words in runner.run(trials.Trial("opencl", DeviceOptions())).fault.problem


def test_plain_mode_is_float32_on_our_kernels_with_a_wait_after_each_launch(mocks):
    def device_with(*settings):
        return device_for(load_job("quickstart", ["device=cuda", *settings]).job)

    device = device_with("gpu.plain=true")
    trainer = SmallStep(device.activation_type).trainer(device)
    launches = sum(len(device.kernel_names(node)) for node, _ in trainer.executable.launches[STAGE])
    before = mocks.cuda.synchronizations
    trainer.executable.replay(STAGE)
    assert (device.precision, mocks.cuda.synchronizations - before) == ("float32", launches)
    assert not mocks.cudnn.runs and not mocks.cuda.graph_launches
    switched = device_with("gpu.plain=true", "gpu.cudnn=true")
    assert [name for name in switched.ladder if name != "precision" and switched.uses(name)] == ["cudnn"]
    assert device_with("gpu.capture=false").description.endswith("without capture")

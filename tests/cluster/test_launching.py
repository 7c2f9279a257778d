"""Real commands: their output, signals, and workers that fail."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from singa_cli.cluster.launchers import local_environment, local_launcher
from support.training import write_job, write_pictures

PLUGIN = """
import os
from pathlib import Path
from singa_cli import api
from singa_cli.cluster.launchers import launched_rank, launched_size

class Doubling(api.Activation, type="doubling"):
    "Twice the input."
    def formula(self, x):
        return 2 * x

if launched_size() > 1:
    Path(f"pid-{launched_rank()}").write_text(str(os.getpid()))
if launched_rank() == 1 and (method := os.environ.get("BREAK")):
    from singa.engine.trainer.trainer import Trainer
    setattr(Trainer, method, lambda *_, **__: 1 / 0)
if launched_rank() == 1 and os.environ.get("SLOW_LIBRARY"):
    import ctypes
    from singa.engine.devices import cpu
    def load_slowly(load=cpu.load_library):
        cpu.load_library = load
        ctypes.PyDLL(None).sleep(3)  # It holds Python's lock, as the loading of cuDNN does.
        return load()
    cpu.load_library = load_slowly
"""
LAUNCHES = ["workers", "mpiexec"]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Run:
    def __init__(self, launch, *arguments, **environment):
        singa = [sys.executable, "-m", "singa_cli", *arguments, "--plugin", "parts.py", "--json"]
        self.process = subprocess.Popen(
            [*singa, "--workers", "2"] if launch == "workers" else [*local_launcher(2), *singa],
            env=local_environment() | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def pids(self):
        return [int(path.read_text()) for path in sorted(Path().glob("pid-*"))]

    def training(self):
        wait_until(lambda: Path("runs/job/last.safetensors").exists() or self.process.poll() is not None)
        return self

    def end(self):
        out, errors = self.process.communicate(timeout=60)
        wait_until(lambda: not any(map(is_running, self.pids())))
        return self.process.returncode, out, errors


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts two workers, by default on a job that does not end by itself."""
    monkeypatch.chdir(tmp_path)
    write_pictures(tmp_path / "data.npz")
    write_job(tmp_path / "job.yaml", net={"layers": ["flatten", "doubling", "dense"]}, train={"steps": 10**6})
    Path("parts.py").write_text(PLUGIN)
    runs = []

    def started(launch, *arguments, command="train", **environment):
        runs.append(Run(launch, command, "job.yaml", *arguments, **environment))
        return runs[-1]

    yield started
    for run in runs:
        run.process.kill()


def test_sigterm_to_one_worker_saves_all_and_only_the_leader_speaks(start):
    run = start("mpiexec", "cluster.mode=partial_update").training()
    os.kill(run.pids()[1], signal.SIGTERM)
    status, out, errors = run.end()
    assert status == 128 + signal.SIGTERM and json.loads(out)["status"] == "interrupted"
    assert errors.count("Training ") == errors.count(f"saved after step {json.loads(out)['step']:,}") == 1


def test_ctrl_c_reaches_the_workers(start):
    run = start("workers").training()
    assert any(line.startswith("epoch") for line in run.process.stderr)
    run.process.send_signal(signal.SIGINT)
    status, out, _ = run.end()
    assert status == 128 + signal.SIGINT and json.loads(out)["status"] == "interrupted"


def test_workers_do_not_outlive_their_command(start):
    run = start("workers").training()
    run.process.kill()
    assert run.end()[0] == -signal.SIGKILL and len(run.pids()) == 2


@pytest.mark.parametrize("launch", LAUNCHES)
def test_dead_worker_is_named(start, launch):
    run = start(launch).training()
    os.kill(run.pids()[1], signal.SIGKILL)
    status, _, errors = run.end()
    assert status == 1 if launch == "workers" else status != 0
    assert errors.count("Error: ") == errors.count("Error: Worker 1 on") == 1 and "died" in errors


@pytest.mark.parametrize(("launch", "method"), [("workers", "_launch"), ("mpiexec", "_collect")])
def test_raising_worker_is_named(start, launch, method):
    """In `_launch` the other worker is left waiting for gradients. In `_collect` it can be told."""
    status, _, errors = start(launch, BREAK=method).end()
    assert status == 1 and errors.count("Error: Worker 1 on") == errors.count("ZeroDivisionError") == 1


def test_a_worker_that_is_loading_its_device_is_not_taken_for_silent(start):
    status, _, errors = start("workers", "train.steps=2", SINGA_WORKER_TIMEOUT="1", SLOW_LIBRARY="1").end()
    assert status == 0, errors


def test_silent_worker_is_named(start):
    run = start("workers", SINGA_WORKER_TIMEOUT="2").training()
    os.kill(run.pids()[1], signal.SIGSTOP)
    status, _, errors = run.end()
    assert status == 1 and "Error: Worker 1 on" in errors and "has not answered worker 0 for 2 s" in errors


@pytest.mark.parametrize(
    ("launch", "mistake", "message"),
    [("workers", "data.batch_size=500", "batch of 500 is larger"), ("mpiexec", "--nonsense", "No such option")],
)
def test_mistake_is_printed_once(start, launch, mistake, message):
    status, out, errors = start(launch, mistake).end()
    assert (status, out, errors.count(message)) == (2, "", 1) and "Worker" not in errors
    assert not Path("runs").exists()


def test_benchmark_reports_scaling(start):
    status, out, _ = start("workers", "--steps", "3", "--ops", command="benchmark").end()
    result = json.loads(out)
    assert (status, result["workers"], result["batch_size"]) == (0, 2, 8)
    assert result["bytes_sent_per_step"] == 4 * (3 * 8 * 8 + 1) * 3
    efficiency = result["samples_per_second"] / (2 * result["one_worker_samples_per_second"])
    assert result["scaling_efficiency"] == pytest.approx(efficiency) and result["waiting_ms"] > 0
    assert {"Send", "Receive"} <= {op["op"] for op in result["ops"]}

"""However a run is stopped, the same command ends with the bits of a run that never was."""

import errno
import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest

from support.training import LAYERS, assert_same_bits, last_tensors, singa, start_singa, write_job, write_pictures

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

RUN = Path("runs/job")


def write_eventful_job(folder, epochs, **changes):
    write_pictures(folder / "data.npz", dtype="uint8")
    return write_job(
        folder / "job.yaml",
        data={"augment": [{"type": "random_crop", "padding": 1}, "flip", "mixup"]},
        net={"layers": [*LAYERS[:-1], "dropout", LAYERS[-1]]},
        updater={"type": "adam", "schedule": {"type": "cosine", "steps": 500}, "ema": 0.9},
        train={"epochs": epochs, "early_stopping": {"patience": 10_000}},
        snapshot={"every_steps": 3},
        log={"every_steps": 1, "report": False, "tensorboard": False},
        **changes,
    )


def finish(*arguments):
    process = start_singa("train", "job.yaml", *arguments)
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors


def assert_equals_unbroken_run(unbroken=Path("unbroken")):
    assert_same_bits(last_tensors(RUN), last_tensors(unbroken))
    assert (RUN / "metrics.jsonl").read_text() == (unbroken / "metrics.jsonl").read_text()
    assert sorted(path.name for path in RUN.iterdir()) == sorted(path.name for path in unbroken.iterdir())


def start_until(lines):
    """Starts the run, and returns once its log has that many lines."""
    process, log, deadline = start_singa("train", "job.yaml"), RUN / "metrics.jsonl", time.monotonic() + 120
    while not log.exists() or log.read_bytes().count(b"\n") < lines:
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return process


def logged_lines():
    log = RUN / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["SIGKILL", "SIGTERM"])
def test_twenty_signals_at_random_moments(tmp_path, number):
    """A save every third step takes most of this run's time, so many of the signals land in one."""
    write_eventful_job(tmp_path, epochs=100_000)
    moments = random.Random(number)
    for _ in range(20):
        process = start_until(logged_lines() + moments.randint(1, 12))
        time.sleep(moments.uniform(0, 0.004))
        process.send_signal(number)
        errors = process.communicate(timeout=60)[1]
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number), errors
        assert "Warning" not in errors
    length = f"train.steps={logged_lines() + 10}"
    finish(length)
    finish(length, "--out", "unbroken")
    assert_equals_unbroken_run()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGUSR1], ids=lambda number: number.name)
def test_signal_saves_the_step_that_was_reached(tmp_path, capsys, number):
    write_eventful_job(tmp_path, epochs=100_000)
    process = start_until(5)
    process.send_signal(number)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    step = singa(capsys, "eval", RUN / "last.safetensors", "--json")[1]["step"]
    assert f"Stopped and saved after step {step:,}" in errors


def test_second_interrupt_leaves_at_once(monkeypatch):
    from singa_cli.training.signals import catching_signals

    statuses = []
    monkeypatch.setattr(os, "_exit", statuses.append)
    with catching_signals() as stop:
        signal.raise_signal(signal.SIGINT)
        assert (stop(), statuses) == (True, [])
        signal.raise_signal(signal.SIGINT)
    assert statuses == [130]


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_disk_that_fills_twenty_times(tmp_path, capsys, monkeypatch, precision):
    """Space runs out at a random write: the file is cut short, and the system reports it."""
    write_eventful_job(tmp_path, epochs=20, precision=precision, device="reference")
    assert singa(capsys, "train", "job.yaml", "--out", "unbroken")[0] == 0
    moments, real_fsync, room = random.Random(0), os.fsync, [0]

    def fsync(descriptor):
        room[0] -= 1
        if room[0] < 0:
            name = Path(f"/proc/self/fd/{descriptor}")
            if name.is_file() and name.resolve().suffix == ".partial":
                os.ftruncate(descriptor, name.stat().st_size // 2)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        for _ in range(20):
            room[0] = moments.randint(0, 14)
            status, _, errors = singa(capsys, "train", "job.yaml")
            assert status == 1
            assert "No space left" in errors
            assert "Falling back" not in errors
    assert singa(capsys, "train", "job.yaml")[0] == 0
    assert_equals_unbroken_run()

"""Users' own files are never moved, deleted, unlinked or made public."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from singa_cli import api
from singa_cli.actions.train import train
from singa_cli.job.loader import load_job
from singa_cli.store import log
from singa_cli.training.events import Evaluated
from support.training import singa, write_job


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path / "job.yaml", log={"tensorboard": False})


@pytest.mark.parametrize("name", ["job.yaml", "report.html", "metrics.jsonl", "last.safetensors", "test.json"])
def test_a_restart_leaves_a_file_that_only_has_a_runs_name(job, name, capsys):
    Path("mine").mkdir()
    Path("mine", name).write_text("precious")
    status, _, errors = singa(capsys, "train", job, "--out", "mine", "--restart")
    assert (status, Path("mine", name).read_text()) == (2, "precious") and name in errors


def test_only_our_own_leftovers_are_cleared(job):
    Path("run").mkdir()
    for name in (".backup.tar.partial", ".last.safetensors.old.partial", ".last.safetensors.123.partial"):
        Path("run", name).touch()
    api.train(job, out="run")
    assert sorted(path.name for path in Path("run").glob(".*.partial")) == [
        ".backup.tar.partial",
        ".last.safetensors.old.partial",
    ]


def test_private_files_stay_private_and_links_stay_links(job, capsys):
    api.train(job, ["data.test=0.1"], out="run")
    Path("published.csv").touch()
    Path("out.csv").symlink_to("published.csv")
    for path in (Path("published.csv"), *Path("run").iterdir()):
        path.chmod(0o600)
    api.train("run", ["train.epochs=3"])
    assert singa(capsys, "predict", "run", "data.npz", "--output", "out.csv")[0] == 0
    assert Path("out.csv").is_symlink() and Path("published.csv").read_text().startswith("input,")
    assert {path.stat().st_mode & 0o777 for path in (Path("published.csv"), *Path("run").iterdir())} == {0o600}
    Path("published.csv").chmod(0o400)
    assert "write-protected" in singa(capsys, "predict", "run", "data.npz", "--output", "out.csv")[2]


def test_a_run_whose_folder_was_replaced_stops(job):
    def replace_folder(event):
        if isinstance(event, Evaluated) and not Path("run/last.safetensors").exists():
            shutil.rmtree("run")
            shutil.copytree("other", "run")

    api.train(job, ["seed=1"], out="other")
    with pytest.raises(api.RunError, match="deleted or replaced"):
        train(load_job(job), Path("run"), observer=replace_folder)
    assert all(path.read_bytes() == Path("run", path.name).read_bytes() for path in Path("other").iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
@pytest.mark.parametrize("command", ["predict run data.npz --output out/p.csv", "export run out/w.safetensors"])
def test_a_signal_leaves_no_half_written_file(job, command, number):
    api.train(job, ["train.steps=1"], out="run")
    code = "import os, sys, signal; signal.signal(2, signal.default_int_handler)\n"
    code += f"os.fsync = lambda _: os.kill(os.getpid(), {int(number)})\n"
    code += "from singa_cli.main import main; sys.exit(main())"
    assert subprocess.run([sys.executable, "-c", code, *command.split()], check=False).returncode == 128 + number
    assert not list(Path("out").iterdir())


def test_resuming_does_not_read_the_log(job, monkeypatch):
    api.train(job, ["log.report=false"], out="run")
    before = Path("run/metrics.jsonl").read_text()
    Path("run/metrics.jsonl").write_text(before + '{"step": 99}\n{"torn')
    monkeypatch.setattr(log, "read_log", None)
    api.train("run", ["train.epochs=3"])
    after = Path("run/metrics.jsonl").read_text()
    assert after.startswith(before) and "99}" not in after and "torn" not in after


def test_a_tilde_and_variables_in_paths(job, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    assert singa(capsys, "train", job, "data.source=${SCRATCH}/data.npz", "--out=~/run")[0] == 0
    assert Path("home/run/last.safetensors").exists() and not Path("~").exists()
    assert "$NOWHERE, which is not set" in singa(capsys, "check", job, "data.source=$NOWHERE/data.npz")[2]


def test_a_closed_stdout_is_no_crash():
    done = subprocess.run(
        [sys.executable, "-m", "singa_cli", "list"], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1), check=False
    )
    assert done.returncode == 0 and b"Traceback" not in done.stderr


def test_a_limit_on_the_address_space_is_known_before_the_first_step(job):
    import resource

    command = [sys.executable, "-m", "singa_cli", "check", job, "net.layers.0.filters=400000", "--device", "cpu"]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2),
        check=False,
    )
    assert done.returncode == 2 and "This job needs" in done.stderr

"""What a snapshot says of where things are."""

import shutil
from pathlib import Path

import pytest

from singa.engine.formats.tensors import read_metadata
from singa_cli import api
from support.training import write_job, write_pictures


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "secret-user" / "project"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    write_pictures("data.npz")
    write_pictures("held.npz", seed=1)
    write_job(Path("job.yaml"), data={"validation": "held.npz"}, train={"epochs": 1})
    return folder


def stored(run):
    return str(read_metadata(Path(run, "last.safetensors")))


@pytest.mark.parametrize("out", ["runs/job", "../beside", "../../far/away"])
def test_no_untyped_folder_is_named_and_the_data_is_found_from_anywhere(project, out, monkeypatch):
    first = api.train("job.yaml", out=out)
    assert "secret-user" not in stored(out)
    run = first.run.resolve()
    monkeypatch.chdir("/")
    assert api.evaluate(run).metrics == first.metrics
    assert api.train(run, ["train.epochs=2"]).step == 24
    assert "secret-user" not in stored(run)


def test_a_typed_path_stays_through_resumes_and_serves_a_lone_snapshot(project, tmp_path, monkeypatch):
    typed = [f"data.source={project}/data.npz", f"data.validation={project}/held.npz"]
    api.train("job.yaml", typed, out="run")
    result = api.train("run", ["train.epochs=2"])
    monkeypatch.chdir(tmp_path)
    assert api.evaluate(shutil.copy(project / "run/best.safetensors", "net.safetensors")).metrics == result.metrics


def test_a_lone_snapshot_finds_the_data_from_the_project(project):
    result = api.train("job.yaml")
    assert api.evaluate(shutil.copy(result.snapshot, "net.safetensors")).metrics == result.metrics


@pytest.mark.parametrize("job", ["job.yaml", "runs/job"])
def test_a_moved_project_resumes(project, tmp_path, monkeypatch, job):
    api.train("job.yaml")
    monkeypatch.chdir(project.rename(tmp_path / "renamed"))
    result = api.train(job, ["train.epochs=2"])
    assert (result.run.resolve(), result.step) == (Path("runs/job").resolve(), 24)

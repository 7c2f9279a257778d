"""What commit 0b292b6 stored opens in every later release. The projects are not where they were made."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

from singa_cli import api

FIXTURES = Path(__file__).parent / "format-1"


@pytest.fixture(autouse=True, params=sorted(path.name for path in FIXTURES.iterdir()))
def project(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / request.param, tmp_path / "moved"))


def assert_holds(found, expected, tolerance=1e-6):
    """`found` may have further keys."""
    if isinstance(expected, dict):
        for key in expected:
            assert_holds(found[key], expected[key], tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair, tolerance)
    else:
        assert found == (pytest.approx(expected, rel=tolerance, abs=tolerance) if type(expected) is float else expected)


@pytest.mark.parametrize("run", ["finished", "interrupted"])
def test_a_run_evaluates_and_predicts_as_it_did(run):
    source = yaml.safe_load(Path("job.yaml").read_text())["data"]["source"]
    predictions = [asdict(one) for one in api.predict(run, source, device="reference")]
    found = asdict(api.evaluate(run, device="reference")) | {"predictions": predictions}
    assert_holds(found, json.loads(Path("said.json").read_text())[run])


@pytest.mark.parametrize("job", ["job.yaml", "interrupted"])
def test_an_interrupted_run_ends_where_the_unbroken_one_did(job):
    assert api.train(job, out="interrupted").status == "finished"
    resumed, unbroken = (load_file(f"{run}/last.safetensors") for run in ("interrupted", "finished"))
    assert resumed.keys() == unbroken.keys()
    for name, tensor in unbroken.items():
        np.testing.assert_allclose(resumed[name], tensor, rtol=1e-4, atol=1e-5, err_msg=name)
    logs = (Path(run, "metrics.jsonl").read_text().splitlines() for run in ("interrupted", "finished"))
    assert_holds(*([json.loads(line) for line in log] for log in logs), tolerance=1e-4)


def test_a_finished_run_is_finished_and_can_go_on():
    assert api.train("job.yaml", out="finished").status == "already_finished"
    assert api.train("finished", ["train.epochs=4", "log.report=true"]).step == 16
    assert Path("finished/report.html").exists()

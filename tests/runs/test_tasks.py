"""Every task either works with each feature, or `singa check` refuses the pair with its reason."""

import json
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from cluster.scenarios import run_each
from PIL import Image

from singa.datasets.spec import DataSpec
from singa_cli import api
from singa_cli.actions.workers import run_on_workers
from support.in_folder import singa  # noqa: F401
from support.masks import write_masked
from support.training import assert_same_bits, last_tensors

TASKS = [task for task in get_args(DataSpec.model_fields["task"].annotation) if task != "auto"]
MLP = {"type": "mlp", "hidden": [8]}
PARTS = {
    "classification": ({"source": "rows.csv", "target": "kind"}, {"type": "tabm", "hidden": [8], "ensemble": 2}),
    "multi_label": ({"source": "rows.csv", "target": "tags"}, MLP),
    "regression": ({"source": "rows.csv", "target": "b"}, {"type": "realmlp", "hidden": [8], "ensemble": 2}),
    "forecast": ({"source": "rows.csv", "target": "b", "time": "day", "length": 4, "horizon": 2}, MLP),
    "language_model": ({"source": "text.txt", "length": 8}, {"type": "gpt", "units": 8, "depth": 1, "heads": 2}),
    "segmentation": ({"source": "set"}, {"type": "unet", "width": 4, "depth": 1}),
    "reconstruction": ({"source": "data.npz"}, {"type": "autoencoder", "hidden": [8], "code": 2}),
    "generation": ({"source": "data.npz"}, {"type": "gan", "generator": [8], "critic": [8], "noise": 4}),
}
REFUSED = {("language_model", "folds"): "no folds", ("generation", "sweep"): "cannot be ranked"}
every_task = pytest.mark.parametrize("task", TASKS)


@pytest.fixture(autouse=True)
def files(pictures):
    random, days = np.random.default_rng(0), np.datetime64("2024-01-01") + np.arange(120)
    rows = (
        f"{day},{a:.3f},{a + random.normal():.3f},{'pq'[int(a > 0)]},{random.choice(['x;y', 'y', 'x;z', 'z'])}\n"
        for day, a in zip(days, random.normal(size=120), strict=True)
    )
    Path("rows.csv").write_text("day,a,b,kind,tags\n" + "".join(rows))
    Path("text.txt").write_text("".join(random.choice(["to be ", "or not ", "that is "], 400)))
    write_masked()


def job_of(task, steps=4, **keys):
    data, model = PARTS[task]
    data = data | {"task": task, "batch_size": 4}
    job = {"data": data, "net": {"model": model}, "updater": "adam", "train": {"steps": steps, "deterministic": True}}
    Path("job.yaml").write_text(json.dumps(job | {"log": {"report": False}} | keys))
    return json.loads(Path("job.yaml").read_text())


@every_task
def test_it_resumes_to_the_same_bits_on_each_device_and_agrees_with_the_reference(task, device):
    train = partial(api.train, device=device.name)
    for steps, out in ((4, "whole"), (2, "resumed"), (4, "resumed")):
        train(job_of(task, steps), out=out)
    assert_same_bits(last_tensors(Path("whole")), last_tensors(Path("resumed")))
    assert api.evaluate("whole/last.safetensors", device="reference").metrics["loss"] == pytest.approx(
        api.evaluate("whole/last.safetensors", device=device.name).metrics["loss"], rel=1e-4
    )


def test_two_workers_train_each_as_one_does(subtests):
    pytest.importorskip("mpi4py")
    jobs = {task: job_of(task, cluster={"sync_batch_norm": True}, updater="sgd") for task in TASKS}
    shared = run_on_workers(2, partial(run_each, {task: (job, Path(task, "two")) for task, job in jobs.items()}))
    for task, job in jobs.items():
        with subtests.test(task):
            assert shared[task].metrics["loss"] == pytest.approx(api.train(job).metrics["loss"], rel=1e-3)


@every_task
def test_folds(task, singa):  # noqa: F811
    job_of(task)
    if reason := REFUSED.get((task, "folds")):
        assert reason in singa("check", "job.yaml", "data.fold={number: 1, of: 2}", fails=True)
        assert reason in singa("train", "job.yaml", "--folds", 2, fails=True)
        return
    result = singa("train", "job.yaml", "--folds", 2)
    assert result["mean"]["loss"] == pytest.approx(np.mean([fold["loss"] for fold in result["folds"]]))
    assert singa("eval", result["run"])["samples"] == result["samples"]


@every_task
def test_a_sweep_and_a_comparison(task, singa):  # noqa: F811
    pytest.importorskip("optuna")
    job_of(task, sweep={"space": {"updater.learning_rate": [1e-6, 1e-2]}})
    if reason := REFUSED.get((task, "sweep")):
        assert reason in singa("check", "job.yaml", fails=True) and reason in singa("sweep", "job.yaml", fails=True)
        return
    result = singa("sweep", "job.yaml")
    assert [one["state"] for one in result["trials"]] == ["complete"] * 2 and result["best"]["test_metrics"]
    runs = singa("compare", result["run"], singa("train", "job.yaml")["run"])["runs"]
    assert runs[0]["metrics"] == result["best"]["metrics"] and sum(one["p_value"] is not None for one in runs) == 1


@every_task
def test_the_export_and_the_loaded_model_agree_with_the_commands(task, singa):  # noqa: F811
    pytest.importorskip("onnxruntime")
    run = api.train(job_of(task)).run
    assert singa("export", run, "net.onnx")["difference"] < 1e-4
    model, source = api.load(run), Path(PARTS[task][0]["source"])
    if task == "generation":
        (made,) = singa("generate", run, "--count", 1, "--seed", 1, "--output", "made")
        np.testing.assert_array_equal(model.generate(seed=1)[0].picture, Image.open(made["file"]))
        return
    items = [{key: value for key, value in item.items() if key != "mask"} for item in model.predict(source)]
    assert items and items == singa("predict", run, source)

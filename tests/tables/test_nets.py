"""RealMLP and TabM, the figures that an analyst reports, and the export that takes raw columns."""

import csv
from pathlib import Path

import numpy as np
import pytest

from singa.engine.nn.ranking import Ranking
from support.compare import assert_close
from support.peers import peer
from support.training import assert_same_bits, last_tensors, write_job


def write_shops(name="shops.csv", count=3000, seed=0, rare=0.5):
    """Only the shop, of which there are 300, and the size tell the outcome."""
    random = np.random.default_rng(seed)
    shops, sizes = random.integers(300, size=count), random.normal(size=count).round(3)
    is_hit = random.random(count) < 1 / (1 + (1 / rare - 1) * np.exp(-4 * (shops % 2 - 0.5) - sizes))
    days = np.datetime64("2020-01-01") + random.integers(900, size=count)
    rows = zip(shops, sizes, random.random(count).round(2), days, is_hit, strict=True)
    lines = [
        f"S{shop},{size},{noise if noise > 0.1 else ''},{day},{'hit' if hit else 'miss'}"
        for shop, size, noise, day, hit in rows
    ]
    Path(name).write_text("\n".join(["shop,size,noise,day,y", *lines]))
    return is_hit


def job(model="realmlp", **blocks):
    net = {"model": {"type": model, "hidden": [16], "ensemble": 2}}
    data = {"source": "shops.csv", "target": "y", "batch_size": 100, "split_by": "none", "test": 0.1}
    usual = {
        "updater": {"type": "adamw", "learning_rate": 0.01},
        "train": {"epochs": 4},
        "metrics": ["accuracy", "auc", "average_precision"],
    }
    write_job(Path("job.yaml"), data=data, net=net, **usual | blocks)


@pytest.mark.parametrize("model", ["realmlp", "tabm"])
def test_it_learns_every_category_and_resumes_exactly(singa, model, device):
    write_shops(), job(model, device=device.name)
    assert singa("train", "job.yaml", "--out", "whole")["test_metrics"]["auc"] > 0.85
    for epochs in (2, 4):
        singa("train", "job.yaml", f"train.epochs={epochs}", "--out", "parts")
    assert_same_bits(last_tensors(Path("parts")), last_tensors(Path("whole")))
    assert last_tensors(Path("whole"))["embedding.categories"].shape[0] > 290
    importance = singa("eval", "whole", "--importance")["importance"]
    assert list(importance)[:2] == ["shop", "size"] and abs(importance["noise"]) < 0.02


def test_each_member_has_its_own_loss(singa):
    """Trained on the mean's loss, members could be wrong in opposite ways."""
    np.savez("data.npz", x=np.zeros((4, 1), np.float32), y=np.array([1.5, 2.5, 3.5, 4.5], np.float32))
    layers = [{"type": "column_embedding", "ensemble": 3}, {"type": "member_dense", "name": "head"}, "member_mean"]
    data = {"normalize": "none", "validation": "none", "batch_size": 4}
    write_job(Path("job.yaml"), data=data, net={"layers": layers}, updater={"learning_rate": 1}, train={"steps": 40})
    singa("train", "job.yaml", "--out", "run")
    assert_close(last_tensors(Path("run"))["head.bias"], np.full(3, 3.0), 1e-5)


@pytest.mark.peer
def test_figures_are_scikit_learns(singa):
    metrics = peer("sklearn.metrics")
    write_shops(rare=0.2), job()
    singa("train", "job.yaml", "--out", "run")
    is_hit = write_shops("new.csv", 500, 1, 0.2)
    scores = [one["scores"]["hit"] for one in singa("predict", "run", "new.csv")]
    result = singa("eval", "run", "--data", "new.csv")
    assert result["metrics"]["auc"] == pytest.approx(metrics.roc_auc_score(is_hit, scores), abs=1e-4)
    assert result["metrics"]["average_precision"] == pytest.approx(
        metrics.average_precision_score(is_hit, scores), abs=1e-4
    )
    assert result["baseline"]["auc"] == 0.5 and result["intervals"]["auc"][0] < result["metrics"]["auc"]
    tied, weights = Ranking(np.round(scores, 1), is_hit), np.arange(500) % 3
    assert tied.auc(weights) == pytest.approx(metrics.roc_auc_score(is_hit, tied.log_odds, sample_weight=weights))
    singa("train", "job.yaml", "data.target=size", "metrics=[r2]", "--out", "sizes")
    true, said = np.loadtxt("new.csv", delimiter=",", skiprows=1, usecols=1), singa("predict", "sizes", "new.csv")
    expected = metrics.r2_score(true, [one["value"] for one in said])
    assert singa("eval", "sizes", "--data", "new.csv")["metrics"]["r2"] == pytest.approx(expected, abs=1e-5)


def test_a_threshold_changes_answers_and_no_score(singa):
    write_shops(rare=0.01), job(metrics=["accuracy", "recall", "auc"], snapshot={"best_metric": "loss"})
    singa("train", "job.yaml", "--out", "plain")
    trained = singa("train", "job.yaml", "evaluation.threshold=auto", "log.report=true", "--out", "run")
    measured = singa("eval", "run")
    assert measured["metrics"] == trained["metrics"] and (threshold := measured["threshold"]["hit"]) < 0.5
    assert singa("eval", "run", "--split", "test")["metrics"] == trained["test_metrics"]
    is_hit, plain = write_shops("new.csv", 2000, 1, 0.01), singa("predict", "plain", "new.csv")
    said = singa("predict", "run", "new.csv", "--output", "out.csv")
    assert [one["scores"] for one in said] == [one["scores"] for one in plain]
    found = np.array([one["label"] == "hit" for one in said])
    assert found.tolist() == [one["scores"]["hit"] >= threshold for one in said]
    assert found.tolist() == [row["label"] == "hit" for row in csv.DictReader(Path("out.csv").read_text().splitlines())]
    assert singa("eval", "run", "--data", "new.csv")["per_class"]["hit"]["recall"] == found[is_hit].mean() > 0.2
    assert all(words in Path("run/report.html").read_text() for words in ("ROC", "calibration", "Importance"))
    assert "two classes" in singa("train", "job.yaml", "data.target=size", "evaluation.threshold=0.2", fails=True)


def test_far_inputs_give_sane_answers(singa):
    write_shops(), job(metrics=["rmse"])
    singa("train", "job.yaml", "data.target=noise", "--out", "run")
    Path("new.csv").write_text("shop,size,day,y\nS1,1e30,9999-01-01,hit\nnew,-1e9,1001-01-01,?\n")
    assert all(-1 < one["value"] < 2 for one in singa("predict", "run", "new.csv"))


@pytest.mark.parametrize("model", ["mlp", "realmlp", "tabm"])
def test_the_export_takes_raw_columns(singa, model):
    onnxruntime = pytest.importorskip("onnxruntime")
    write_shops(), job(model.replace("mlp", "realmlp", model == "mlp"))
    singa("train", "job.yaml", *["net.model=mlp"] * (model == "mlp"), "--out", "run")
    singa("export", "run", "net.onnx")
    Path("new.csv").write_text(
        "shop,size,noise,day\nS7,0.5,,2021-03-01\ns299,,0.3,\nnew,1e9,0.2,2090-01-01\n,1,1,2020-01-05\n"
    )
    days = np.array(["2021-03-01", "NaT", "2090-01-01", "2020-01-05"], "datetime64[D]")
    columns = {
        "shop": np.array(["S7", "s299", "new", ""], object),
        "size": np.array([0.5, np.nan, 1e9, 1], np.float32),
        "noise": np.array([np.nan, 0.3, 0.2, 1], np.float32),
        "day": (days - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"),
    }
    expected = [list(one["scores"].values()) for one in singa("predict", "run", "new.csv")]
    assert np.abs(onnxruntime.InferenceSession("net.onnx").run(["scores"], columns)[0] - expected).max() < 1e-5
    assert_close(
        np.array([list(one["scores"].values()) for one in singa("predict", "net.onnx", "new.csv")]),
        np.array(expected),
        1e-5,
    )
    assert singa("check", "net.onnx")["parameters"]

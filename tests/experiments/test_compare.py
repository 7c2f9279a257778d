import math
from pathlib import Path

import numpy as np
import pytest

from singa.engine.nn.intervals import Sampling


@pytest.fixture(autouse=True)
def job(folder):
    x = np.random.default_rng(0).normal(size=(1500, 2)).round(4)
    Path("rows.csv").write_text("\n".join(["a,b,y,v", *(f"{a},{b},{'pq'[int(a * b > 0)]},{a * b}" for a, b in x)]))
    Path("job.yaml").write_text(
        "data: {source: rows.csv, target: y, ignore: [v]}\nnet: {model: {type: mlp, hidden: [16]}}\n"
        "updater: {type: adam, learning_rate: 1e-2}\ntrain: {epochs: 6}\nlog: {report: false}\n"
    )


@pytest.mark.parametrize("keys", [[], ["metrics=[auc]"], ["metrics=[f1]"], ["data.target=v", "data.ignore=[y]"]])
def test_a_worse_run_is_told_from_chance(singa, keys):
    changes = {"good": [], "same": ["log.every_steps=7"], "slow": ["updater.learning_rate=1e-5"]}
    trained = [singa("train", "job.yaml", *keys, *own, "--out", name) for name, own in changes.items()]
    good, same, slow = runs = singa("compare", *changes)["runs"]
    assert [one["metrics"] for one in runs] == [one["metrics"] for one in trained]
    assert slow["settings"] == {"updater.learning_rate": 1e-5, "log.every_steps": 100}
    assert good["is_best"] and same["p_value"] == 1 and slow["significant"] and len(slow["curve"]) == 6


def test_runs_on_other_samples_get_no_test_until_they_share_data(singa, capsys):
    for seed in (0, 1):
        singa("train", "job.yaml", f"data.split_seed={seed}", "--out", seed)
    assert [(one["p_value"], one["is_best"]) for one in singa("compare", 0, 1)["runs"]] == [(None, False)] * 2
    assert "different samples" in singa.notices
    assert any(one["p_value"] for one in singa("compare", 0, 1, "--data", "rows.csv")["runs"])
    assert "at least two" in singa("compare", 0, fails=True)
    Path("rows.csv").unlink()
    assert all(one["metrics"] for one in singa("compare", 0, 1)["runs"]) and "stored figures" in singa.notices


def test_for_accuracy_the_test_is_mcnemars_and_copies_count_once():
    differences = np.array([1.0] * 12 + [-1.0] * 4 + [0.0] * 84)
    exact = 2 * sum(math.comb(16, wins) for wins in range(5)) / 2**16
    groups, parts = Sampling(np.arange(100)).influences(lambda weights: np.average(differences, 0, weights), 100)
    assert groups.chance_of(parts.round(12)) == pytest.approx(exact, abs=0.006)
    assert Sampling(np.arange(100).repeat(5)).chance_of(differences.repeat(5)) == pytest.approx(exact, abs=0.006)


@pytest.mark.parametrize("own", ["1e-7", "10"])
def test_the_suggested_rate_trains_well_whatever_the_job_has(singa, own):
    rate = singa("check", "job.yaml", f"updater.learning_rate={own}", "--find-rate")["learning_rate"]
    assert not Path("runs").exists()
    assert singa("train", "job.yaml", f"updater.learning_rate={rate}")["metrics"]["accuracy"] > 0.93


def test_both_plot_in_the_terminal(singa, capsys):
    from singa_cli.main import main

    for name, rate in (("fast", 1e-2), ("slow", 1e-5)):
        singa("train", "job.yaml", f"updater.learning_rate={rate}", "--out", name)
    assert main(["compare", "fast", "slow"]) == main(["check", "job.yaml", "--find-rate"]) == 0
    out = capsys.readouterr().out
    assert all(text in out for text in ("aaaa", "bbbb", "worse (p = ", "....", "Try updater.learning_rate="))

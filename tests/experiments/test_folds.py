"""Cross-validation, and the search for wrong labels."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from singa_cli.training.trained_net import TrainedNet

JOB = """
data: {source: rows.csv, target: kind, batch_size: 16}
net: {layers: [dense]}
updater: {learning_rate: 0.3}
train: {epochs: 4}
log: {report: false}
"""


@pytest.fixture(autouse=True)
def table(folder):
    random, lines = np.random.default_rng(0), ["a,b,shop,day,price,kind"]
    for row in range(120):
        a, b = random.normal(size=2) + 4 * np.array([row % 3 == 1, row % 3 == 2])
        day = np.datetime64("2020-01-01") + int(random.integers(900))
        lines.append(f"{a:.3f},{b:.3f},s{row // 6},{day},{10 * a + 500:.2f},{'xyz'[row % 3]}")
    Path("rows.csv").write_text("\n".join(lines))
    Path("job.yaml").write_text(JOB)
    return [dict(zip(lines[0].split(","), line.split(","), strict=True)) for line in lines[1:]]


def splits(result, table):
    """Each fold's rows, by split."""
    datasets = (TrainedNet.open(run).dataset(None) for run in sorted(Path(result["run"]).glob("fold-*")))
    return [{name: [table[row] for row in split.rows] for name, split in one.splits.items()} for one in datasets]


def test_each_sample_is_tested_once_and_classes_are_even(singa, table):
    result = singa("train", "job.yaml", "--folds", 4)
    tested = [fold["test"] for fold in splits(result, table)]
    assert sorted(row["a"] for rows in tested for row in rows) == sorted(row["a"] for row in table)
    assert all(Counter(row["kind"] for row in rows) == {"x": 10, "y": 10, "z": 10} for rows in tested)
    accuracies = [fold["accuracy"] for fold in result["folds"]]
    assert (result["mean"]["accuracy"], result["deviation"]["accuracy"]) == pytest.approx(
        (np.mean(accuracies), np.std(accuracies, ddof=1))
    )
    with Path(result["predictions"]).open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 120 and np.mean([row["true"] == row["label"] for row in rows]) == pytest.approx(
        np.mean(accuracies)
    )
    pooled = singa("eval", result["run"])
    assert pooled["samples"] == 120 and pooled["metrics"] == pytest.approx(result["mean"], rel=1e-5)
    assert singa("train", "job.yaml", "--folds", 4) == result
    assert singa("train", "job.yaml", "seed=1", "--folds", 4)["run"] == "runs/job-folds-2"


def test_groups_stay_together_and_time_runs_forward(singa, table):
    for fold in splits(singa("train", "job.yaml", "data.split_by=shop", "--folds", 3), table):
        shops = [{row["shop"] for row in rows} for rows in fold.values()]
        assert sum(map(len, shops)) == len(set().union(*shops)) == 20
    folds = splits(singa("train", "job.yaml", "data.split_by=day", "--folds", 3), table)
    spans = [[row["day"] for row in fold[name]] for fold in folds for name in ("train", "validation", "test")]
    assert all(max(spans[at]) < min(spans[at + 1]) for at in (0, 1, 3, 4, 6, 7)) and max(spans[2]) < min(spans[5])


@pytest.mark.parametrize("target", ["kind", "price"])
def test_the_folds_answer_as_their_mean(singa, target):
    run = singa("train", "job.yaml", f"data.target={target}", "updater.learning_rate=0.05", "--folds", 3)["run"]

    def answers(snapshot):
        rows = singa("predict", snapshot, "rows.csv")
        return np.array([list(row["scores"].values()) if "scores" in row else row["value"] for row in rows])

    np.testing.assert_allclose(
        answers(run), np.mean([answers(f"{run}/fold-{number}") for number in (1, 2, 3)], 0), 1e-5
    )
    assert singa("eval", run, "--data", "rows.csv")["samples"] == 120
    assert "fold-1" in singa("export", run, "net.onnx", fails=True)


def test_weights_that_know_the_data_neither_start_folds_nor_leak_from_one(singa, table):
    run = singa("train", "job.yaml", "--folds", 3)["run"]
    assert "no fold is new" in singa("train", "job.yaml", f"net.weights={run}/fold-2", "--folds", 3, fails=True)
    singa("train", "job.yaml", f"net.weights={run}/fold-2", "--out", "further")
    learned, tested = (TrainedNet.open(Path(one)).dataset(None) for one in (f"{run}/fold-2", "further"))
    assert len(tested.test) and not {*tested.test.rows} & {*learned.train.rows, *learned.validation.rows}


def test_mistakes(singa):
    assert "from 2 to" in singa("train", "job.yaml", "--folds", 1, fails=True)
    assert "Use fewer folds" in singa("train", "job.yaml", "data.split_by=shop", "--folds", 25, fails=True)
    singa("train", "job.yaml", "--out", "plain")
    assert "another run" in singa("train", "job.yaml", "--folds", 2, "--out", "plain", fails=True)


@pytest.mark.parametrize("folds", [[], ["--folds", 3]])
def test_doubts_put_planted_mistakes_first(singa, folds):
    lines = Path("rows.csv").read_text().split("\n")
    for line in (5, 50, 101):
        lines[line - 1] = lines[line - 1][:-1] + "y"
    Path("rows.csv").write_text("\n".join(lines))
    run = singa("train", "job.yaml", "data.inputs={a: number, b: number}", "log.report=true", *folds)["run"]
    found = singa("doubts", run)
    assert len(found) == 120 and [one["score"] for one in found] == sorted(
        (one["score"] for one in found), reverse=True
    )
    first = {int(one["input"].rpartition(":")[2]): (one["label"], one["suggested"]) for one in found[:5]}
    assert [first.get(line) for line in (5, 50, 101)] == [("y", "x")] * 3
    assert folds or "rows.csv:50" in Path(run, "report.html").read_text().partition("Doubtful labels")[2]


def test_doubts_about_a_number(singa):
    lines = Path("rows.csv").read_text().split("\n")
    cells = lines[30].split(",")
    lines[30] = ",".join([*cells[:4], "620.5", cells[5]])
    Path("rows.csv").write_text("\n".join(lines))
    run = singa("train", "job.yaml", "data.target=price", "updater.learning_rate=0.05")["run"]
    (first,) = singa("doubts", run, "--top", 1)
    assert first["input"].endswith(":31") and first["label"] == pytest.approx(620.5)
    assert first["suggested"] == pytest.approx(float(cells[4]), abs=10)

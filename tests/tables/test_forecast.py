"""Windows over series, their split and baselines, and continuing them."""

from pathlib import Path

import numpy as np
import pytest

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from support.training import assert_same_bits, last_tensors, write_job

WEEK = np.array([0, 1, 5, 2, 8, 3, 9])
DAYS = np.datetime64("2023-01-02") + np.arange(350)


def sales(day, shop=0):
    return 100 * shop + 0.5 * day + WEEK[day % 7] + 0.25


def write(lines, header="date,shop,sales"):
    Path("sales.csv").write_text("\n".join([header, *lines]))


def shops():
    return [f"{date},{'AB'[shop]},{sales(day, shop)}" for day, date in enumerate(DAYS) for shop in range(2)]


def opened(**keys):
    return open_dataset(DataSpec(source="sales.csv", target="sales", task="forecast", **keys))


def test_it_follows_a_trend_and_a_season_and_continues_each_series(singa):
    write(shops())
    singa("init", "sales.csv", "--target", "sales", "--task", "forecast", "--horizon", 2)
    result = singa("train", "sales.yaml", "train.epochs=25", "net.model.hidden=[32]")
    assert result["baseline"]["seasonal_mae"] == pytest.approx(3.5, abs=1e-3)
    assert result["test_metrics"]["mae"] < 1 < result["baseline"]["mae"]
    said = singa("predict", "runs/sales", "sales.csv")
    assert [one["keep"] for one in said] == [{"shop": shop, "date": "2023-12-18"} for shop in "AB"]
    for shop, one in enumerate(said):
        assert one["value"] == pytest.approx({"+1": sales(350, shop), "+2": sales(351, shop)}, abs=2)
    onnxruntime = pytest.importorskip("onnxruntime")
    singa("export", "runs/sales", "net.onnx")
    last = np.arange(336, 350)[None]
    columns = {
        "sales": sales(last).astype(np.float32),
        "date": DAYS[last].astype(float),
        "shop": np.full((1, 14), "A", object),
    }
    assert onnxruntime.InferenceSession("net.onnx").run(None, columns)[0][0] == pytest.approx(
        list(said[0]["value"].values()), rel=1e-5
    )
    assert singa("predict", "net.onnx", "sales.csv")[1]["value"] == pytest.approx(said[1]["value"], rel=1e-5)


def test_a_recurrent_net_resumes_exactly(singa):
    write(shops())
    layers = [{"type": "lstm", "units": 4}, {"type": "sequence_pool", "mode": "last"}, "dense"]
    write_job(
        Path("job.yaml"), data={"source": "sales.csv", "target": "sales", "task": "forecast"}, net={"layers": layers}
    )
    for out, epochs in (("whole", 2), ("parts", 1), ("parts", 2)):
        singa("train", "job.yaml", f"train.epochs={epochs}", "--out", out)
    assert_same_bits(last_tensors(Path("parts")), last_tensors(Path("whole")))
    assert len(singa("train", "job.yaml", "--folds", 2)["folds"]) == 2


def test_no_split_is_asked_for_a_day_of_another(singa):
    write([f"{date},{day}.5" for day, date in enumerate(DAYS)], "date,sales")
    data = opened(horizon=5, length=8)
    train, validation, test = (one.targets["sales"] for one in data.splits.values())
    assert train.max() < validation.min() and validation.max() < test.min() and test.max() == 349.5
    windows = data.test.load(np.arange(3))["window"]
    assert (windows[:, :, 0] == test[:3, :1] + np.arange(-8, 0)).all() and (windows[0, :, -1] == np.arange(-7, 1)).all()


def test_order_and_repeats_change_nothing_and_gaps_are_named(singa, caplog):
    write(shops())
    expected = opened().fingerprint, len(opened().train)
    write([*np.random.default_rng(0).permutation(shops()), shops()[5]])
    assert len(opened().train) == expected[1]
    write([*shops(), "2023-01-05,A,7"])
    assert "sales.csv:702: '2023-01-05' in column 'date' is also the time of line 8" in singa(
        "init", "sales.csv", "--target", "sales", "--task", "forecast", fails=True
    )
    write([f"{date},{day}.5" for day, date in enumerate(DAYS) if day not in (20, 21)], "date,sales")
    with caplog.at_level("INFO"):
        train = opened(length=4).train
    assert "lacks 2 steps, the first before line 22" in caplog.text
    targets = train.targets["sales"][:, 0].tolist()
    assert 22.5 not in targets and train.load(np.array([targets.index(23.5)]))["window"][0, :, 0].tolist() == [
        19.5,
        19.5,
        19.5,
        22.5,
    ]


@pytest.mark.parametrize(
    ("times", "following", "season"),
    [
        ((np.datetime64("2010-02") + np.arange(60)).astype("datetime64[D]") - 1, "2015-01-31", 12),
        (np.busday_offset("2024-01-01", np.arange(60)), "2024-03-25", 5),
        (np.datetime64("2024-01-01T00:00") + 60 * np.arange(60), "2024-01-03 12:00:00", 24),
        (1900 + 2 * np.arange(60), "2020", None),
    ],
)
def test_steps_of_the_calendar(singa, times, following, season):
    write([f"{time},{place % 5}.5" for place, time in enumerate(times)], "time,sales")
    write_job(
        Path("job.yaml"), data={"source": "sales.csv", "target": "sales", "task": "forecast"}, net={"model": "mlp"}
    )
    singa("train", "job.yaml", "--out", "run")
    assert "lacks" not in singa.notices and opened().preprocessing.inputs[0].season == season
    assert singa("predict", "run", "sales.csv")[0]["keep"] == {"time": following}

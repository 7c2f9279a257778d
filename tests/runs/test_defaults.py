"""What travels with weights, and defaults that must not spoil a result."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from singa.engine.formats.tensors import read_metadata
from singa_cli import api
from support.training import LAYERS, singa

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(300, 4)) * [1, 10, 100, 0.1] + [0, 50, -300, 5]
SCORES = (ROWS - ROWS.mean(axis=0)) / ROWS.std(axis=0)
DENSE = {"layers": [{"type": "dense", "name": "fc"}]}


def train(source, *overrides, out="run", net=DENSE, **data):
    job = {"device": "cpu", "data": {"source": source, "batch_size": 16, **data}, "net": net, "train": {"epochs": 8}}
    job |= {"updater": {"type": "adam", "learning_rate": 0.03}, "log": {"report": False, "tensorboard": False}}
    return api.train(job, overrides, out=out)


def from_weights(source, weights, **keys):
    return train(source, f"net.weights={weights}", "train.steps=0", out="next", **keys)


def said(run, source):
    return np.array([list(one.scores.values()) if one.scores else one.value for one in api.predict(run, source)])


def table(name, rows):
    Path(name).write_text("\n".join(["size,fuel,price", *(f"{size},{fuel},{price}" for size, fuel, price in rows)]))
    return name


CARS = [(800 + 7 * row, "pdh"[row % 3], 5000 + 90 * row + 700 * (row % 3)) for row in range(200)]


@pytest.mark.parametrize("exported", [False, True])
def test_scaling_vocabulary_and_units_come_with_the_weights(exported, capsys):
    train(table("all.csv", CARS), target="price")
    assert singa(capsys, "export", "run", "net.safetensors")[0] == 0
    heavy = [(size, fuel.replace("d", "a"), price) for size, fuel, price in CARS[140:]]
    from_weights(table("heavy.csv", heavy), "net.safetensors" if exported else "run", target="price")
    np.testing.assert_allclose(said("next", "all.csv"), said("run", "all.csv"), rtol=1e-6)


@pytest.mark.parametrize("was_standardised", [False, True])
def test_bare_weights_get_the_inputs_that_they_were_made_for(was_standardised):
    np.savez("a.npz", x=ROWS, y=SCORES.argmax(axis=1))
    scale, shift = (
        (np.ones(4), np.zeros(4)) if was_standardised else (1 / ROWS.std(axis=0), -ROWS.mean(axis=0) / ROWS.std(axis=0))
    )
    save_file(
        {"module.fc.weight": np.diag(5 * scale).astype("f"), "module.fc.bias": (5 * shift).astype("f")}, "w.safetensors"
    )
    assert from_weights("a.npz", "w.safetensors").test_metrics["accuracy"] >= 0.9


@pytest.mark.parametrize("form", ["grey", "floats", "folder"])
def test_pictures_of_another_kind_meet_the_weights_as_theirs_did(form, capsys):
    labels = np.arange(96) % 3
    grey = (RANDOM.integers(0, 100, (96, 8, 8)) + 50 * labels[:, None, None]).astype(np.uint8)
    np.savez("a.npz", x=grey[..., None].repeat(3, axis=-1), y=labels)
    moments = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.1]}
    train("a.npz", net={"layers": LAYERS}, normalize=moments)
    np.savez("b.npz", x={"grey": grey, "floats": grey / 255, "folder": grey}[form], y=labels)
    if form == "folder":
        Path("model").mkdir()
        save_file(
            {name: one for name, one in load_file("run/best.safetensors").items() if "/" not in name},
            "model/model.safetensors",
        )
        Path("model/preprocessor_config.json").write_text(json.dumps({f"image_{key}": moments[key] for key in moments}))
    from_weights("b.npz", "model" if form == "folder" else "run", net={"layers": LAYERS})
    np.testing.assert_allclose(said("next", "b.npz"), said("run", "a.npz"), atol=1e-4)


def test_flags_and_sparse_features_are_not_blown_up():
    x = np.column_stack(
        [SCORES[:, 0], np.arange(300) % 100 == 0, (np.arange(300) % 50 == 0) * 0.02, np.arange(300) % 9 > 0]
    )
    np.savez("a.npz", x=x, y=SCORES[:, 0] > 0)
    train("a.npz", "train.steps=0", validation="none", test="none")
    (stored,) = json.loads(read_metadata(Path("run/last.safetensors"))["preprocessing"])["inputs"]
    assert (stored["mean"][1:], stored["std"][1:]) == ([0, 0, 0], pytest.approx([1, 0.02, 1]))


@pytest.mark.parametrize(
    ("last", "target"), [("relu", 1000 * np.abs(SCORES[:, 0] + 3)), ("sigmoid", 1 / (1 + np.exp(-SCORES[:, 0])))]
)
def test_a_last_activation_acts_in_the_targets_units(last, target):
    np.savez("a.npz", x=ROWS, y=target)
    result = train("a.npz", "train.epochs=25", net={"layers": ["dense", last]})
    assert result.test_metrics["rmse"] < 0.2 * result.baseline["rmse"]
    np.savez("far.npz", x=ROWS[:1] - [50, 0, 0, 0])
    assert 0 <= said("run", "far.npz")[0] < 0.01


def test_a_last_softmax_is_not_applied_twice():
    np.savez("a.npz", x=ROWS, y=SCORES.argmax(axis=1))
    with_it = train("a.npz", net={"layers": [*DENSE["layers"], "softmax"]})
    assert with_it.test_metrics == train("a.npz", out="plain").test_metrics


def test_numbers_with_a_large_offset_keep_their_digits():
    np.savez("a.npz", x=1e9 + SCORES[:, :1], y=1e10 + 3 * SCORES[:, 0])
    Path("a.csv").write_text("x,y\n" + "".join(f"{1e9 + x:.4f},{1e10 + 3 * x:.4f}\n" for x in SCORES[:, 0]))
    for source, keys in (("a.npz", {}), ("a.csv", {"target": "y"})):
        train(source, out=source[2:], **keys)
        np.testing.assert_allclose(said(source[2:], source) - 1e10, 3 * SCORES[:, 0], atol=0.1)


def test_a_slow_average_and_a_long_warm_up_do_not_spoil_a_short_run():
    np.savez("a.npz", x=ROWS, y=SCORES.argmax(axis=1))
    assert train("a.npz", "updater.ema=0.9999").test_metrics["accuracy"] > 0.8
    slow = ["updater.learning_rate=1e-9", "updater.schedule={warmup_epochs: 5}", "train.early_stopping={patience: 2}"]
    assert train("a.npz", *slow, out="slow").step == 7 * 15


def test_a_shorter_run_or_other_weights_are_another_job():
    np.savez("a.npz", x=ROWS, y=SCORES.argmax(axis=1))
    long, short = (train("a.npz", f"train.epochs={epochs}", out=None) for epochs in (3, 1))
    assert (long.run.name, short.run.name, short.step) == ("job", "job-2", 15)
    with pytest.raises(api.UserError, match=r"train\.epochs \(that run is longer"):
        train("a.npz", "train.epochs=1", out=long.run)
    runs = []
    for parent in (long, short, long):
        shutil.copy(parent.run / "last.safetensors", "start.safetensors")
        runs.append(train("a.npz", "net.weights=start.safetensors", out=None).run.name)
    assert runs == ["job-3", "job-4", "job-3"]


def test_a_loss_that_grows_without_bound_is_called_diverged(caplog):
    wide = {"layers": [{"type": "dense", "units": 16}, "relu", "dense"]}
    train(table("a.csv", CARS), target="price", net=wide)
    assert "diverged" not in caplog.text
    train("a.csv", "updater.learning_rate=1000", "train.epochs=2", target="price", net=wide, out="wild")
    assert "Training diverged" in caplog.text

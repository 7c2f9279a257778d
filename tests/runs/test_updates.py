"""The updater's parts on every device, and in 16 bits."""

import json

import numpy as np
import pytest
from safetensors import safe_open

from singa.engine.formats.snapshot import Snapshot, read_snapshot
from singa.engine.updater.base import Optimizer
from singa.engine.updater.loss_scale import FIRST_SCALE
from singa_cli import api
from support.compare import assert_close
from support.training import last_tensors, write_job

DENSE = {
    "layers": [{"type": "dense", "name": "hidden", "units": 20}, "tanh", "dropout", {"type": "dense", "name": "head"}]
}


def train(tmp_path, name, device="reference", precision="float32", steps=5, **changes):
    job = write_job(tmp_path / f"{name}.yaml", precision=precision, train={"steps": steps}, **{"net": DENSE} | changes)
    return api.train(job, device=device)


def assert_runs_agree(first, second, tolerance):
    expected = last_tensors(second.run)
    for name, tensor in last_tensors(first.run).items():
        assert_close(tensor, expected[name], tolerance, name)


@pytest.mark.parametrize("name", Optimizer.members)
def test_optimizer_matches_reference(tmp_path, name, device):
    updater = {"groups": [{"match": ["*.weight"], "optimizer": {"type": name, "weight_decay": 0.01}}]}
    result = train(tmp_path, "ours", device.name, updater=updater)
    assert_runs_agree(result, train(tmp_path, "oracle", updater=updater), 1e-3)
    start = last_tensors(train(tmp_path, "start", steps=0).run)
    assert np.abs(last_tensors(result.run)["hidden.weight"] - start["hidden.weight"]).max() > 1e-4


def test_everything_at_once_matches_reference(tmp_path, any_precision_device):
    updater = {
        "momentum": 0.9,
        "accumulate": 2,
        "ema": 0.9,
        "ema_warmup": True,
        "regularizer": {"type": "l2", "coefficient": 1e-3},
        "constraint": {"type": "clip_global_norm", "threshold": 0.5},
        "groups": [
            {"match": ["hidden.bias"], "freeze_after_steps": 2, "constraint": {"type": "clip_value", "threshold": 0.01}}
        ],
    }
    changes = {"updater": updater, "data": {"augment": ["flip", "mixup"]}}
    device = any_precision_device
    result, oracle = (
        train(tmp_path, "ours", device.name, device.precision, **changes),
        train(tmp_path, "oracle", **changes),
    )
    expected = last_tensors(oracle.run)
    for name, tensor in expected.items():
        assert_close(last_tensors(result.run)[name], tensor, 1e-4 if device.precision == "float32" else 2e-2, name)


def test_accumulation_equals_a_larger_batch(tmp_path):
    data = {"augment": ["flip", "cutmix"]}
    loss = {"type": "softmax_cross_entropy", "class_weights": {"1": 4}}
    parts = train(tmp_path, "parts", loss=loss, data=data | {"batch_size": 4}, updater={"accumulate": 3})
    assert_runs_agree(parts, train(tmp_path, "whole", loss=loss, data=data | {"batch_size": 12}), 1e-6)


def test_overflow_in_float16_skips_the_update_and_halves_the_scale(tmp_path):
    updater = {"type": "adam"}
    run = train(tmp_path, "half", precision="float16", steps=2, updater=updater).run
    before = read_snapshot(run / "last.safetensors")
    assert before.tensors["updater/loss_scale"] == FIRST_SCALE
    huge = {**before.tensors, "updater/loss_scale": np.array([2**24], np.float32)}
    (run / "last.safetensors").write_bytes(Snapshot(huge, before.facts).to_bytes())

    train(tmp_path, "half", precision="float16", steps=3, updater=updater)
    after = last_tensors(run)
    assert (after.pop("updater/loss_scale"), after.pop("updater/calm_steps")) == (2**23, 0)
    for name, tensor in after.items():
        np.testing.assert_array_equal(tensor, before.tensors[name])
    with safe_open(run / "last.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["step"]) == 3


def test_muon_can_keep_the_weights_at_a_fixed_norm(tmp_path):
    muon = {"type": "muon", "learning_rate": 0, "normalize_weights": True}
    result = train(tmp_path, "muon", updater={"groups": [{"match": ["hidden.weight"], "optimizer": muon}]})
    assert np.linalg.norm(last_tensors(result.run)["hidden.weight"]) == pytest.approx(20**0.5)


@pytest.mark.parametrize(
    ("updater", "words"),
    [
        ({"type": "muon"}, "is a vector"),
        ({"groups": [{"match": ["haed"]}]}, "Did you mean 'head'"),
        ({"groups": [{"match": ["*"]}, {"match": ["head"]}]}, "matches no weight"),
        ({"groups": [{"match": ["head"], "optimizer": {"type": "adam", "ema": 0.9}}]}, "directly under `updater`"),
        ({"dampening": 0.5}, "without `momentum`"),
        ({"accumulate": 50}, "more than the 86 training samples"),
    ],
    ids=str,
)
def test_key_without_effect_is_an_error(tmp_path, updater, words):
    with pytest.raises(api.UserError, match=r"job\.yaml:\d+") as raised:
        train(tmp_path, "job", updater=updater)
    assert words in str(raised.value)

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from singa.engine.formats.snapshot import Snapshot, read_snapshot
from singa.engine.formats.tensors import read_metadata
from singa_cli import api
from support.training import singa

FIXTURE = Path(__file__).parent / "format-1"
"""A run that was stopped at step 7. Never write it anew: every release must evaluate and resume it."""
SNAPSHOT = FIXTURE / "last.safetensors"
FIRST_METRICS = {"loss": 2.068827, "accuracy": 0.222}
LATER_METRICS = {"loss": 1.883762, "accuracy": 0.373}
reusing_folder = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def test_format_1_evaluates():
    result = api.evaluate(SNAPSHOT, device="reference")
    assert (result.step, result.samples, result.classes[1]) == (7, 1000, "Trouser")
    assert result.metrics == pytest.approx(FIRST_METRICS, abs=1e-5)


def test_format_1_resumes():
    shutil.copytree(FIXTURE, "run")
    result = api.train("run", ["train.steps=12"], device="reference")
    assert result.step == 12
    assert result.metrics == pytest.approx(LATER_METRICS, abs=1e-4)


def test_weights_have_pytorchs_names_and_layouts():
    plain = {name: (tensor.shape, tensor.dtype) for name, tensor in load_file(SNAPSHOT).items() if "/" not in name}
    shapes = {"conv1.weight": (2, 1, 4, 4), "head.weight": (10, 18), "head.bias": (10,)}
    shapes |= {f"bn1.{name}": (2,) for name in ("weight", "bias", "running_mean", "running_var")}
    assert plain == {name: (shape, np.float32) for name, shape in shapes.items()}


def test_newer_format_is_refused_and_left_alone(capsys):
    shutil.copytree(FIXTURE, "run")
    save_file(load_file(SNAPSHOT), "run/last.safetensors", read_metadata(SNAPSHOT) | {"format_version": "3"})
    newer = Path("run/last.safetensors").read_bytes()
    for command in ("eval", "train"):
        status, _, errors = singa(capsys, command, "run")
        assert status == 2
        assert "format 3" in errors
    assert Path("run/last.safetensors").read_bytes() == newer


def test_keys_of_a_later_release_are_passed_over():
    snapshot = read_snapshot(SNAPSHOT)
    later = Snapshot({**snapshot.tensors, "later/thing": np.ones(2)}, {**snapshot.facts, "later": {"key": 1}})
    Path("later.safetensors").write_bytes(later.to_bytes())
    assert api.evaluate("later.safetensors", device="reference").metrics == pytest.approx(FIRST_METRICS, abs=1e-5)


def test_oversized_header_is_refused_unread():
    Path("huge.safetensors").write_bytes((2**40).to_bytes(8, "little") + b"{}")
    with pytest.raises(api.UserError, match="limit"):
        api.evaluate("huge.safetensors")


@reusing_folder
@given(st.data())
def test_any_damage_is_found(data):
    whole = SNAPSHOT.read_bytes()
    start = data.draw(st.integers(0, len(whole) - 1))
    damaged = (
        whole[:start]
        + data.draw(st.binary(max_size=4))
        + whole[start + data.draw(st.integers(0, 9) | st.just(10**6)) :]
    )
    Path("damaged.safetensors").write_bytes(damaged)
    try:
        snapshot = read_snapshot(Path("damaged.safetensors"))
    except api.UserError:
        return
    assert snapshot.facts == read_snapshot(SNAPSHOT).facts
    assert all(np.array_equal(snapshot.tensors[name], tensor) for name, tensor in load_file(SNAPSHOT).items())


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, child in children for place in [(*path, key), *places(child, (*path, key))]]


@reusing_folder
@given(st.data())
def test_false_metadata_under_a_true_checksum_ends_cleanly(data):
    snapshot = read_snapshot(SNAPSHOT)
    *parents, key = data.draw(st.sampled_from(places(snapshot.facts)))
    holder = snapshot.facts
    for parent in parents:
        holder = holder[parent]
    holder[key] = data.draw(st.sampled_from([None, -1, 0, 3, 2**31 - 1, 1e300, "", "x", [], [1, 1], {}]))
    Path("false.safetensors").write_bytes(snapshot.to_bytes())
    try:
        predictions = api.predict("false.safetensors", "quickstart", device="reference")
    except api.UserError:
        return
    assert len(predictions) == 1000

"""Every mistake is reported, once, with its file, line and key."""

import pytest

from singa.engine.errors import UserError, UserErrors
from singa_cli.job.loader import load_job


def places(error):
    return [line.split(": ")[:2] for line in str(error).splitlines()]


def test_all_together_through_extends_and_arguments(write):
    write("data:\n  source: mnist\n  batch_size: many\nnet:\n  layers:\n    - rleu\n    - lstm\n", "base.yaml")
    write("extends: base.yaml\nseed: 1\ntrain: {epochs: 1, steps: 1}\nseed: 2\n")
    with pytest.raises(UserErrors) as caught:
        load_job("job.yaml", ["updater.momentum=2", "oops"])
    assert places(caught.value)[:5] == [
        ["job.yaml:3", "train"],
        ["job.yaml:4", "seed"],
        ["base.yaml:3", "data.batch_size"],
        ["base.yaml:6", "net.layers.0"],
        ["base.yaml:7", "net.layers.1.units"],
    ]
    assert {place for place, _ in places(caught.value)[5:]} == {"argument 'oops'", "argument 'updater.momentum=2'"}


def test_a_duplicate_names_both_lines(refusal):
    message = refusal("updater:\n  learning_rate: 1\n  momentum: 0.5\n  learning_rate: 2")
    assert message == "job.yaml:4: updater.learning_rate: This key is given twice, on line 2 and on line 4. Keep one."


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("updater: {learning_rat: 1}", "Did you mean 'learning_rate'?"),
        ("updater: {lr: 1}", "Did you mean 'learning_rate'?"),
        ("updater: {Learning-Rate: 1}", "Did you mean 'learning_rate'?"),
        ("updater: {learning_rate: 0,1}", "decimals with a point"),
        ("updater: {learning_rate:1}", "space after the colon"),
        ("updater: {beta1: 0.5}", "It belongs to adam"),
        ("optimizer: adam", "Did you mean 'updater'?"),
        ("train: {batch_size: 3}", "Did you mean 'data.batch_size'?"),
        ("train.epochs: 3", "for the command line"),
        ("train: {zzz: 3}", "The keys here are epochs, steps"),
        ("net: {layers: [{type: conv, fliters: 3}]}", "Did you mean 'filters'?"),
        ("net: {layers: [{dense: {units: 3}}]}", "{type: dense, ...}"),
        ("net: {layers: [{type: [dense]}]}", "`type: NAME`"),
        ("net: {layers: [Linear]}", "Did you mean 'dense'?"),
        ("loss: binary_crossentropy", "Did you mean 'sigmoid_cross_entropy'?"),
        ("metrics: accuracy, f1", "[accuracy, f1]"),
        ("net: {layers: [{type: relu, name: a/b}]}", "net.layers.0.name: A layer's name"),
    ],
)
def test_advice(refusal, text, advice):
    message = refusal(text)
    assert message.startswith("job.yaml:1: ")
    assert advice in message
    assert "\n" not in message


def test_a_keys_own_rule_is_checked_beside_an_unfit_key_and_a_rule_between_keys_waits(refusal):
    message = refusal("seed: x\ndevice: gpu\nupdater: {nesterov: true, momentum: high}")
    assert [line.split(": ")[1] for line in message.splitlines()] == ["seed", "device", "updater.momentum"]


def test_missing_keys(write):
    with pytest.raises(UserErrors) as caught:
        load_job(write("seed: 1"))
    assert places(caught.value) == [["job.yaml", "data.source"], ["job.yaml", "net"]]
    assert "`layers` or `model`" in str(caught.value)


def test_only_the_first_mistakes_are_listed(refusal):
    lines = refusal("\n".join(f"wrong{number}: 1" for number in range(100))).splitlines()
    assert len(lines) == 21
    assert "more mistakes" in lines[-1]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (("net", "layers", 1), "base.yaml:6: net.layers.1: No."),
        (("net", "layers", 1, "units"), "argument 'net.layers.1.units=3': net.layers.1.units: No."),
        (("net", "layers", 0, "name"), "base.yaml:5: net.layers.0.name: No."),
        (("data", "target"), "job.yaml:3: data.target: No."),
        (("data", "source"), "base.yaml:2: data.source: No."),
        (("metrics", 0, "k"), "job.yaml:6: metrics.0.k: No."),
        (("updater", "groups", 2), "job.yaml: updater.groups.2: No."),
        ((), "No."),
    ],
)
def test_locating(write, key, expected):
    write("data:\n  source: mnist\nnet:\n  layers:\n    - relu\n    - dense\n", "base.yaml")
    write("extends: base.yaml\ndata:\n  target: y\nmetrics:\n  type: top_k\n  k: 2\n")
    loaded = load_job("job.yaml", ["net.layers.1.units=3"])
    with pytest.raises(UserError) as one, loaded.locating(), loaded.locating():
        raise UserError("No.", key)
    with pytest.raises(UserErrors) as several, loaded.locating():
        raise UserErrors([UserError("First."), UserError("No.", key)])
    assert (str(one.value), str(several.value)) == (expected, f"First.\n{expected}")

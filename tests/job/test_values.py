"""The key's type decides what a text means, in a file and in an argument."""

from pathlib import Path

import numpy as np
import pytest

from singa.engine.nn.layers.activations import Relu
from singa.engine.parts import describe
from singa_cli.job.loader import load_job


def nested(key, text):
    *outer, last = key.split(".")
    return (
        "".join(f"{'  ' * depth}{step}:\n" for depth, step in enumerate(outer)) + f"{'  ' * len(outer)}{last}: {text}"
    )


def value_at(job, key):
    value = describe(job)
    for step in key.split("."):
        value = value.get(step)
    return value


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        *(("updater.learning_rate", text, 0.001) for text in ("1e-3", "1E-3", "1.e-3", ".001", "0.0010", "'1e-3'")),
        ("updater.learning_rate", "1e\N{MINUS SIGN}3", 0.001),
        ("updater.learning_rate", "1", 1.0),
        *(("train.steps", text, 1000) for text in ("1000", "1_000", "1e3", "1000.0", "+1000", "01000")),
        ("seed", str(2**63 - 1), 2**63 - 1),
        *(("data.shuffle", text, False) for text in ("false", "False", "no", "OFF", "0")),
        *(("data.target", text, text) for text in ("no", "007", "1.10", "none", "2024-01-02", "12:30", "Größe")),
        ("data.target", "'null'", "null"),
        ("data.target", "null", None),
        (
            "data.classes",
            "[yes, no, on, 007, null, ~, 1e3, 1.0]",
            ["yes", "no", "on", "007", "null", "~", "1e3", "1.0"],
        ),
        ("data.ignore", "id", ["id"]),
        ("data.ignore", "none", ["none"]),
        ("data.ignore", "", []),
        *(("data.augment", text, []) for text in ("[]", "null", "none", "false")),
        *(("data.validation", text, "none") for text in ("none", "None", "null", "false", "no")),
        ("data.validation", "0.10", 0.1),
        ("data.validation", "0", 0.0),
        ("data.normalize", "{mean: 0.5, std: [1, 2]}", {"mean": [0.5], "std": [1.0, 2.0]}),
        ("data.image_size", "64", 64),
        ("data.image_size", "[64, 32]", [64, 32]),
        ("data.task", "Multi-Label", "multi_label"),
        ("data.source", "CIFAR-10", "cifar10"),
        ("precision", "BFloat16", "bfloat16"),
        ("metrics", "accuracy", [{"type": "accuracy"}]),
        ("metrics", "{type: top_k, k: 3}", [{"type": "top_k", "k": 3}]),
        ("net.weights", "none", None),
        ("net.weights", "hf:timm/resnet18.a1_in1k", "hf:timm/resnet18.a1_in1k"),
        ("updater.schedule", "none", None),
        ("train.early_stopping", "true", {"patience": 5, "min_change": 0.0}),
        ("train.early_stopping", "false", None),
    ],
)
def test_value(job, key, text, expected):
    for loaded in (job(nested(key, text)), job("", f"{key}={text}")):
        assert repr(value_at(loaded, key)) == repr(expected)


@pytest.mark.parametrize(
    ("key", "text", "advice"),
    [
        ("updater.learning_rate", "0,1", "decimals with a point"),
        ("updater.learning_rate", "1/100", "0.01"),
        ("updater.learning_rate", "-1", "a number of at least 0, not '-1'"),
        *(("updater.learning_rate", text, f"not '{text}'") for text in (".nan", "inf", "1e999", "true", "0.1.2")),
        ("updater.learning_rate", "", "has no value"),
        ("train.steps", "10,000", "thousands with no comma"),
        ("train.steps", "2.5", "a whole number"),
        ("train.steps", "1e12", "below 2147483648"),
        ("data.validation", "0,1", "decimals with a point"),
        ("data.validation", "20%", "share: 0.2"),
        ("data.validation", "2024", "write ./2024"),
        ("data.image_size", "[1, 2, 3]", "not a list of 3"),
        ("data.shape", "3,32,32", "in brackets"),
        ("data.source", "https://example.org/a.csv", "Download it"),
        ("data.shuffle", "maybe", "true or false"),
        ("precision", "no", "float16, not 'no'"),
        ("precision", "flaot32", "Did you mean 'float32'?"),
        ("device", "gpu", "Did you mean 'cuda'?"),
        ("net.model", "resnet81", "Did you mean 'resnet18'?"),
        ("net.layers", "[]", "not an empty list"),
        ("data", "mnist", "{source: mnist}"),
    ],
)
def test_unfit_value_gets_one_message(refusal, key, text, advice):
    line = key.count(".") + 1
    for place, message in [
        (f"job.yaml:{line}", refusal(nested(key, text))),
        (f"argument '{key}={text}'", refusal("", f"{key}={text}")),
    ]:
        assert message.startswith(f"{place}: {key}: ")
        assert advice in message
        assert "\n" not in message


def test_names_of_parts_are_loose(job):
    loose = job("net: {layers: [ReLU, {type: BatchNorm}, Leaky-ReLU]}\nupdater: SGD")
    assert loose == job("net: {layers: [relu, batch_norm, leaky_relu]}")


def test_a_mapping_with_free_keys_keeps_their_text(job):
    loss = job("loss: {type: softmax_cross_entropy, class_weights: {no: 2, 007: 1e1}}").loss
    assert loss.class_weights == {"no": 2, "007": 10}


def test_an_argument_is_taken_as_typed(job):
    for text in ("price #2", "a: b", "*x", "a=b", "@home", "50%"):
        assert job("", f"data.target={text}").data.target == text


def test_python_values(job, folder):
    loaded = load_job(
        {
            "data": {"source": Path("a.npz"), "classes": np.array([1, 2]), "target": "null", "batch_size": None},
            "net": {"layers": (Relu(), "dense")},
            "updater": {"learning_rate": np.float64(1e-7)},
        },
        ["data.shuffle=no"],
    )
    assert loaded.job == job("""
        data: {source: a.npz, classes: [1, 2], target: 'null', shuffle: false}
        net: {layers: [relu, dense]}
        updater: {learning_rate: 1e-7}
    """)
    assert (loaded.name, loaded.run_folder, loaded.job.data.source) == ("job", None, str(folder / "a.npz"))

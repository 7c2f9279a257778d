"""Labelled texts and sequences, from the file to the answer."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from singa.datasets.pipeline.batches import TrainingBatches
from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from singa.datasets.tokenizers import Tokenizer
from singa.engine.errors import RunError
from singa_cli.store import hub
from support import devices
from support.text import reviews, write_reviews
from support.training import assert_same_bits, last_tensors

BAG = [{"type": "embedding", "units": 8}, {"type": "sequence_pool", "mode": "max"}, "dense"]
DEEP = [
    {"type": "embedding", "units": 8},
    "positions",
    {"type": "transformer", "heads": 2, "dropout": 0.1},
    {"type": "lstm", "units": 4, "bidirectional": True},
    {"type": "conv1d", "filters": 8, "padding": "same"},
    {"type": "sequence_pool", "mode": "max"},
    "dense",
]


def job(layers=BAG, epochs=12, **data):
    data = {"source": "reviews.csv", "target": "mood", "batch_size": 8} | data
    blocks = {
        "net": {"layers": layers},
        "updater": {"type": "adam", "learning_rate": 0.03},
        "train": {"epochs": epochs},
    }
    Path("job.yaml").write_text(yaml.safe_dump({"data": {key: one for key, one in data.items() if one}, **blocks}))
    return "job.yaml"


def write_folders(root, rows):
    for place, (text, label) in enumerate(rows):
        Path(root, label).mkdir(parents=True, exist_ok=True)
        Path(root, label, f"{place}.txt").write_text(text, "utf-16" if place % 7 == 0 else "utf-8")


def test_a_text_column_is_found_learned_and_predicted(singa):
    write_reviews(Path("reviews.csv"))
    result = singa("train", job(), "--out", "run")
    assert result["test_metrics"]["accuracy"] == 1
    assert singa("eval", "run")["metrics"] == pytest.approx(result["metrics"])
    assert "film" in Path("run/report.html").read_text()
    Path("reviews.csv").rename("moved.csv")
    texts = ["A GREAT film", "so dull 😴", "", "未知の言葉 مرحبا", "good " * 99]
    answers = singa("predict", "run", *(f"--text={text}" for text in texts))
    assert [one["input"] for one in answers] == texts and [one["label"] for one in answers[:2]] == ["pos", "neg"]
    assert "Cut 1 of 5 texts to the 24 tokens" in singa.notices
    assert singa("predict", "run", "--text", texts[0])[0]["scores"] == pytest.approx(answers[0]["scores"], abs=1e-6)
    singa("predict", "run", "moved.csv", "--embed", "--output", "vectors.npy")
    assert np.load("vectors.npy").shape == (200, 8)
    assert "no language model" in singa("generate", "run", fails=True)


@pytest.mark.parametrize("name", devices.NAMES)
def test_a_run_over_buckets_resumes_to_the_bit_and_exports(singa, name):
    devices.device_or_skip(name)
    write_reviews(Path("reviews.csv"), 60)
    common = ("train", job(DEEP, 2), "--device", name, "log.report=false")
    singa(*common, "--out", "whole")
    singa(*common, "train.epochs=0.6", "--out", "parts")
    singa(*common, "--out", "parts")
    assert_same_bits(last_tensors(Path("whole")), last_tensors(Path("parts")))
    pytest.importorskip("onnxruntime")
    assert singa("export", "whole", "net.onnx")["difference"] < 1e-5


def test_buckets_change_no_weight_and_two_workers_agree_with_one(singa, monkeypatch):
    write_reviews(Path("reviews.csv"), 60)
    common = ("train", job(DEEP, 1), "updater={type: sgd, learning_rate: 0.1}", "log.report=false", "--device", "cpu")
    singa(*common, "--out", "buckets")
    with monkeypatch.context() as patch:
        patch.setattr("singa.engine.trainer.step.TrainingSetup.for_shorter_lengths", lambda self, build: {})
        singa(*common, "--out", "plain")
    pytest.importorskip("mpi4py")
    singa(*common, "--out", "shared", "--workers", 2)
    for other in ("plain", "shared"):
        for name, array in last_tensors(Path("buckets")).items():
            np.testing.assert_allclose(last_tensors(Path(other))[name], array, atol=2e-5, err_msg=name)


def test_batches_hold_texts_of_like_length_and_an_epoch_repeats_none():
    write_reviews(Path("reviews.csv"), 400)
    spec = DataSpec(source="reviews.csv", target="mood", inputs={"review": "text"})
    dataset = open_dataset(spec)
    feed = TrainingBatches(dataset, spec, 0, 8, np.arange(8), 2**30)
    (chunk,) = feed.chunks(0, feed.steps_per_epoch, 1000)
    assert dataset.preprocessing.tokens.buckets == (8,)
    assert 0.55 < np.mean(np.array(chunk.lengths) <= 8) < 0.75 and chunk.lengths != sorted(chunk.lengths)
    rows = chunk.placements["review"][..., 0].ravel()
    assert len(set(rows)) == len(rows)


def test_text_beside_other_columns_gives_an_amount(singa):
    rows = [
        f"{text},{place % 5},{10 * (label == 'pos') + place % 5}\n" for place, (text, label) in enumerate(reviews(300))
    ]
    Path("reviews.csv").write_text("review,size,mood\n" + "".join(rows))
    result = singa("train", job(task="regression", inputs={"review": "text", "size": "number"}), "--out", "run")
    assert result["test_metrics"]["rmse"] < 0.8
    assert "Give a table with 'review', 'size'" in singa("predict", "run", "--text", "good", fails=True)


def test_several_labels(singa):
    rows = [f"{text},{label}{';long' * (len(text) > 60)}\n" for text, label in reviews(200)]
    Path("reviews.csv").write_text("review,mood\n" + "".join(rows))
    singa("train", job(), "--out", "run")
    assert singa("predict", "run", "--text", "it was awful")[0]["label"] == ["neg"]


def test_class_folders_below_splits_and_init_without_a_hub(singa, monkeypatch):
    def refuse(*_):
        raise RunError("There is no network.")

    monkeypatch.setattr(hub, "_download", refuse)
    write_folders("texts/all/train", [*reviews(300), ("no label", "unsup"), ("", "pos")])
    write_folders("texts/all/test", reviews(40, 1))
    assert any("no pretrained encoder" in note for note in singa("init", "texts")["notes"])
    result = singa("train", "texts.yaml", "--out", "run")
    assert result["test_metrics"]["accuracy"] > 0.9
    shutil.copytree("texts/all/test/neg", "new")
    assert np.mean([one["label"] == "neg" for one in singa("predict", "run", "new", "new/1.txt")]) > 0.85


def test_tokens_in_an_npz_may_be_padded_anywhere(singa):
    random = np.random.default_rng(0)
    x = np.where(random.random((200, 9)) < 0.3, -1, random.integers(0, 12, (200, 9)))
    np.savez("data.npz", x=x, y=(x == 7).any(axis=1).astype(int))
    result = singa("train", job(source="data.npz", target=None, inputs={"x": "tokens"}), "--out", "run")
    assert result["test_metrics"]["accuracy"] == 1
    np.savez("new.npz", x=[[7, 2, -1, -1], [-5, 7, -1, 2]])
    first, second = singa("predict", "run", "new.npz")
    assert first["scores"] == second["scores"]
    np.savez("new.npz", x=[[12]])
    assert "knows only 0 to 11" in singa("predict", "run", "new.npz", fails=True)


def test_sequences_of_numbers(singa):
    x = np.random.default_rng(0).normal(size=(900, 6, 2)) * [1, 100]
    np.savez("data.npz", x=x, y=(x[:, -1, 0] > x[:, -2, 0]).astype(int))
    layers = [{"type": "gru", "units": 8}, {"type": "sequence_pool", "mode": "last"}, "dense"]
    result = singa("train", job(layers, source="data.npz", target=None, inputs={"x": "sequence"}), "--out", "run")
    assert result["test_metrics"]["accuracy"] > 0.85
    assert len(singa("predict", "run", "data.npz")) == 900
    pytest.importorskip("onnxruntime")
    assert singa("export", "run", "net.onnx")["difference"] < 1e-5


def test_copies_of_a_text_stay_in_one_split():
    rows = reviews(100)
    Path("t.csv").write_text("a,y\n" + "".join(f"{text},{y}\n{text.upper()},{y}\n" for text, y in rows))
    dataset = open_dataset(DataSpec(source="t.csv", target="y", inputs={"a": "text"}))
    assert all(np.bincount(split.rows // 2).tolist().count(1) == 0 for split in dataset.splits.values())


@pytest.mark.parametrize("name", ["characters", "bytes", "bpe"])
def test_any_script_comes_back_from_its_tokens(name):
    if name == "bpe":
        pytest.importorskip("tokenizers")
    text = "Zoë said:\n\t«привет» 你好 🙂👍🏽 नमस्ते"
    vocabulary = Tokenizer.model_validate(name).learn([text])
    tokens, empty = vocabulary.encode([text, ""])
    assert vocabulary.decode(tokens.tolist()) == text and not len(empty)


def test_words_of_scripts_with_marks_or_without_spaces():
    names = Tokenizer.model_validate("words").learn(["Straße STRASSE, 你好 नमस्ते"]).names()
    assert list(names[:-1]) == ["strasse", ",", "नमस्ते", "你", "好"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("data.augment=[mixup]", "cannot be augmented"),
        ("data.tokenizer=lost.json", "Could not read"),
        ("data.tokenizer=wordz", "Did you mean 'words'"),
        ("net.lora.rank=2", "no `conv`, `attention` or `transformer`"),
        ("data.inputs={review: tokens}", "the role `text`"),
    ],
)
def test_mistakes(singa, setting, words):
    write_reviews(Path("reviews.csv"))
    assert words in singa("check", job(), setting, fails=True)


@pytest.mark.parametrize(
    ("updater", "is_sparse"), [("sgd", True), ("adagrad", True), ("adam", False), ("{weight_decay: 0.1}", False)]
)
def test_only_used_rows_are_updated_where_that_changes_nothing(singa, updater, is_sparse):
    devices.device_or_skip("cpu")
    write_reviews(Path("reviews.csv"), 40)
    Path("job.yaml").write_text(Path(job(epochs=1)).read_text().partition("updater:")[0] + f"updater: {updater}")
    for name in ("cpu", "reference"):
        singa("train", "job.yaml", "--device", name, "--out", name, "log.report=false")
    for name, array in last_tensors(Path("reference")).items():
        np.testing.assert_allclose(last_tensors(Path("cpu"))[name], array, atol=1e-5, err_msg=name)
    ops = singa("benchmark", "job.yaml", "--device", "cpu", "--steps", 1, "--ops")["ops"]
    assert ("UpdateRows" in {one["op"] for one in ops}) == is_sparse


def test_a_character_is_one_token_however_its_accent_was_stored():
    vocabulary = Tokenizer.model_validate("characters").learn(["cafe\u0301"])
    assert [tokens.tolist() for tokens in vocabulary.encode(["\u00e9", "e\u0301"])] == [[3], [3]]

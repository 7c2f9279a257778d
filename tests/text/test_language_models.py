"""Learning to continue a text, and writing."""

import math
from pathlib import Path

import numpy as np
import pytest
import yaml

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from singa.engine.graph.ops import token_loss
from singa.engine.trainer.generator import Sampler
from singa.engine.trainer.predictor import logits
from singa_cli.training.trained_net import TrainedNet
from support import devices
from support.text import reviews
from support.training import assert_same_bits, last_tensors

RHYME = "one two, buckle my shoe\nthree four, shut the door\n"
EMBEDDING = {"type": "embedding", "name": "words", "units": 16, "weight_init": {"type": "gaussian", "std": 0.3}}
TIED = {"type": "dense", "shares": "words"}
NETS = {
    "learned": [EMBEDDING, "positions", {"type": "transformer", "layers": 2}, "layer_norm", TIED],
    "rotary": [EMBEDDING, {"type": "positions", "mode": "rotary"}, {"type": "attention", "kv_heads": 2}, "dense"],
    "recurrent": [EMBEDDING, {"type": "lstm", "units": 16, "layers": 2}, {"type": "gru", "units": 9}, "dense"],
    "conv": [
        EMBEDDING,
        {"type": "positions", "mode": "sinusoidal"},
        {"type": "conv1d", "filters": 16, "dilation": 2},
        TIED,
    ],
}


def job(layers=NETS["learned"], steps=10, text=RHYME * 40, **data):
    Path("input.txt").write_text(text, "utf-8")
    data = {"source": "input.txt", "length": 16, "batch_size": 4} | data
    blocks = {"net": {"layers": layers}, "updater": {"type": "adam", "learning_rate": 0.01}, "train": {"steps": steps}}
    Path("job.yaml").write_text(yaml.safe_dump({"data": data, **blocks}))
    return "job.yaml"


def all_logits(run, tokens):
    trained = TrainedNet.open(Path(run))
    row = np.full((1, trained.metadata.preprocessing.tokens.length), -1, np.float32)
    row[0, : len(tokens)] = tokens
    return trained.predictor("reference", 1, wanted=logits).outputs({"text": row})[0][0, : len(tokens)]


def test_a_rhyme_is_learned_and_continued_past_the_context(singa):
    result = singa(
        "train",
        job([{**EMBEDDING, "units": 32}, *NETS["learned"][1:]], 600, batch_size=16),
        "--out",
        "run",
        "updater.schedule=cosine",
    )
    assert result["test_metrics"]["perplexity"] == pytest.approx(math.exp(result["test_metrics"]["loss"]), rel=1e-5)
    assert result["test_metrics"]["loss"] < 0.4 < 2.5 < result["baseline"]["loss"]
    assert "buckle" in Path("run/report.html").read_text()
    Path("input.txt").unlink()
    (written,) = singa("generate", "run", "--prompt", "one two", "--temperature", 0, "--length", 90)
    assert "one two" + written["text"] == (RHYME * 2)[:97] and len(written["tokens"]) == 90
    assert singa("predict", "run", "--text", "three four, shut the d")[0]["label"] == "o"
    assert "23 tokens, but the net sees at most 16" in singa("generate", "run", "--prompt", RHYME[:23], fails=True)
    drawn = [
        singa("generate", "run", "--prompt", "🙂", "--temperature", 3, "--count", 2, "--seed", seed)
        for seed in (1, 1, 2)
    ]
    assert drawn[0] == drawn[1] != drawn[2] and drawn[0][0] != drawn[0][1] and "\ufffd" not in drawn[0][0]["text"]


@pytest.mark.parametrize("net", NETS)
@pytest.mark.parametrize("name", devices.NAMES)
def test_what_is_kept_between_tokens_gives_what_reading_it_all_does(singa, net, name):
    devices.device_or_skip(name)
    singa("train", job(NETS[net], steps=0), "--out", "run", "--device", "reference", "log.report=false")
    (written,) = singa("generate", "run", "--prompt", "shut ", "--temperature", 0, "--length", 30, "--device", name)
    prompt = TrainedNet.open(Path("run")).metadata.preprocessing.tokens.vocabulary.encode(["shut "])[0].tolist()
    text = prompt + written["tokens"]
    assert all_logits("run", text[:16])[4:, :-1].argmax(axis=1).tolist() == text[5:17]
    if net in ("learned", "rotary"):  # The context was full, and began again with its later half.
        assert all_logits("run", text[9:25])[7:, :-1].argmax(axis=1).tolist() == text[17:26]


@pytest.mark.parametrize("name", devices.NAMES)
def test_a_run_resumes_to_the_bit_and_exports(singa, name):
    devices.device_or_skip(name)
    common = (
        "train",
        job([EMBEDDING, {"type": "gru", "units": 16}, "attention", TIED], 14, RHYME * 8),
        "log.report=false",
    )
    singa(*common, "--device", name, "--out", "whole")
    singa(*common, "--device", name, "train.steps=7", "--out", "parts")
    singa(*common, "--device", name, "--out", "parts")
    assert_same_bits(last_tensors(Path("whole")), last_tensors(Path("parts")))
    pytest.importorskip("onnxruntime")
    assert singa("export", "whole", "net.onnx")["difference"] < 1e-5


def test_the_loss_is_the_mean_over_every_held_out_token(singa):
    result = singa("train", job(text=RHYME * 7, validation="none", test=0.1), "--out", "run", "metrics=[accuracy]")
    tokens = TrainedNet.open(Path("run")).metadata.preprocessing.tokens.vocabulary.encode([(RHYME * 7)[-35:]])[0]
    outputs = np.vstack([all_logits("run", tokens[start : min(start + 16, 34)]) for start in (0, 16, 32)])
    losses = np.logaddexp.reduce(outputs, axis=1) - outputs[np.arange(34), tokens[1:]]
    expected = {"loss": losses.mean(), "accuracy": np.mean(outputs.argmax(axis=1) == tokens[1:])}
    assert result["test_metrics"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("net", ["learned", "recurrent"])
def test_taking_the_logits_in_pieces_or_on_two_workers_changes_nothing(singa, monkeypatch, net):
    common = ("train", job(NETS[net]), "updater={type: sgd, learning_rate: 0.1}", "log.report=false", "--device", "cpu")
    singa(*common, "--out", "whole")
    monkeypatch.setattr(token_loss, "MOST_LOGITS", 1)
    monkeypatch.setattr(token_loss, "FEWEST_ROWS", 25)
    singa(*common, "--out", "pieces")
    pytest.importorskip("mpi4py")
    singa(*common, "--out", "shared", "--workers", 2)
    for other in ("pieces", "shared"):
        for name, array in last_tensors(Path("whole")).items():
            np.testing.assert_allclose(last_tensors(Path(other))[name], array, atol=1e-5, err_msg=name)


def test_a_corpus_is_the_same_however_it_was_saved_or_cut(monkeypatch):
    pytest.importorskip("tokenizers")
    text = "".join(f"{line}  é\n" for line, _ in reviews(3000))
    Path("plain.txt").write_text(text, "utf-8")
    Path("windows.txt").write_text(text, "utf-16", newline="\r\n")
    settings = {
        "task": "language_model",
        "tokenizer": {"type": "bpe", "vocabulary": 300},
        "validation": "none",
        "test": "none",
    }
    plain, windows = (open_dataset(DataSpec(source=name, **settings)) for name in ("plain.txt", "windows.txt"))
    assert plain.fingerprint == windows.fingerprint
    stored = plain.train.targets["next"].ravel()
    assert (
        len(text) > 2**17
        and (stored == plain.preprocessing.tokens.vocabulary.encode([text])[0][1:][: len(stored)]).all()
    )


@pytest.mark.parametrize("source", ["input.txt", "poems", "lines.csv"])
def test_init_writes_a_job_for_a_file_a_folder_or_a_column(singa, source):
    job()
    Path("poems").mkdir()
    for number in range(20):
        Path(f"poems/{number}.txt").write_text(RHYME)
    Path("lines.csv").write_text("id,line\n" + "".join(f"{at},{text}\n" for at, (text, _) in enumerate(reviews(40))))
    draft = singa("init", source, "--output", "draft.yaml", *["--task", "language_model"] * source.endswith("csv"))
    result = singa("train", "draft.yaml", "train.steps=60", "net.model={type: gpt, units: 16, depth: 1}")
    assert draft["task"] == "language_model" and result["test_metrics"]["loss"] < result["baseline"]["loss"] + 0.1


def test_top_k_and_top_p_leave_the_likeliest_in_their_proportions():
    random, scores = np.random.default_rng(0), np.log([0.1, 0.5, 0.15, 0.25])
    for sampler, expected in [
        (Sampler(1), [0.1, 0.5, 0.15, 0.25]),
        (Sampler(1, top_k=2), [0, 2 / 3, 0, 1 / 3]),
        (Sampler(1, top_p=0.8), [0, 5 / 9, 1.5 / 9, 2.5 / 9]),
        (Sampler(0.5, top_k=2), [0, 0.8, 0, 0.2]),
        (Sampler(1e-320), [0, 1, 0, 0]),
    ]:
        drawn = np.bincount([sampler.draw(scores, random) for _ in range(3000)], minlength=4) / 3000
        assert drawn == pytest.approx(expected, abs=0.03) and ((drawn == 0) == (np.array(expected) == 0)).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"text": "too short"}, "One window needs 17"),
        ({"layers": [EMBEDDING, {"type": "attention", "causal": False}, TIED]}, "would see the answer"),
        ({"layers": [EMBEDDING, {"type": "gru", "units": 8, "bidirectional": True}, TIED]}, "would see the answer"),
        ({"layers": [EMBEDDING, {"type": "conv1d", "filters": 16, "padding": "same"}, TIED]}, "would see the answer"),
        ({"layers": [EMBEDDING, "sequence_pool", TIED]}, "use no sequence_pool"),
        ({"test": "input.txt"}, "is the training text"),
        ({"text": "é" * 999, "encoding": "ascii"}, "is not all in ascii"),
    ],
)
def test_mistakes(singa, changes, words):
    assert words in singa("check", job(**changes), fails=True)


@pytest.mark.parametrize(
    ("model", "parameters"), [("char-gpt", 809_856), ("char-lstm", 1_086_017), ("char-gru", 822_849)]
)
def test_benchmarked_nets_have_the_size_of_pytorchs(singa, model, parameters):
    assert singa("benchmark", model, "--steps", 1, "--batch-size", 2, "--device", "cpu")["parameters"] == parameters


def test_eval_repeats_the_runs_figure_and_takes_other_text(singa):
    result = singa("train", job(), "--out", "run", "log.report=false")
    assert singa("eval", "run", "--split", "test")["metrics"] == pytest.approx(result["test_metrics"])
    Path("other.txt").write_text((RHYME * 40)[-200:])
    assert singa("eval", "run", "--data", "other.txt")["metrics"] == pytest.approx(result["test_metrics"])
    singa("eval", "run", "--data", "input.txt")
    assert "flatter" in singa.notices

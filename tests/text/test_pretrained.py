"""Published models against `transformers`: tiny ones of each family that are made here, and real ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from singa_cli.store import hub
from support.compare import assert_close
from support.peers import needs_hub, peer
from support.text import reviews, write_reviews
from support.training import last_tensors

SIZES = {"vocab_size": 300, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
FAMILIES = {
    "bert": {"intermediate_size": 24},
    "roberta": {"intermediate_size": 24, "type_vocab_size": 1, "pad_token_id": 1},
    "distilbert": {"hidden_dim": 24},
    "gpt2": {"eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0},
    "llama": {"intermediate_size": 24, "num_key_value_heads": 2, "head_dim": 6, "eos_token_id": 0, "pad_token_id": 0},
}
TEXTS = ["it was good", "the plot and the cast and the film was very very dull and poor", "Zoë 🙂"]


@pytest.fixture
def transformers():
    return peer("transformers")


def publish(transformers, family, kind, **settings):
    import tokenizers
    import torch

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, max_position_embeddings=80, **SIZES | FAMILIES[family] | settings
    )
    model = getattr(transformers, kind).from_config(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained("model")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [text for text, _ in reviews(50)], 300, special_tokens=["<end>", "<pad>"], show_progress=False
    )
    tokenizer.save("model/tokenizer.json")
    return model, [encoding.ids for encoding in tokenizer.encode_batch(TEXTS)]


def outputs(model, rows, name="logits"):
    import torch

    return [getattr(model(torch.tensor([row])), name)[0].detach().numpy() for row in rows]


def softmax(logits):
    return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def scores(singa, model, texts=TEXTS):
    return np.array(
        [list(one["scores"].values()) for one in singa("predict", model, *(f"--text={one}" for one in texts))]
    )


def tune(singa, net=None, **data):
    write_reviews(Path("reviews.csv"), 60)
    job = {"data": {"source": "reviews.csv", "batch_size": 8, **data}, "net": {"model": "model", **(net or {})}}
    Path("job.yaml").write_text(yaml.safe_dump(job | {"updater": {"type": "adam"}, "train": {"steps": 8}}))
    singa("train", "job.yaml", "--out", "run", "log.report=false")
    shutil.rmtree("model")


@pytest.mark.peer
@pytest.mark.parametrize("family", FAMILIES)
def test_a_published_classifier_answers_alike_on_a_padded_batch(singa, transformers, family):
    model, rows = publish(transformers, family, "AutoModelForSequenceClassification", num_labels=3)
    assert_close(scores(singa, "model"), softmax(np.array(outputs(model, rows))), 1e-5)


@pytest.mark.peer
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_a_bare_encoder_embeds_and_cannot_answer(singa, transformers, family):
    model, rows = publish(transformers, family, "AutoModel")
    ours = [one["embedding"] for one in singa("predict", "model", "--embed", *(f"--text={one}" for one in TEXTS))]
    assert_close(
        np.array(ours), np.array([one.mean(axis=0) for one in outputs(model, rows, "last_hidden_state")]), 1e-5
    )
    assert "no head" in singa("predict", "model", "--text", "a", fails=True)


@pytest.mark.peer
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_greedy_text_is_the_same_before_tuning_and_after_export(singa, transformers, family):
    import torch

    def assert_same(ours, model):
        theirs = model.generate(torch.tensor(rows[:1]), do_sample=False, max_new_tokens=20)[0, len(rows[0]) :]
        (written,) = singa("generate", ours, "--prompt", TEXTS[0], "--temperature", 0, "--length", 20)
        assert written["tokens"] == theirs.tolist()

    model, rows = publish(transformers, family, "AutoModelForCausalLM")
    assert_same("model", model)
    tune(singa, {"lora": {"rank": 2}}, length=8)
    singa("export", "run", "tuned")
    assert_same("run", transformers.AutoModelForCausalLM.from_pretrained("tuned"))


@pytest.mark.peer
@pytest.mark.parametrize(
    ("family", "net"),
    [
        ("bert", {}),
        ("roberta", {"lora": {"rank": 2}}),
        ("distilbert", {"freeze": ["embeddings", "transformer"]}),
        ("gpt2", {}),
    ],
)
def test_a_tuned_classifier_loads_in_transformers(singa, transformers, family, net):
    _, rows = publish(transformers, family, "AutoModel")
    tune(singa, net, target="mood", length=40)
    assert str(Path.cwd()) not in Path("run/last.safetensors").read_bytes().decode("latin-1")
    trained = {name.split("/")[1] for name in last_tensors(Path("run")) if "/" in name}
    assert "head.weight" in trained and ("transformer.layers.0.linear1.weight" in trained) == (not net)
    singa("export", "run", "tuned")
    model, report = transformers.AutoModelForSequenceClassification.from_pretrained("tuned", output_loading_info=True)
    assert not any(report.values()) and model.config.id2label == {0: "neg", 1: "pos"}
    assert_close(scores(singa, "run"), softmax(np.array(outputs(model, rows))), 1e-5)
    assert_close(scores(singa, "tuned"), scores(singa, "run"), 1e-5)
    assert "exists already" in singa("export", "run", "tuned", fails=True)


@pytest.mark.peer
def test_an_exported_regression_is_in_the_targets_units(singa, transformers):
    _, rows = publish(transformers, "bert", "AutoModel")
    Path("prices.csv").write_text("text,price\n" + "".join(f"{text},{900.5 + len(text)}\n" for text, _ in reviews(60)))
    tune(singa, source="prices.csv", target="price")
    singa("export", "run", "tuned")
    (theirs,) = outputs(transformers.AutoModelForSequenceClassification.from_pretrained("tuned"), rows[:1])
    assert singa("predict", "run", "--text", TEXTS[0])[0]["value"] == pytest.approx(theirs[0], rel=1e-6)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "t5"}, "The families that work are bert, distilbert, roberta"),
        ({"model_type": "llama", "intermediate_size": 8, "rope_scaling": {"rope_type": "llama3"}}, "rope_scaling"),
    ],
)
def test_an_unknown_architecture_is_refused_from_its_config_alone(singa, monkeypatch, config, words):
    asked = []
    Path("config.json").write_text(json.dumps(SIZES | {"max_position_embeddings": 8} | config))
    monkeypatch.setattr(hub, "_download", lambda repository, name: asked.append(name) or Path(name))
    write_reviews(Path("reviews.csv"))
    Path("job.yaml").write_text("data: {source: reviews.csv, target: mood}\nnet: {model: 'hf:some/model'}")
    assert words in singa("train", "job.yaml", fails=True) and words in singa("generate", "hf:some/model", fails=True)
    assert set(asked) == {"config.json"}


@needs_hub
@pytest.mark.pretrained
def test_minilm_gives_the_embeddings_of_sentence_transformers(singa, transformers):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    batch = transformers.AutoTokenizer.from_pretrained(name)([*TEXTS, ""], padding=True, return_tensors="pt")
    hidden = transformers.AutoModel.from_pretrained(name)(**batch).last_hidden_state
    sums = (hidden * batch.attention_mask[..., None]).sum(1).detach().numpy()
    singa("predict", f"hf:{name}", "--embed", "--output", "ours.npy", *(f"--text={one}" for one in [*TEXTS, ""]))
    assert np.abs(np.load("ours.npy") - sums / np.linalg.norm(sums, axis=1, keepdims=True)).max() < 1e-5


@needs_hub
@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_model_writes_the_same_greedy_text(singa, transformers, name):
    prompt, tokenizer = "What is the capital of France?", transformers.AutoTokenizer.from_pretrained(name)
    asked = tokenizer.chat_template and tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, tokenize=False
    )
    batch = tokenizer(asked or prompt, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    theirs = model.generate(**batch, do_sample=False, max_new_tokens=25)[0, batch.input_ids.shape[1] :]
    (ours,) = singa("generate", f"hf:{name}", "--prompt", prompt, "--temperature", 0, "--length", 25)
    assert ours == {"tokens": theirs.tolist(), "text": tokenizer.decode(theirs, skip_special_tokens=True)}

"""Picture families against `transformers` and `timm`, from the same photo files."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from safetensors.numpy import load_file

from support.compare import assert_close
from support.peers import needs_hub, peer
from support.photos import write_photos
from support.shared import shared_path

pytestmark = pytest.mark.peer

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "patch_size": 8}
TINY = {
    "vit": (SIZES | {"intermediate_size": 24, "image_size": 32}, "ViT", {"size": {"height": 32, "width": 32}}),
    "dinov2": (SIZES | {"image_size": 56}, "Bit", {"size": {"shortest_edge": 37}, "crop_size": 32}),
    "resnet": (
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]},
        "ConvNext",
        {"size": {"shortest_edge": 32}, "crop_pct": 0.875, "resample": 3},
    ),
}
TIMM = ["resnet18", "mobilenetv3_small_100", "tf_mobilenetv3_large_075", "efficientnet_b0", "convnext_atto"]
REAL = [
    "google/vit-base-patch16-224", "microsoft/resnet-50", "timm/resnet18.a1_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k", "timm/efficientnet_b0.ra_in1k", "timm/convnext_atto.d2_in1k",
]  # fmt: skip


class Peer:
    """A model of either library with its own preprocessing."""

    def __init__(self, location):
        self.is_timm = "timm/" in location or "architecture" in json.loads(_config(location))
        if self.is_timm:
            timm = peer("timm")
            self.model = timm.create_model(f"{'local-dir' if Path(location).is_dir() else 'hf-hub'}:{location}", True)
            self.prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        else:
            transformers = peer("transformers")
            self.model = transformers.AutoModelForImageClassification.from_pretrained(location)
            processor = transformers.AutoImageProcessor.from_pretrained(location, backend="pil")
            self.prepare = lambda photo: processor(photo, return_tensors="pt").pixel_values[0]
        self.model.eval()

    def pixels(self, photos):
        return peer("torch").stack([self.prepare(Image.open(path)) for path in photos])

    def logits(self, photos):
        result = self.model(self.pixels(photos))
        return result if self.is_timm else result.logits


def _config(location):
    return Path(location, "config.json").read_text() if Path(location).is_dir() else "{}"


def publish(family):
    """With random weights, for the classes of `write_photos`."""
    torch = peer("torch")
    torch.manual_seed(0)
    if family in TINY:
        transformers, (settings, processor, steps) = peer("transformers"), TINY[family]
        config = transformers.AutoConfig.for_model(family, id2label={0: "blue", 1: "red"}, **settings)
        model = transformers.AutoModelForImageClassification.from_config(config)
        getattr(transformers, f"{processor}ImageProcessor")(**steps).save_pretrained("model")
    else:
        model = peer("timm").create_model(family, num_classes=2, pretrained_cfg_overlay={"input_size": (3, 64, 64)})
    for parameter in model.parameters():
        parameter.data += (0.1 if parameter.ndim == 1 or family in TINY else 0.01) * torch.randn_like(parameter)
    if family in TINY:
        model.save_pretrained("model")
    else:
        labels = {"label_names": ["blue", "red"]}
        peer("timm.models._hub").save_for_hf(model, "model", model_config=labels, safe_serialization=True)
    return Peer("model")


def our_scores(singa, model, photos):
    return np.array([list(one["scores"].values()) for one in singa("predict", model, *photos)])


def train(singa, net=None, data=None, **blocks):
    data = {"source": "photos", "validation": "none", "test": "none", "batch_size": 8} | (data or {})
    job = {"data": data, "net": {"model": "./model"} | (net or {}), "train": {"steps": 1}, "log": {"report": False}}
    Path("job.yaml").write_text(yaml.safe_dump(job | {"updater": {"learning_rate": 0.01}} | blocks))
    singa("train", "job.yaml", "--out", "run")
    singa("export", "run", "tuned")
    return Peer("tuned")


@pytest.mark.parametrize("family", [*TINY, *TIMM])
def test_outputs_and_a_steps_gradients_agree(singa, family):
    theirs, photos = publish(family), write_photos()
    assert_close(our_scores(singa, "model", photos), theirs.logits(photos).softmax(1).detach().numpy(), 1e-4)
    torch, tuned = peer("torch"), train(singa, updater={"learning_rate": 1})
    after, errors = dict(tuned.model.named_parameters()), []
    # A ReLU whose input rounds to the other side of 0 moves the gradient, also between PyTorch's own precisions.
    for dtype in (torch.float32, torch.float64):
        theirs.model.train().to(dtype).zero_grad()
        logits = theirs.model(theirs.pixels(photos).to(dtype))
        torch.nn.functional.cross_entropy(getattr(logits, "logits", logits), torch.arange(8) // 4).backward()
        pairs = [(one - after[name], one.grad) for name, one in theirs.model.named_parameters() if one.grad is not None]
        ours, expected = (torch.cat([one.flatten() for one in side]).detach() for side in zip(*pairs, strict=True))
        errors.append(float((ours - expected).norm() / expected.norm()))
    assert len(pairs) == len(after) and min(errors) < (2e-3 if "resnet18" in family else 1e-4)


@pytest.mark.parametrize(
    ("family", "net", "trains", "stays"),
    [
        ("vit", {"lora": {"rank": 2}}, "embeddings.patches.weight.lora_B", "transformer.layers.0.linear1.weight"),
        ("resnet", {"lora": {"rank": 2}}, "layer2.0.conv2.weight.lora_B", "layer2.0.conv2.weight"),
        ("dinov2", {"freeze": ["embeddings", "transformer.layers.0"]}, "norm.weight", "embeddings.positions.token"),
    ],
)
def test_a_partly_tuned_net_of_another_size_loads_in_its_library(singa, family, net, trains, stays):
    publish(family)
    photos = write_photos(classes=("a", "b", "c"))
    size = {} if family == "vit" else {"image_size": 40, "fit": "crop"}
    tuned = train(singa, net, size, train={"steps": 5}, updater={"type": "adam", "learning_rate": 0.01})
    state = {name.split("/")[1] for name in load_file("run/last.safetensors") if "/" in name}
    assert trains in state and stays not in state
    assert_close(our_scores(singa, "run", photos), tuned.logits(photos).softmax(1).detach().numpy(), 1e-4)
    assert_close(our_scores(singa, "tuned", photos), our_scores(singa, "run", photos), 1e-5)


def test_earlier_blocks_get_a_lower_rate(singa):
    publish("vit"), write_photos()
    steps = []
    for run, decay in (("start", None), ("even", 1), ("decayed", 0.5)):
        job = {"data": {"source": "photos", "batch_size": 4}, "net": {"model": "./model"}, "log": {"report": False}}
        job |= {"train": {"steps": int(bool(decay))}, "updater": {"learning_rate": 1, "layer_decay": decay}}
        Path("job.yaml").write_text(yaml.safe_dump(job))
        singa("train", "job.yaml", "--out", run)
        steps.append(load_file(f"{run}/last.safetensors"))
    shares = {"head": 1, "norm": 0.5, "transformer.layers.1.linear1": 0.5, "embeddings.patches": 0.125}
    for layer, share in shares.items():
        start, even, decayed = (weights[f"{layer}.weight"] for weights in steps)
        assert_close(decayed - start, share * (even - start), 1e-5)


def test_a_model_without_a_head_only_embeds(singa):
    transformers, photos = peer("transformers"), write_photos()
    pixels = publish("dinov2").pixels(photos)
    model = transformers.AutoModel.from_pretrained("model")
    model.save_pretrained("model")
    assert "--embed" in singa("predict", "model", photos[0], fails=True)
    vectors = np.array([one["embedding"] for one in singa("predict", "model", *photos, "--embed")])
    assert_close(vectors, model(pixels).pooler_output.detach().numpy(), 1e-5)


def test_data_and_settings_that_do_not_suit_are_named(singa):
    publish("vit"), write_photos()
    np.savez("rows.npz", x=np.eye(8, dtype=np.float32), y=np.arange(8) % 2)
    Path("job.yaml").write_text("data: {source: rows.npz}\nnet: {model: ./model}")
    assert "reads pictures" in singa("train", "job.yaml", fails=True)
    Path("model/preprocessor_config.json").write_text('{"resample": 17}')
    assert "cannot follow. resample" in singa("predict", "model", "photos", fails=True)
    Path("model/config.json").write_text('{"architecture": "regnety_002"}')
    assert "convnext_atto to _large" in singa("predict", "model", "photos", fails=True)


@needs_hub
@pytest.mark.pretrained
@pytest.mark.parametrize("name", REAL)
def test_a_real_model_agrees_on_real_photos(singa, name):
    photos = sorted(shared_path("data/flowers/daisy").iterdir())[:2]
    Image.open(photos[1]).resize((1501, 1100)).save("large.jpg")
    photos[1] = "large.jpg"
    assert singa("predict", f"hf:{name}", photos[0])[0]["label"] == "daisy"
    theirs = Peer(name).logits(photos).log_softmax(1).detach().numpy()
    assert np.abs(np.log(our_scores(singa, f"hf:{name}", photos)) - theirs).max() < 1e-4


@needs_hub
@pytest.mark.pretrained
def test_the_real_dinov2_agrees(singa):
    transformers, name, (photo, *_) = peer("transformers"), "facebook/dinov2-small", write_photos()
    pixels = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")(
        Image.open(photo), return_tensors="pt"
    )
    theirs = transformers.AutoModel.from_pretrained(name)(**pixels).pooler_output[0].detach().numpy()
    assert np.abs(singa("predict", f"hf:{name}", photo, "--embed")[0]["embedding"] - theirs).max() < 1e-4

"""Auto-encoders, GANs and RBMs."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.compare import assert_close
from support.peers import peer
from support.photos import write_photos
from support.training import assert_same_bits, last_tensors, write_job

SMALL_GAN = {"type": "gan", "generator": [16], "critic": [16], "noise": 4, "dropout": 0}
NETS = {
    "plain": {"type": "autoencoder", "hidden": [16], "code": 2},
    "denoising": {"type": "autoencoder", "hidden": [16], "code": 2, "noise": 0.3},
    "variational": {"type": "autoencoder", "hidden": [16], "code": 2, "variational": True},
    "convolutional": {"type": "autoencoder", "hidden": [8, 8], "code": 2, "convolutional": True, "variational": True},
    "rbm": {"type": "rbm", "units": 8},
    "gan": SMALL_GAN,
}


def halves(count=256):
    """Bright above, or below."""
    labels = np.arange(count) % 2
    bright = (np.arange(6)[:, None] // 3 == labels[:, None, None]) * np.ones(5)
    return (230 * bright + np.random.default_rng(0).integers(0, 25, bright.shape)).astype(np.uint8), labels


def job(model, data=None, **blocks):
    usual = {"updater": {"type": "adam", "learning_rate": 0.01}, "train": {"epochs": 12}}
    write_job(Path("job.yaml"), data={"batch_size": 16} | (data or {}), net={"model": model}, **usual | blocks)


@pytest.mark.parametrize("name", NETS)
def test_it_resumes_exactly_and_exports(singa, name, device):
    np.savez("data.npz", x=halves(64)[0]), job(NETS[name], device=device.name)
    for out, epochs in (("whole", 2), ("parts", 1), ("parts", 2)):
        singa("train", "job.yaml", f"train.epochs={epochs}", "--out", out)
    assert_same_bits(last_tensors(Path("parts")), last_tensors(Path("whole")))
    pytest.importorskip("onnxruntime")
    assert singa("export", "whole", "net.onnx")["difference"] < 1e-4


@pytest.mark.parametrize("name", [name for name in NETS if name != "gan"])
def test_the_error_finds_an_odd_picture(singa, name):
    pictures = halves()[0]
    np.savez("data.npz", x=pictures), job(NETS[name], log={"report": True})
    result = singa("train", "job.yaml", "data.test=0.1", "--out", "run")
    assert result["test_metrics"]["rmse"] < result["baseline"]["rmse"] / 2
    np.savez("new.npz", x=[*pictures[:4], pictures[0] * (np.arange(5) % 2).astype(np.uint8) + pictures[1] // 2])
    *usual, odd = (one["value"] for one in singa("predict", "run", "new.npz"))
    assert odd > 2 * max(usual) and "Most unusual" in Path("run/report.html").read_text()
    assert len(singa("predict", "run", "new.npz", "--embed")[0]["embedding"]) == {"rbm": 8, "convolutional": 8}.get(
        name, 2
    )
    if name in ("plain", "denoising"):
        assert "draws new ones" in singa("generate", "run", "--output", "made", fails=True)
        return
    made = [
        np.asarray(Image.open(one["file"]))
        for one in singa("generate", "run", "--count", 40, "--seed", 0, "--output", "made")
    ]
    contrasts = np.array([one[:3].mean() - one[3:].mean() for one in made])
    assert contrasts.min() < -100 and contrasts.max() > 100


def test_a_table_and_loose_photos_need_no_target(singa):
    rows = [f"{row % 50}.5,{2 * (row % 50) + row % 3},{'ab'[row % 50 < 25]}" for row in range(300)]
    Path("rows.csv").write_text("\n".join(["size,weight,kind", *rows]))
    assert singa("init", "rows.csv", "--task", "reconstruction")["task"] == "reconstruction"
    singa("train", "rows.yaml")
    Path("new.csv").write_text("size,weight,kind\n10.5,21,b\n10.5,90,b\n")
    usual, odd = (one["value"] for one in singa("predict", "runs/rows", "new.csv"))
    assert odd > 3 * usual
    write_photos()
    for task in ("reconstruction", "generation"):
        assert singa("init", "photos/red", "--task", task, "--output", f"{task}.yaml")["samples"] == 4
        singa("train", f"{task}.yaml", "train.epochs=1")


@pytest.mark.parametrize("form", ["plain", "least_squares", "hinge"])
def test_a_conditional_gan_draws_the_class_that_is_asked_for(singa, form):
    pictures, labels = halves()
    np.savez("data.npz", x=pictures, y=labels)
    updater = {"type": "adam", "learning_rate": 0.003, "beta1": 0.5, "ema": 0.99}
    job(
        SMALL_GAN,
        {"conditional": True, "classes": ["up", "down"]},
        loss={"type": "adversarial", "form": form},
        updater=updater,
        train={"epochs": 100},
        log={"report": True},
    )
    singa("train", "job.yaml", "--out", "run")
    for label, sign in (("up", 1), ("down", -1)):
        made = singa("generate", "run", "--prompt", label, "--count", 5, "--seed", 1, "--output", label)
        pixels = np.array([np.asarray(Image.open(one["file"])) for one in made], float)
        assert sign * (pixels[:, :3].mean() - pixels[:, 3:].mean()) > 120 and made[0]["label"] == label
    assert Path("run/report.html").read_text().count("Samples at step") == 10
    assert "the critic's" in Path("run/report.html").read_text().replace("&#x27;", "'")
    assert "exists already" in singa("generate", "run", "--output", "up", fails=True)
    assert "singa generate" in singa("predict", "run", "data.npz", fails=True)


@pytest.mark.peer
def test_each_net_of_a_gan_follows_its_own_loss(singa):
    """The generator's weights are 0, so that its noise does not matter."""
    torch, pictures = peer("torch"), halves(8)[0]
    np.savez("data.npz", x=pictures)
    generator = [{"type": "dense", "name": "a", "weight_init": "constant"}, "sigmoid"]
    layers = [{"type": "gan", "generator": generator, "critic": [{"type": "dense", "name": "a"}]}]
    write_job(Path("job.yaml"), net={"layers": layers}, updater={"learning_rate": 1})
    for steps in (0, 1):
        singa("train", "job.yaml", "train.epochs=null", f"train.steps={steps}", "--out", steps)
    before, after = last_tensors(Path("0")), last_tensors(Path("1"))
    bias, weight, shift = (
        torch.tensor(before[name], requires_grad=True)
        for name in ("generator.a.bias", "critic.a.weight", "critic.a.bias")
    )
    real, made = (
        rows @ weight.T + shift for rows in (torch.tensor(pictures.reshape(8, -1) / np.float32(255)), bias.sigmoid())
    )
    softplus = torch.nn.functional.softplus
    for name, tensor, loss in (
        ("generator.a.bias", bias, softplus(-made).sum()),
        ("critic.a.weight", weight, (softplus(-real) + softplus(made)).mean() / 2),
    ):
        assert_close(before[name] - after[name], torch.autograd.grad(loss, tensor, retain_graph=True)[0].numpy(), 1e-5)

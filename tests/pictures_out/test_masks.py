"""Segmentation, from the files' layouts to predicted masks."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from singa.datasets.augment import effects
from singa.datasets.pipeline.batches import TrainingBatches
from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from singa_cli.job.loader import load_job
from singa_cli.report.samples import _first_batch
from singa_cli.training.compiled_job import setup_of
from support.compare import assert_close
from support.masks import binary, boxes, save, write_masked
from support.peers import peer
from support.training import assert_same_bits, last_tensors, write_job

COLOURS = np.array([(0, 0, 0), (200, 0, 0), (0, 0, 90)], np.uint8)


def with_palette(classes):
    picture = Image.fromarray(classes)
    picture.putpalette(COLOURS.ravel().tolist())
    return picture


FORMS = {
    "0/1": lambda classes: Image.fromarray(np.minimum(classes, 1)),
    "0/255": binary,
    "bits": lambda classes: Image.fromarray(classes > 0),
    "grey as colour": lambda classes: binary(classes).convert("RGB"),
    "indices": Image.fromarray,
    "palette": with_palette,
    "colours": lambda classes: Image.fromarray(COLOURS[classes]),
}


def opened(source="set", **keys):
    return open_dataset(DataSpec(source=source, **{"validation": "none", "test": "none"} | keys))


def job(model=None, data=None, **blocks):
    net = {"model": model or {"type": "unet", "width": 4, "depth": 1, "convolutions": 1}}
    usual = {"updater": {"type": "adam", "learning_rate": 0.03}, "train": {"epochs": 15}}
    write_job(Path("job.yaml"), data={"source": "set", "validation": "none"} | (data or {}), net=net, **usual | blocks)


@pytest.mark.parametrize(
    ("pictures", "masks"),
    [
        ("set/images/{}.png", "set/masks/{}.png"),
        ("set/JPEGImages/{}.bmp", "set/SegmentationClass/{}.png"),
        ("set/{}.png", "set/{}_mask.png"),
        ("set/Train/imgs/a/{}.png", "set/Train/Labels/a/{}_gt.PNG"),
        ("set/wrapped/images/train/{}.png", "set/wrapped/annotations/train/{}.png"),
        ("set/train_images/img_{}.png", "set/train_masks/mask_{}.png"),
        ("set/a/{}.png", "set/b/x{}.png"),
    ],
)
def test_layouts(pictures, masks):
    write_masked(pictures, masks)
    rows = (f"{pictures[4:]},{masks[4:]}\n".format(number, number) for number in range(24))
    Path("set/list.csv").write_text("image,mask\n" + "".join(rows))
    for source in ["set/list.csv", *["set"] * ("set/a/" not in pictures)]:
        samples = opened(source).train.load(np.arange(24))
        assert ((samples["photo"].max(-1) > 100) + 1 == samples["(mask)"][..., 0]).all()


def test_a_class_called_mask_is_a_class():
    write_masked("set/no_mask/{}.png", "set/mask/{}.png")
    assert opened().preprocessing.targets[0].outputs == ("mask", "no_mask")


@pytest.mark.parametrize("form", FORMS)
def test_a_prediction_has_the_masks_values_and_its_pictures_size(singa, form):
    write_masked(form=FORMS[form]), job()
    singa("train", "job.yaml", "--out", "run")
    sizes = {"same": (16, 16), "large": (45, 70), "small": (9, 12)}
    for name, size in sizes.items():
        save(Image.fromarray(boxes(99, size)[0]), f"new/{name}.bmp")
    said = singa("predict", "run", "new", "--output", "out")
    assert sorted(one["file"] for one in said) == sorted(f"out/{name}.png" for name in sizes)
    for name, size in sizes.items():
        with Image.open(f"out/{name}.png") as ours:
            true = FORMS[form](boxes(99, size)[1])
            mode = "P" if form == "palette" else "RGB"
            assert (ours.mode == "P") == (form == "palette")
            assert (np.asarray(ours.convert(mode)) == np.asarray(true.convert(mode))).mean() > 0.97
    singa("predict", "run", "new", "--output", "out")
    assert "is no prediction" in singa("predict", "run", "set/images", "--output", "set/masks", fails=True)


@pytest.mark.parametrize(
    "augment",
    [
        [
            {"type": "random_crop", "padding": 3, "size": 12},
            "flip",
            {"type": "flip", "direction": "vertical"},
            "cutout",
        ],
        [
            {"type": "random_resized_crop", "scale": [0.5, 1]},
            {"type": "color_jitter", "brightness": 0.1, "contrast": 0, "saturation": 0},
            {"type": "rotation", "degrees": 90},
        ],
        [{"type": "rand_augment", "magnitude": 6}],
    ],
)
def test_picture_and_mask_move_together(augment, monkeypatch):
    moving = [
        one if place in effects.GEOMETRIC else effects.RAND_AUGMENT[0] for place, one in enumerate(effects.RAND_AUGMENT)
    ]
    monkeypatch.setattr(effects, "RAND_AUGMENT", moving)
    write_masked(size=(32, 32)), job(data={"augment": augment, "normalize": "none", "batch_size": 24})
    loaded = load_job("job.yaml").job
    data = open_dataset(loaded.data)
    feed = TrainingBatches(data, loaded.data, 0, 24, np.arange(24), 0)
    batch = _first_batch(setup_of(loaded, data.preprocessing, 24), feed, 24)[0]
    light, mask = batch["photo"].max(-1), batch["(mask)"][..., 0]
    agreement = [
        np.corrcoef(one[own > 0], own[own > 0])[0, 1] for one, own in zip(light, mask, strict=True) if own.max() == 2
    ]
    assert set(np.unique(mask)) == {0, 1, 2} and min(agreement) > 0.85


@pytest.mark.peer
@pytest.mark.parametrize("loss", ["softmax_cross_entropy", "focal", "dice"])
def test_figures_and_losses_pass_over_ignored_pixels(singa, loss, device):
    torch = peer("torch")

    def void(classes):
        return Image.fromarray(np.where(np.arange(16) < 2, np.uint8(255), classes))

    write_masked(form=void, numbers=range(8)), job(loss=loss, train={"epochs": 4}, device=device.name)
    singa("train", "job.yaml", "--out", "run")
    singa("export", "run", "net.onnx")
    pixels, classes = map(np.array, zip(*map(boxes, range(8)), strict=True))
    session = pytest.importorskip("onnxruntime").InferenceSession("net.onnx")
    scores = torch.tensor(session.run(None, {"input": pixels.transpose(0, 3, 1, 2).astype(np.float32)})[0])[..., 2:]
    true, said = (
        torch.nn.functional.one_hot(one, 3).permute(0, 3, 1, 2)
        for one in (torch.tensor(classes).long()[..., 2:], scores.argmax(1))
    )
    own = (scores * true).sum(1)
    soft = (2 * (scores * true).sum((2, 3)) + 1) / ((scores + true).sum((2, 3)) + 1)
    expected = {"softmax_cross_entropy": -own.log(), "focal": -own.log() * (1 - own) ** 2, "dice": 1 - soft}[
        loss
    ].mean()
    overlap, both = (true * said).sum((0, 2, 3)), (true + said).sum((0, 2, 3))
    result = singa("eval", "run")
    figures = {"loss": expected, "dice": (2 * overlap / both).mean(), "iou": (overlap / (both - overlap)).mean()}
    assert result["metrics"] == pytest.approx({name: float(one) for name, one in figures.items()}, rel=1e-3)
    assert_close(
        np.array([one["iou"] for one in result["per_class"].values()]), (overlap / (both - overlap)).numpy(), 1e-3
    )


def test_init_resume_report_and_an_export_that_comes_back(singa):
    write_masked("set/train/images/{}.png", "set/train/masks/{}.png", size=(21, 18))
    write_masked("set/test/images/{}.png", "set/test/masks/{}.png", numbers=range(30, 36), size=(21, 18))
    assert singa("init", "set")["task"] == "segmentation"
    same = ["set.yaml", "updater.schedule=constant", "net.model={type: unet, width: 4, depth: 2}"]
    result = singa("train", *same, "train.epochs=12", "--out", "whole")
    for epochs in (5, 12):
        singa("train", *same, f"train.epochs={epochs}", "log.report=false", "--out", "parts")
    assert_same_bits(last_tensors(Path("parts")), last_tensors(Path("whole")))
    assert result["test_samples"] == 6 and result["test_metrics"]["dice"] > 0.8 > result["baseline"]["dice"]
    assert "Worst masks" in Path("whole/report.html").read_text()
    singa("export", "whole", "net.onnx")
    assert singa("predict", "net.onnx", "set/test") == singa("predict", "whole", "set/test")


@pytest.mark.peer
@pytest.mark.parametrize("family", ["resnet", "dinov2"])
def test_a_pretrained_encoder_gets_a_decoder(singa, family):
    transformers = peer("transformers")
    sizes = {
        "embedding_size": 8,
        "hidden_sizes": [8, 16],
        "depths": [1, 1],
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "patch_size": 4,
    }
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **sizes)).save_pretrained("model")
    write_masked(), job("./model", {"image_size": 16}, updater={"type": "adam", "learning_rate": 0.01})
    assert singa("train", "job.yaml", "--out", "run")["metrics"]["dice"] > 0.9


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: Path("set/masks/3.png").unlink(), "without a mask: {}/set/images/3.png"),
        (lambda: save(Image.new("L", (8, 16)), "set/masks/3.png"), "{}/set/masks/3.png: it is 8 x 16"),
        (lambda: (Path("set/masks/3.png").unlink(), save(binary(boxes(3)[1]), "set/masks/3.jpg")), "JPEG has smeared"),
        (lambda: save(Image.new("L", (16, 16), 128), "set/masks/3.png"), "{}/set/masks/3.png has the value 128"),
        (lambda: Path("set/masks/3.png").write_bytes(b"no"), "{}/set/masks/3.png: it is not a picture"),
        (lambda: job(data={"augment": ["mixup"]}), "mixup cannot be applied to masks"),
        (lambda: job(data={"mask_values": [0, 7]}), "has the value 255"),
        (
            lambda: write_job(Path("job.yaml"), data={"source": "set"}, net={"layers": ["max_pool", "conv"]}),
            "the data needs (2, 16, 16)",
        ),
        (lambda: job(evaluation={"flip": True}), "no test-time augmentation"),
    ],
)
def test_bad_masks_are_named_before_training(singa, damage, words):
    write_masked(), job(), damage()
    assert words.format(Path.cwd()) in singa("train", "job.yaml", fails=True) and not Path("runs").exists()

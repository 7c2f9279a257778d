"""Every model learns real photos."""

import json

import pytest

from singa_cli import api
from support.devices import device_or_skip
from support.nets import PICTURE_MODELS
from support.shared import shared_path

SIDES = {"alexnet": 195, "xception": 64}
# Deep nets with batch norm start on a very steep slope, and VGG on a flat one.
RATES = {"vgg": 0.1, "resnet50": 1e-4, "resnet101": 1e-5, "resnet152": 3e-6}


@pytest.mark.real_data
@pytest.mark.parametrize("name", PICTURE_MODELS)
def test_loss_falls(tmp_path, name):
    for flower in ("daisy", "roses"):
        (tmp_path / "photos" / flower).mkdir(parents=True)
        for photo in sorted(shared_path(f"data/flowers/{flower}").iterdir())[:4]:
            (tmp_path / "photos" / flower / photo.name).write_bytes(photo.read_bytes())
    job = {
        "data": {"source": "photos", "image_size": SIDES.get(name, 32), "validation": "none", "test": "none"},
        "net": {"model": {"type": name, "hidden": [256]} if name == "vgg" else name},
        "updater": {"learning_rate": RATES.get(name, 0.01), "constraint": {"type": "clip_global_norm", "threshold": 1}},
        "train": {"steps": 10},
        "snapshot": {"every_epochs": 10},
        "log": {"every_steps": 1, "report": False},
    }
    run = api.train(job, device=device_or_skip("cpu").name).run
    losses = [entry["loss"] for entry in map(json.loads, (run / "metrics.jsonl").read_text().splitlines())]
    assert sum(losses[7:10]) < 0.97 * sum(losses[:3]), losses
    (run / "last.safetensors").unlink()

"""Made the folder format-1, with singa at commit 0b292b6, in /project. Never write that folder anew.

Each project has its data, a job, a finished run, a run that a signal stopped in mid-epoch, and what that commit said.
"""

import json
import shutil
import signal
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from singa_cli import api
from singa_cli.job.loader import load_job
from singa_cli.main import main
from singa_cli.runs import events, training

random = np.random.default_rng(0)
CONVOLUTIONS = [{"type": "conv", "filters": 3, "stride": 2}, "batch_norm", "relu", "dense"]
DENSE = [{"type": "dense", "units": 5}, "layer_norm", "tanh", {"type": "dropout", "rate": 0.1}, "dense"]


def write_photos():
    names = [f"photos/{label}/{number}.png" for label in ("cat", "dog", "owl") for number in range(7)]
    for place, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 4, (10, 12, 3), np.uint8) * 30 + np.uint8(place // 7 * 40)).save(name)
    return names


def photos():
    write_photos()
    data = {"source": "photos", "image_size": 8, "augment": ["flip", "mixup"]}
    loss = {"label_smoothing": 0.1, "class_weights": {"dog": 2}}
    return {"data": data, "loss": loss, "metrics": ["accuracy", "f1", {"type": "top_k", "k": 2}]}, CONVOLUTIONS


def photo_list():
    rows = [
        f"{name},{place % 5},{['sea', 'sky', 'sea;sky'][place // 7]}\n" for place, name in enumerate(write_photos())
    ]
    Path("list.csv").write_text("path,age,labels\n" + "".join(rows))
    return {"data": {"source": "list.csv", "image_size": 8, "fit": "pad"}, "evaluation": {"flip": True}}, CONVOLUTIONS


def table():
    rows = [
        f"{900 + 37 * row if row % 7 else ''},{'abc'[row % 3]},2024-{1 + row % 12:02}-{1 + row:02},{row * 1.7:.1f}\n"
        for row in range(24)
    ]
    Path("cars.csv").write_text("weight,maker,sold,price\n" + "".join(rows))
    return {"data": {"source": "cars.csv", "target": "price"}}, DENSE


def arrays():
    np.savez("data.npz", x=random.normal(3, 2, (22, 2, 5, 6)).astype(np.float32), y=random.normal(9, 4, (22, 2)))
    return {"data": {"source": "data.npz"}}, CONVOLUTIONS


def packed():
    write_photos()
    assert main(["pack", "photos", "photos.bin", "data.image_size=8"]) == 0
    shutil.rmtree("photos")
    return {"data": {"source": "photos.bin"}}, CONVOLUTIONS


def stop_in_the_second_epoch(event):
    if isinstance(event, events.Logged) and event.entry["step"] == 5:
        signal.raise_signal(signal.SIGTERM)


def said_of(run, source):
    evaluation = asdict(api.evaluate(run, device="reference"))
    del evaluation["snapshot"]
    return evaluation | {"predictions": list(map(asdict, api.predict(run, source, device="reference")))}


for project in (photos, photo_list, table, arrays, packed):
    Path(project.__name__).mkdir()
    with chdir(project.__name__):
        job, layers = project()
        job["data"] |= {"batch_size": 4, "validation": 0.25}
        job |= {"device": "reference", "net": {"layers": layers}, "train": {"epochs": 3}}
        job |= {"updater": {"momentum": 0.9}, "log": {"report": False, "every_steps": 5}}
        Path("job.yaml").write_text(yaml.safe_dump(job | {"snapshot": {"every_steps": 5}}))
        api.train("job.yaml", out="finished")
        stopped = training.train(load_job("job.yaml"), Path("interrupted"), observer=stop_in_the_second_epoch)
        assert stopped.status == "interrupted" and 4 < stopped.step < 8, stopped
        said = {run: said_of(run, job["data"]["source"]) for run in ("finished", "interrupted")}
        Path("said.json").write_text(json.dumps(said))
        for run in said:
            Path(run, ".lock").unlink()

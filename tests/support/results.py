"""Trained nets to predict with, export and report on."""

import numpy as np
from PIL import Image

from singa_cli.actions.train import train
from singa_cli.job.loader import load_job
from support.training import write_job

DENSE = {"layers": [{"type": "dense", "units": 8}, "tanh", "dense"]}


def trained_run(folder, **changes):
    """Trains `write_job`'s job in `folder`, and returns the run folder."""
    changes = {"log": {"report": False, "tensorboard": False}, "precision": "float32", **changes}
    return train(load_job(str(write_job(folder / "job.yaml", **changes))), folder / "run").run


def write_photos(folder, classes=("cat", "dog", "hen"), each=8):
    """Noisy photos of several shapes, each brighter in the channel of its class."""
    random = np.random.default_rng(0)
    for place, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            pixels = random.integers(0, 200, (14 + number, 22 - number, 3))
            pixels[..., place % 3] += 40
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")


def write_table(path, rows=60):
    """`price` follows from `size` and `colour`. Some sizes are missing."""
    lines = ["size,colour,day,price"]
    for row in range(rows):
        size, colour = 10.5 + row % 17, ("red", "green", "blue")[row % 3]
        day = np.datetime64("2024-01-01") + np.timedelta64(5 * row, "D")
        lines.append(f"{size if row % 10 else ''},{colour},{day},{1000 + 3 * size + 20 * (row % 3) + row / 100}")
    path.write_text("\n".join(lines) + "\n")

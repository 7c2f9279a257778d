"""Tiny data and jobs, and ways to run them."""

import json
import os
import subprocess
import sys

import numpy as np
import yaml
from safetensors.numpy import load_file

from singa_cli.main import main

LAYERS = [
    {"type": "conv", "name": "conv1", "filters": 6, "padding": 1, "bias": False},
    {"type": "batch_norm", "name": "bn1"},
    "relu",
    "max_pool",
    "flatten",
    {"type": "dense", "name": "head"},
]


def write_pictures(path, count=96, classes=3, seed=0, dtype=np.float32):
    """Noisy 8 x 8 pictures, each brighter in the channel of its class. Returns them as (N, C, H, W)."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    pictures = random.normal(size=(count, 3, 8, 8)) + 0.5 * (labels[:, None] == np.arange(3))[:, :, None, None]
    pictures = (pictures * 30 + 128).clip(0, 255) if dtype == np.uint8 else pictures
    np.savez(path, x=pictures.astype(dtype), y=labels)
    return pictures.astype(dtype), labels


def write_job(path, **changes):
    """A job on data.npz beside it. A change to `data` is merged, and any other replaces its block."""
    data = {"source": "data.npz", "batch_size": 8, "test": "none", **changes.pop("data", {})}
    job = {"data": data, "net": {"layers": LAYERS}, "train": {"epochs": 2}, "log": {"report": False}, **changes}
    path.write_text(yaml.safe_dump(job, sort_keys=False))
    return path


def singa(capsys, *arguments):
    """Runs a command in this process. Returns its status, its JSON (else its text) and its stderr."""
    status = main([str(argument) for argument in arguments])
    out, errors = capsys.readouterr()
    return status, json.loads(out) if "--json" in arguments and out else out, errors


def start_singa(*arguments, **options):
    command = [sys.executable, "-m", "singa_cli", *map(str, arguments)]
    environment = os.environ | {"SINGA_THREADS": "1"}
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment, **options
    )


def last_tensors(run):
    return load_file(run / "last.safetensors")


def assert_same_bits(first, second):
    assert first.keys() == second.keys()
    for name in first:
        assert first[name].tobytes() == second[name].tobytes(), name

"""The `data` block, from the input layers."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.datasets.sources.base import Request
from singa.datasets.sources.records.binary import first_message
from singa.datasets.sources.records.index import sample_shape
from singa.datasets.sources.records.lines import first_row
from singa.datasets.sources.records.source import Records
from singa.datasets.spec import DataSpec
from singa.engine.arrays import Shape
from singa.engine.formats.singa.conf.chain import Wiring
from singa.engine.formats.singa.conf.fields import Field
from singa.engine.formats.singa.conf.updater import Keys, rounded
from singa.engine.text import shortened
from singa_cli.job.writer import location_from

_BACKENDS = {"kvfile": False, "textfile": True}
"""Whether it is text."""
_SHARED = ("shape", "mean_file", "mean_value", "std_file", "std_value", "backend", "separator", "has_label", "encoded")
"""What other data must have in common with the training data."""


@dataclass(frozen=True)
class Inputs:
    keys: Keys
    shape: Shape
    """What the net sees, as the engine keeps it."""


def convert_inputs(wiring: Wiring, folder: Path) -> Inputs:
    """Paths are given as seen from `folder`."""
    store = wiring.data.block("store_conf")
    is_text = store.choice("backend", _BACKENDS, "textfile" if wiring.data.text("type") == "kCSVInput" else "kvfile")
    if not store.flag("has_label", True):
        raise store.mistake("Training needs labels, so `has_label: false` has no counterpart.")
    store.leave_out("the file shows it.", "separator", "encoded")
    declared = [side.as_integer() for side in store.every("shape")]
    if not 1 <= len(declared) <= 3 or min(declared) < 1:
        raise store.mistake("`store_conf` needs `shape` one to three times, each above 0: channels, height, width.")
    shape, preprocessing = sample_shape(tuple(declared)), wiring.preprocessing
    scale, augment = _preprocessing(preprocessing.block("rgbimage_conf"), shape) if preprocessing else (1, [])
    source = find_file(store, "path")
    divisor = 255 if len(shape) == 3 and (source is None or _holds_bytes(source, is_text, declared)) else 1
    mean, std = _moment(store, "mean", shape, 0, is_text), _moment(store, "std", shape, 1, is_text)
    keys = {
        "source": written_path(store, "path", folder),
        "validation": _validation(wiring, store, folder),
        "test": "none",
        "shape": declared,
        "batch_size": _batch_size(store),
        "shuffle": False,
        "normalize": {
            "mean": [rounded(each / divisor) for each in mean],
            "std": [rounded((each or 1) / divisor / scale) for each in std],
        },
    }
    store.leave_out("records are read in order from the first. `data.shuffle: true` trains better.", "random_skip")
    crop = next((each["size"] for each in augment if isinstance(each, dict)), None)
    return Inputs(keys | ({"augment": augment} if augment else {}), (crop, crop, shape[-1]) if crop else shape)


def _batch_size(store: Field) -> int:
    sizes = store.every("batchsize")
    for other in sizes[1:]:
        other.note("`batchsize` is left out: evaluation uses the training batch, which does not change its result.")
    return sizes[0].as_integer() if sizes else store.integer("batchsize")


def find_file(block: Field, name: str) -> Path | None:
    """SINGA's paths start where it was launched, which is usually a folder above the job.conf."""
    folder = block.notes.path.absolute().parent
    for start in (folder, Path.cwd(), *folder.parents):
        path = start / block.text(name)
        for file in (path, path / "shard.dat"):
            if os.path.isfile(file):  # noqa: PTH113 (pathlib raises for a name that the system refuses)
                return file
    return None


def written_path(block: Field, name: str, folder: Path) -> str:
    file = find_file(block, name)
    if file is None:
        block.note(f"There is no file {shortened(block.text(name))!r}. The job looks for it from its own folder.")
        return block.text(name)
    return location_from(folder, str(file.absolute()))


def _holds_bytes(source: Path, is_text: bool, declared: list[int]) -> bool:
    """Pictures in bytes are divided by 255 before `normalize` applies, and others are not."""
    if not is_text:
        return first_message(source).data is None
    request = Request(DataSpec(source=str(source), validation="none", shape=declared), needs_targets=False)
    return Records(location=str(source)).column(request).dtype == "uint8"


def _moment(store: Field, name: str, shape: Shape, default: float, is_text: bool) -> list[float]:
    """On the scale of the stored values."""
    key = f"{name}_file"
    if not store.text(key, ""):
        return [store.number(f"{name}_value", default)]
    file = find_file(store, key)
    if file is None:
        guess = 127.5 if name == "mean" else 64.0
        store.note(f"There is no file {shortened(store.text(key))!r}, so the {name} is taken as {guess:g} of 255.")
        return [guess]
    values = first_row(file) if is_text else first_message(file).values
    if len(values) != math.prod(shape):
        raise store.mistake(f"{file} has {len(values):,} values, but `shape` makes {math.prod(shape):,}.")
    if len(shape) == 3:
        store.note(f"`{key}` has a value for each pixel. The job takes each channel's average of them.")
    return list(values.reshape(shape[-1], -1).mean(axis=1, dtype=np.float64).tolist())


def _preprocessing(settings: Field, shape: Shape) -> tuple[float, list[Keys | str]]:
    augment: list[Keys | str] = []
    if (size := settings.integer("cropsize", 0)) and (size, size) != shape[:2]:
        augment.append({"type": "random_crop", "size": size})
        settings.note("Evaluation crops the centre. SINGA 0.3 took the top left corner.")
    if settings.flag("mirror", False):
        augment.append("flip")
    if augment and (len(shape) != 3 or not 0 <= size <= min(shape[:2])):
        raise settings.mistake("`cropsize` and `mirror` need pictures, no smaller than the crop. Mend `shape`.")
    return settings.number("scale", 1) or 1, augment


def _validation(wiring: Wiring, training: Field, folder: Path) -> str:
    if not wiring.other_data:
        return "none"
    for layer in wiring.other_data[1:]:
        path = shortened(layer.block("store_conf").text("path"))
        layer.pass_over()
        layer.note(f"A job has one set besides its training data. For this one: singa eval RUN --data {path}")
    store = wiring.other_data[0].block("store_conf")
    store.note("This data becomes `data.validation`, which also picks the run's best snapshot.")
    store.leave_out("evaluation uses the training batch, which does not change its result.", "batchsize")
    for name in _SHARED:
        if [each.content for each in store.every(name)] != [each.content for each in training.every(name)]:
            store.note(f"`{name}` differs from the training data's, which holds for all data.")
    return written_path(store, "path", folder)

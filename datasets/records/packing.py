"""Writing any source as one BinFile or CSV."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from singa.datasets.builtin import Progress
from singa.datasets.examples import Request, SplitName
from singa.datasets.matching import matched_targets
from singa.datasets.records.binary import LARGEST_RECORD
from singa.datasets.records.message import Encoding, Message, Note
from singa.datasets.records.pictures import encode_picture
from singa.datasets.sources import kind_of, read_source, refuse_idle_keys
from singa.datasets.spec import DataSpec
from singa.datasets.split import Split
from singa.engine.arrays import Array, channels_first
from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.formats.singa.framing import SINGA_BUFFER_BYTES, write_record
from singa.engine.preprocessing import Task

log = logging.getLogger(__name__)

SINGA_CSV_VALUES = 40_960
_BATCH_VALUES = 2**20


@dataclass(frozen=True)
class Contents:
    split: Split
    targets: Array
    task: Task
    outputs: tuple[str, ...]

    def labelled_samples(self) -> Iterator[tuple[Array, Any]]:
        batches = self.split.batches(max(1, _BATCH_VALUES // math.prod(self.split.samples.shape)))
        return zip((sample for batch in batches for sample in batch), self.targets, strict=True)


def contents_of(spec: DataSpec, name: SplitName | None, progress: Progress | None) -> Contents:
    """One split of the source as a net would get it, before normalising. The default is the first that it has."""
    request = Request(spec)
    kind = kind_of(spec.source, request)
    refuse_idle_keys(spec, kind)
    found = read_source(spec.source, kind, request, progress)
    if name is None:
        name = "train" if "train" in found else next(iter(found))
        if others := [other for other in found if other != name]:
            log.info("This packs the %s split. --split packs another: %s.", name, ", ".join(others))
    if name not in found:
        raise UserError(f"{spec.source} has no {name} split, only {' and '.join(found)}.")
    examples, teacher = found[name], found.get("train", found[name])
    if teacher.answers is None or examples.answers is None:
        raise UserError(f"{examples.name(0)} has no label, and packed data needs one for each sample.")
    if examples.reader == "table":
        log.info("The columns are packed as the numbers that a net takes. A net trained on them reads no table.")
    task = teacher.answers.task
    outputs = request.outputs if request.outputs and task != "regression" else teacher.answers.names
    targets = matched_targets(examples, task, outputs)
    assert targets is not None
    samples = examples.samples(teacher.learn(np.arange(len(teacher))))
    split = Split(name, samples, len(examples), np.arange(len(examples)), targets, examples.name)
    return Contents(split, targets, task, outputs)


def write_binfile(path: Path, contents: Contents) -> None:
    samples = contents.split.samples
    encoding: Encoding = "floats" if samples.dtype != "uint8" else "picture" if samples.shape[-1] in (1, 3) else "bytes"
    if encoding != "picture":
        log.info("These are not grey or colour pictures in bytes, so Apache SINGA's JPGDecoder cannot read them.")
    note, largest = Note(encoding=encoding, task=contents.task, outputs=contents.outputs), 0
    with replacing(path) as file:
        for index, (sample, target) in enumerate(contents.labelled_samples()):
            message = _message(sample, target, encoding)
            message.note = None if index else note
            value = message.to_bytes()
            if (largest := max(largest, len(value))) > LARGEST_RECORD:
                raise UserError(f"{contents.split.sample_name(index)} is over a record's {LARGEST_RECORD:,} bytes.")
            write_record(file, b"%08d" % index, value)
    if largest > SINGA_BUFFER_BYTES:
        log.warning("A record has %s bytes. Apache SINGA needs a buffer that large to read it.", f"{largest:,}")


def _message(sample: Array, target: Any, encoding: Encoding) -> Message:
    message = Message(channels_first(sample.shape))
    if encoding == "picture":
        # SINGA's decoder fills a tensor of this shape with three channels, even from a grey picture.
        message.shape, message.pixel = (3, *sample.shape[:2]), encode_picture(sample)
    elif encoding == "bytes":
        message.pixel = _flat(sample).tobytes()
    else:
        message.data = _flat(sample)
    if np.ndim(target):
        message.targets = target
    else:
        message.label = int(target)
    return message


def _flat(sample: Array) -> Array:
    return np.moveaxis(sample, -1, 0).reshape(-1)


def write_csv(path: Path, contents: Contents) -> dict[str, Any]:
    """Returns the `data` keys that say what the file cannot."""
    shape, keys = contents.split.samples.shape, dict[str, Any]()
    if contents.targets.ndim > 1 and (contents.task != "regression" or len(contents.outputs) > 1):
        raise UserError("A line of SINGA's CSV has one label, and these samples have several. Pack them as a .bin.")
    if len(shape) == 3:
        keys["shape"] = list(channels_first(shape))
    if contents.task == "regression":
        keys["task"] = contents.task
    elif contents.outputs != tuple(map(str, range(contents.targets.max() + 1))) or not _has_every_class(contents):
        keys["classes"] = list(contents.outputs)
    if math.prod(shape) > SINGA_CSV_VALUES:
        log.warning("Apache SINGA reads at most %s values from a line. singa reads these.", f"{SINGA_CSV_VALUES:,}")
    with replacing(path) as file:
        _write_lines(file, contents)
    return keys


def _has_every_class(contents: Contents) -> bool:
    return len(np.unique(contents.targets)) == len(contents.outputs)


def _write_lines(file: BinaryIO, contents: Contents) -> None:
    """Nine digits bring every float32 back exactly. Classes that are called by whole numbers keep them."""
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,15}", name) for name in contents.outputs)
    labels = contents.outputs if are_numbers else tuple(map(str, range(len(contents.outputs))))
    samples = contents.split.samples
    values = ("," + ("%d" if samples.dtype == "uint8" else "%.9g")) * math.prod(samples.shape) + "\n"
    for sample, target in contents.labelled_samples():
        label = f"{target[0]:.9g}" if np.ndim(target) else labels[target]
        file.write((label + values % tuple(_flat(sample).tolist())).encode())

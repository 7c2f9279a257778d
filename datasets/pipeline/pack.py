"""Writing any source as one BinFile or CSV."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from singa.datasets.examples import CellColumns, SplitName, TokenColumn, Where
from singa.datasets.inputs import Input
from singa.datasets.samples import ArraySamples, Samples, stored_batches
from singa.datasets.sources.base import Request
from singa.datasets.sources.builtin import Progress
from singa.datasets.sources.choice import job_source, read_source
from singa.datasets.sources.records.binary import LARGEST_RECORD
from singa.datasets.spec import DataSpec
from singa.datasets.targets import Target
from singa.engine.arrays import Array, channels_first
from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.formats.singa.datum import datum_bytes, write_database
from singa.engine.formats.singa.framing import SINGA_BUFFER_BYTES, write_record
from singa.engine.formats.singa.message import Encoding, Message, Note
from singa.engine.formats.singa.pictures import encode_picture

log = logging.getLogger(__name__)

SINGA_CSV_VALUES = 40_960
_BATCH_VALUES = 2**20


@dataclass(frozen=True)
class Contents:
    name: SplitName
    samples: Samples
    target: Target
    stored: Array
    """Each sample's target."""
    where: Where

    def labelled_samples(self) -> Iterator[tuple[Array, Any]]:
        size = max(1, _BATCH_VALUES // math.prod(self.samples.shape))
        batches = stored_batches({"": self.samples}, np.arange(len(self.stored)), size)
        return zip((sample for batch in batches for sample in batch[""]), self.stored, strict=True)


def contents_of(spec: DataSpec, name: SplitName | None, progress: Progress | None) -> Contents:
    """One split of the source as a net would get it, before normalising. The default is the first that it has."""
    request = Request(spec.model_copy(update={"normalize": "none"}), progress=progress)
    found = read_source(job_source(request), request)
    if any(isinstance(column, TokenColumn) for examples in found.values() for column in examples.inputs):
        raise UserError(f"{spec.source} holds text, for which packed records have no form.")
    if name is None:
        name = "train" if "train" in found else next(iter(found))
        if others := [other for other in found if other != name]:
            log.info("This packs the %s split. --split packs another: %s.", name, ", ".join(others))
    if name not in found:
        raise UserError(f"{spec.source} has no {name} split, only {' and '.join(found)}.")
    examples, teacher = found[name], found.get("train", found[name])
    if not teacher.targets or not examples.targets:
        raise UserError(f"{examples.where(0)} has no label, and packed data needs one for each sample.")
    if len(teacher.targets) > 1 or (len(teacher.inputs) > 1 and spec.inputs):
        raise UserError("A packed record holds one input and one target. Name just those in the settings.")
    (column, *further), (labels,) = teacher.inputs, teacher.targets
    learned = Input.for_column(column).learn(column, np.arange(len(teacher)), request.spec, is_first=True)
    assert learned is not None
    one, samples = learned
    if one.column_names:
        log.info("The columns are packed as the numbers that a net takes. A net trained on them reads no table.")
    if any(isinstance(each, CellColumns) and each.roles for each in further):
        log.info("Only the photos and their labels are packed, and not the list's further columns.")
    kind = Target.for_task(labels.task)
    if not kind.has_values:
        raise UserError(f"{spec.source} holds masks, for which packed records have no form.")
    target = kind(name=labels.name, outputs=(kind.has_classes and request.wanted().outputs) or labels.outputs)
    samples = samples if examples is teacher else one.samples(examples.inputs[0], examples.where)
    if one.column_names and (rows := samples.array()) is not None:
        samples = ArraySamples(one.cropped(rows))
    stored = target.matched(examples.targets[0], examples.where)
    if stored.dtype == np.float64:
        raise UserError(
            "The targets differ too little beside their size for packed data's float32. Subtract a constant."
        )
    return Contents(name, samples, target, stored, examples.where)


def write_binfile(path: Path, contents: Contents) -> None:
    samples = contents.samples
    encoding: Encoding = "floats" if samples.dtype != "uint8" else "picture" if samples.shape[-1] in (1, 3) else "bytes"
    if encoding != "picture":
        log.info("These are not grey or colour pictures in bytes, so Apache SINGA's JPGDecoder cannot read them.")
    note, largest = Note(encoding=encoding, task=contents.target.task, outputs=contents.target.outputs), 0
    with replacing(path) as file:
        for index, (sample, target) in enumerate(contents.labelled_samples()):
            message = _message(sample, target, encoding)
            message.note = None if index else note
            value = message.to_bytes()
            if (largest := max(largest, len(value))) > LARGEST_RECORD:
                raise UserError(f"{contents.where(index)} is over a record's {LARGEST_RECORD:,} bytes.")
            write_record(file, b"%08d" % index, value)
    if largest > SINGA_BUFFER_BYTES:
        log.warning("A record has %s bytes. Apache SINGA needs a buffer that large to read it.", f"{largest:,}")


def write_lmdb(folder: Path, contents: Contents) -> None:
    encoding: Encoding = "bytes" if contents.samples.dtype == "uint8" else "floats"
    note = Note(encoding=encoding, task=contents.target.task, outputs=contents.target.outputs)
    messages = (_message(sample, target, encoding) for sample, target in contents.labelled_samples())
    write_database(
        folder, (datum_bytes(replace(one, note=None if place else note)) for place, one in enumerate(messages))
    )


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
    shape, keys = contents.samples.shape, dict[str, Any]()
    if contents.stored.ndim > 1 and (contents.target.has_classes or len(contents.target.outputs) > 1):
        raise UserError("A line of SINGA's CSV has one label, and these samples have several. Pack them as a .bin.")
    if len(shape) == 3:
        keys["shape"] = list(channels_first(shape))
    if not contents.target.has_classes:
        keys["task"] = contents.target.task
    elif contents.target.outputs != tuple(map(str, range(contents.stored.max() + 1))) or not _has_every_class(contents):
        keys["classes"] = list(contents.target.outputs)
    if math.prod(shape) > SINGA_CSV_VALUES:
        log.warning("Apache SINGA reads at most %s values from a line. singa reads these.", f"{SINGA_CSV_VALUES:,}")
    with replacing(path) as file:
        _write_lines(file, contents)
    return keys


def _has_every_class(contents: Contents) -> bool:
    return len(np.unique(contents.stored)) == len(contents.target.outputs)


def _write_lines(file: BinaryIO, contents: Contents) -> None:
    """Nine digits bring every float32 back exactly. Classes that are called by whole numbers keep them."""
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,15}", name) for name in contents.target.outputs)
    labels = contents.target.outputs if are_numbers else tuple(map(str, range(len(contents.target.outputs))))
    samples = contents.samples
    values = ("," + ("%d" if samples.dtype == "uint8" else "%.9g")) * math.prod(samples.shape) + "\n"
    for sample, target in contents.labelled_samples():
        label = f"{target[0]:.9g}" if np.ndim(target) else labels[target]
        file.write((label + values % tuple(_flat(sample).tolist())).encode())

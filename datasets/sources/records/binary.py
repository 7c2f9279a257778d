"""The samples of a BinFile or kvfile."""

import hashlib
import math
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from singa.datasets.examples import TargetColumn, Wanted
from singa.datasets.keys import key_of_bytes
from singa.datasets.sources.base import Request
from singa.datasets.sources.records.index import SHAPE_KEY, RecordColumn, given_shape, sample_shape, settled_shape
from singa.datasets.targets.tasks import read_array
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.formats.singa import pictures
from singa.engine.formats.singa.damage import Damage, reading
from singa.engine.formats.singa.datum import Database, parse_datum
from singa.engine.formats.singa.framing import is_binfile, records
from singa.engine.formats.singa.message import Encoding, Message, parse_message
from singa.engine.text import listing

LARGEST_RECORD = 256 * 2**20
_KIND = "a BinFile or kvfile of samples"


class BinaryColumn(RecordColumn):
    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path)
        self.shape, self.dtype = (1,), "float32"
        self._labels, self._targets = array("q"), array("f")
        self._resizes = request.spec.shape is not None
        with reading(self.path, _KIND):
            self._index(request)
        if request.needs_targets and len(self):
            self.target = self._target(request)

    def where(self, index: int) -> str:
        return f"{self.path}:{index}"

    def decode(self, index: int) -> Array:
        with reading(self.path, _KIND):
            message = self._message(index)
            if self._encoding == "picture":
                return pictures.decode_picture(message.pixel, self.offsets[index], self.shape, self._resizes)
            return self.arranged(message.values)

    def _message(self, index: int) -> Message:
        return parse_message(self.stored(index), self.offsets[index])

    def _messages(self) -> Iterator[tuple[Message, bytes, int, bool]]:
        """Each with its bytes, its place in the file, and whether its pixels may be a picture's file."""
        may_hold_pictures = is_binfile(self.file.read(3))
        for _, value, offset in records(self.file, LARGEST_RECORD):
            yield parse_message(value, offset), value, offset, may_hold_pictures

    def _index(self, request: Request) -> None:
        digest = hashlib.sha256()
        for message, value, offset, may_hold_pictures in self._messages():
            if not len(self):
                self._follow(message, offset, may_hold_pictures, request)
            self._check(message, offset)
            if request.needs_targets:
                self._note_answer(message, offset)
            digest.update(value)
            self.sample_keys.append(key_of_bytes(message.values.tobytes()))
            self.offsets.append(offset)
            self.lengths.append(len(value))
        self.checksum = digest.hexdigest()

    def _follow(self, first: Message, offset: int, may_hold_pictures: bool, request: Request) -> None:
        """The first record settles how all are read."""
        self._first = first
        self._encoding: Encoding = "bytes" if first.data is None else "floats"
        if first.note:
            self._encoding = first.note.encoding
        elif first.data is None and may_hold_pictures and pictures.is_picture(first.pixel):
            self._encoding = "picture"
        if self._encoding == "picture":
            self.shape = given_shape(request) or pictures.picture_shape(first.pixel, offset)
            if len(self.shape) != 3 or self.shape[-1] not in (1, 3):
                raise UserError(f"{self.path} holds pictures, so `shape` is [1 or 3, height, width].", SHAPE_KEY)
        else:
            count = len(first.values)
            stored = None if request.spec.shape else _declared_shape(first.shape, count, offset)
            self.shape = settled_shape(count, stored, request, self.where(0))
        self.dtype = "uint8" if self._encoding != "floats" and len(self.shape) == 3 else "float32"

    def _check(self, message: Message, offset: int) -> None:
        where = self.where(len(self))
        if message.note and message.note != self._first.note:
            raise UserError(
                f"{where} starts data that was packed with other classes or in another form, "
                f"{listing(message.note.outputs)}. Pack the sources together instead of joining the files."
            )
        if (message.data is not None) != (self._encoding == "floats"):
            raise Damage(offset, "records of pixels and records of floats are mixed")
        if self._encoding == "picture":
            if message.shape != self._first.shape and not self._resizes:
                raise UserError(
                    f"{where} has the shape {message.shape}, and the first record {self._first.shape}. "
                    "Set `data.shape` to [channels, height, width], and every picture is resized to it."
                )
        elif (count := len(message.values)) != math.prod(self.shape):
            raise Damage(offset, f"a record has {count:,} values, and the first {math.prod(self.shape):,}")
        elif message.data is not None and not self.widen_range(message.data):
            raise UserError(f"{where} holds a NaN or an infinity. Replace those values, or leave out the sample.")

    def _note_answer(self, message: Message, offset: int) -> None:
        note = self._first.note
        if note and self._first.targets is not None:
            if message.targets is None or len(message.targets) != len(note.outputs):
                raise Damage(offset, f"a record lacks its {len(note.outputs)} target(s)")
            self._targets.frombytes(message.targets.astype(np.float32).tobytes())
        elif message.label is None:
            raise UserError(f"{self.where(len(self))} has no label. Only `singa predict` takes samples without labels.")
        elif note and not 0 <= message.label < len(note.outputs):
            raise Damage(offset, f"the label {message.label} is none of the {len(note.outputs)} packed classes")
        else:
            self._labels.append(message.label)

    def _target(self, request: Request) -> TargetColumn:
        note = self._first.note
        if note is None:
            return self.labelled(np.array(self._labels), request)
        if self._first.targets is not None:
            return read_array(
                "y", np.array(self._targets).reshape(len(self), -1), self.where, Wanted(note.task, note.outputs)
            )
        if request.wanted().outputs and note.outputs == tuple(map(str, range(len(note.outputs)))):
            return self.labelled(np.array(self._labels), request)  # Bare numbers take the job's names, as in an .npz.
        return TargetColumn("y", "classification", note.outputs, np.array(self._labels, np.int32))


class DatumColumn(BinaryColumn):
    """Of an LMDB. An encoded picture has its true colours, and raw pixels stay as they are stored."""

    def __init__(self, path: Path, request: Request) -> None:
        self._database, self._keys = Database(path), list[bytes]()
        super().__init__(path, request)

    def _message(self, index: int) -> Message:
        return parse_datum(self._database[self._keys[index]], 0)[0]

    def _messages(self) -> Iterator[tuple[Message, bytes, int, bool]]:
        for key, value in self._database:
            try:
                message, is_encoded = parse_datum(value, 0)
            except Damage as error:
                raise UserError(f"{self.path}: the record {key!r} is no Datum of Caffe's.") from error
            self._keys.append(key)
            yield message, value, 0, is_encoded

    def decode(self, index: int) -> Array:
        return super().decode(index)[..., :: -1 if self._encoding == "picture" else 1]


def first_message(path: Path) -> Message:
    with reading(path, _KIND), path.open("rb") as file:
        for _, value, offset in records(file, LARGEST_RECORD):
            return parse_message(value, offset)
        raise Damage(0, "it is empty")


def _declared_shape(declared: Shape, count: int, offset: int) -> Shape | None:
    if not declared:
        return None
    if min(declared) < 1 or math.prod(declared) != count or math.prod(declared[:-3]) != 1:
        raise Damage(offset, f"a record has the shape {declared}, but {count:,} values and no JPEG or PNG")
    return sample_shape(declared[-3:])

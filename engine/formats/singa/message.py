"""One sample as a message. ImageRecord and SINGA 0.3's RecordProto number their fields alike."""

import json
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field

from singa.engine.arrays import Array, Shape
from singa.engine.formats.singa.damage import Damage, LaterFormat
from singa.engine.formats.singa.wire import VARINT, bytes_field, fields, integer_fields
from singa.engine.nn.ends import Task
from singa.engine.parts import Spec

FORMAT = 1
"""Of the two fields that `singa pack` adds. SINGA's parsers pass over numbers that they do not know."""
_SHAPE, _LABEL, _PIXEL, _DATA, NOTE, TARGETS = 1, 2, 3, 4, 1000, 1001
_MOST_AXES = 4

Encoding = Literal["picture", "bytes", "floats"]


class Note(Spec):
    """What the first record of a packed file says of them all."""

    # A later release may add keys without a new format.
    model_config = ConfigDict(extra="ignore")

    format: Literal[1] = 1
    encoding: Encoding
    task: Task
    outputs: Annotated[tuple[str, ...], Field(min_length=1)]


@dataclass
class Message:
    shape: Shape = ()
    label: int | None = None
    pixel: bytes | memoryview = b""
    data: Array | None = None
    note: Note | None = None
    targets: Array | None = None

    @property
    def values(self) -> Array:
        """Unless the pixels are a picture's file."""
        return np.frombuffer(self.pixel, np.uint8) if self.data is None else self.data

    def to_bytes(self) -> bytes:
        parts = [integer_fields(_SHAPE, self.shape), integer_fields(_LABEL, [] if self.label is None else [self.label])]
        contents = {
            _PIXEL: bytes(self.pixel),
            _DATA: b"" if self.data is None else self.data.astype("<f4").tobytes(),
            NOTE: b"" if self.note is None else json.dumps(self.note.model_dump()).encode(),
            TARGETS: b"" if self.targets is None else self.targets.astype("<f4").tobytes(),
        }
        return b"".join(parts + [bytes_field(number, content) for number, content in contents.items() if content])


def parse_message(value: bytes, offset: int) -> Message:
    message, data = Message(), []
    for field in fields(value, offset):
        if field.number == _SHAPE:
            message.shape += tuple(field.integers())
            if len(message.shape) > _MOST_AXES:
                raise Damage(field.offset, f"a sample has more than {_MOST_AXES} axes")
        elif field.number == _LABEL and message.label is None:
            message.label = next(iter(field.integers()), None)
        elif field.number == _PIXEL:
            if field.wire_type == VARINT:
                raise Damage(field.offset, "a record holds a Snapshot's tensor (weights go in `net.weights`)")
            message.pixel = field.bytes()
        elif field.number == _DATA:
            data.append(field.reals(4))
        elif field.number == NOTE:
            message.note = parse_note(bytes(field.bytes()), field.offset)
        elif field.number == TARGETS:
            message.targets = field.reals(4)
    if any(map(len, data)):
        message.data = np.concatenate(data)
    elif not message.pixel:
        raise Damage(offset, "a record holds neither pixels nor numbers")
    return message


def parse_note(text: bytes, offset: int) -> Note:
    try:
        facts = json.loads(text)
        if isinstance(version := facts["format"], int) and version > FORMAT:
            raise LaterFormat(f"was packed in format {version}, and this version of singa reads up to {FORMAT}")
        return Note.model_validate(facts)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Damage(offset, "the note of classes that `singa pack` wrote cannot be read") from error

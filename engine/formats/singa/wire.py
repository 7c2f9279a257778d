"""As much of the protobuf wire format as SINGA's messages use."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from singa.engine.arrays import Array
from singa.engine.formats.singa.damage import Damage

VARINT, EIGHT_BYTES, BYTES, FOUR_BYTES = 0, 1, 2, 5
_WIDTHS = {EIGHT_BYTES: 8, FOUR_BYTES: 4}
_LONGEST_VARINT = 10
_NOTHING = memoryview(b"")


class Field(NamedTuple):
    number: int
    wire_type: int
    offset: int
    """In the file: of the content, or of the tag if there is only a varint."""
    varint: int
    content: memoryview

    def bytes(self) -> memoryview:
        self._expect(BYTES)
        return self.content

    def integers(self) -> list[int]:
        """A short list of int32, packed or not."""
        if self.wire_type == VARINT:
            return [(self.varint + 2**31) % 2**32 - 2**31]
        return list(self.many_integers().tolist())

    def many_integers(self) -> Array:
        if self.wire_type == VARINT:
            return np.array(self.integers(), np.int32)
        packed = np.frombuffer(self.bytes(), np.uint8)
        ends = np.flatnonzero(packed < 0x80)
        lengths = np.diff(ends, prepend=-1)
        if len(packed) and (packed[-1] >= 0x80 or lengths.max() > _LONGEST_VARINT):
            raise Damage(self.offset, "a list of whole numbers has one that does not end")
        values = np.zeros(len(ends), np.uint32)
        for place in range(5):  # The later bytes lie above an int32's bits.
            longer = lengths > place
            values[longer] |= (packed[(ends - lengths + 1)[longer] + place] & 0x7F).astype(np.uint32) << 7 * place
        return values.view(np.int32)

    def reals(self, width: int) -> Array:
        """Floats of `width` bytes, packed or not."""
        if _WIDTHS.get(self.wire_type) != width:
            self._expect(BYTES)
        if len(self.content) % width:
            raise Damage(self.offset, f"{len(self.content)} bytes are no whole number of {width}-byte floats")
        return np.frombuffer(self.content, f"<f{width}")

    def _expect(self, wire_type: int) -> None:
        if self.wire_type != wire_type:
            raise Damage(self.offset, f"field {self.number} has the wire type {self.wire_type}, not {wire_type}")


def fields(message: bytes | memoryview, base: int) -> Iterator[Field]:
    """The fields of a message that starts at `base` in its file. A run of unpacked floats comes as one field."""
    view, position = memoryview(message), 0
    while position < len(view):
        start = position
        tag, position = _read_varint(view, position, base)
        number, wire_type = tag >> 3, tag & 7
        if number == 0 or wire_type not in (VARINT, BYTES, *_WIDTHS):
            raise Damage(base + start, f"the byte {view[start]:#04x} starts no field")
        if wire_type in _WIDTHS:
            length = _WIDTHS[wire_type]
        else:
            length, position = _read_varint(view, position, base)
        if wire_type == VARINT:
            yield Field(number, wire_type, base + start, length, _NOTHING)
            continue
        if length > len(view) - position:
            raise Damage(base + start, f"a field claims {length:,} bytes, and only {len(view) - position:,} follow")
        content, end = view[position : position + length], position + length
        if wire_type != BYTES and position == start + 1:
            content, end = _run(view, start, length)
        yield Field(number, wire_type, base + position, 0, content)
        position = end


def _read_varint(view: memoryview, start: int, base: int) -> tuple[int, int]:
    if start < len(view) and view[start] < 0x80:
        return view[start], start + 1
    value = 0
    for place, byte in enumerate(view[start : start + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise Damage(base + start, "a number does not end")


def _run(view: memoryview, start: int, width: int) -> tuple[memoryview, int]:
    """The values of neighbouring fields with one tag, and where they end. SINGA 1.0 wrote a tag for every weight."""
    most = (len(view) - start) // (width + 1)
    rows = np.frombuffer(view, np.uint8, most * (width + 1), start).reshape(most, width + 1)
    count = 1
    while count < most:  # Doubling keeps the search as short as the run.
        same = rows[count : 2 * count, 0] == view[start]
        if not same.all():
            count += int(same.argmin())
            break
        count += len(same)
    return memoryview(rows[:count, 1:].tobytes()), start + count * (width + 1)


def integer_fields(number: int, values: Iterable[int]) -> bytes:
    """Unpacked, as SINGA writes shapes and labels."""
    return b"".join(varint(number << 3 | VARINT) + varint(value) for value in values)


def bytes_field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | BYTES) + varint(len(content)) + content


def varint(value: int) -> bytes:
    value %= 2**64
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])

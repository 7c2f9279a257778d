"""Runs of keys and values: the BinFile, and the kvfile of SINGA 0.3, which is a BinFile without the marks."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from singa.engine.formats.singa.damage import Damage

MAGIC = b"sg"
LONGEST_KEY = 2**16
SINGA_BUFFER_BYTES = 10 * 2**20
"""The largest record that SINGA reads, unless its caller asks for a larger buffer."""


class Record(NamedTuple):
    key: bytes
    value: bytes
    offset: int
    """Of the value."""


def is_binfile(start: bytes) -> bool:
    return start[:3] in (MAGIC + b"\0", MAGIC + b"\1")


def records(file: BinaryIO, largest: int) -> Iterator[Record]:
    """Every record of a BinFile or kvfile. No length is believed before it is checked against the file's."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    has_marks = file.read(2) == MAGIC
    position = file.seek(0)

    def take(count: int, what: str) -> bytes:
        nonlocal position
        content = file.read(count)
        if len(content) < count:
            raise Damage(position, f"the file ends within {what}")
        position += count
        return content

    def counted(what: str, limit: int) -> bytes:
        length = int.from_bytes(take(8, f"the length of {what}"), "little")
        if length > size - position:
            raise Damage(position - 8, f"{what} claims {length:,} bytes, and only {size - position:,} follow")
        if length > limit:
            raise Damage(position - 8, f"{what} claims {length:,} bytes, and the limit is {limit:,}")
        return take(length, what)

    while position < size:
        mark = take(4, "a record's mark") if has_marks else None
        if mark is not None and not is_binfile(mark):
            raise Damage(position - 4, f"a record starts with the bytes {mark[:3].hex(' ')}, not 73 67 and 00 or 01")
        key = counted("a key", LONGEST_KEY) if mark is None or mark[2] else b""
        value = counted("a record", largest)
        yield Record(key, value, position - len(value))


def write_record(file: BinaryIO, key: bytes, value: bytes) -> None:
    """Appends to a BinFile."""
    file.write(MAGIC + (b"\1\0" + len(key).to_bytes(8, "little") + key if key else b"\0\0"))
    file.write(len(value).to_bytes(8, "little"))
    file.write(value)

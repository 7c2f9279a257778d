"""Taking arrays out of an `.npz`, without trusting the sizes that it claims and without pickle."""

import math
import os
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from singa.datasets.prefetch import when_ready
from singa.engine.arrays import Array
from singa.engine.errors import UserError

MOST_BYTES = 32 * 2**30
"""For one archive's arrays, unpacked."""
MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
"""The methods that NumPy writes, and the most that each can make of one byte."""
PIECE_BYTES = 2**19
THREAD_PIECE_BYTES = 2**22

_ENTRY_HEADER = struct.Struct("<26xHH")
"""Ends with the lengths of the name and the extra field, which lie between it and the entry's content."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError, SyntaxError, tokenize.TokenError)
_UNSUPPORTED = (NotImplementedError, RuntimeError, OverflowError)


class BadArchive(UserError):
    """The file is at fault, and not the machine or its settings."""


class Archive:
    def __init__(self, path: Path, packed: zipfile.ZipFile) -> None:
        self._path, self._packed = path, packed
        self._members = {
            member.filename.removesuffix(".npy"): member
            for member in packed.infolist()
            if member.filename.endswith(".npy")
        }
        self.names = list(self._members)
        self._check_sizes()

    def _check_sizes(self) -> None:
        unpacked = sum(member.file_size for member in self._members.values())
        if unpacked > MOST_BYTES:
            raise BadArchive(
                f"{self._path} unpacks to {unpacked / 2**30:.1f} GiB, and the limit is {MOST_BYTES // 2**30} GiB. "
                "Store pictures as uint8, or as files in class folders, which are streamed."
            )
        packed = self._path.stat().st_size
        for name, member in self._members.items():
            if member.compress_type not in MOST_EXPANSION:
                raise ValueError(f"{name!r} is compressed in a way that NumPy does not write")
            if member.file_size > min(member.compress_size, packed) * MOST_EXPANSION[member.compress_type]:
                raise ValueError(f"{name!r} claims more bytes than the file can hold")

    def checksum(self, name: str) -> str:
        """The archive's own CRC and size of an array, which reading it verifies."""
        return f"{self._members[name].CRC:08x}-{self._members[name].file_size}"

    def read(self, name: str) -> Array:
        member = self._members[name]
        with self._packed.open(member) as file:
            version = npy.read_magic(file)
            read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            shape, by_columns, dtype = read_header(file)
            if dtype.hasobject:
                raise BadArchive(
                    f"{self._path}: {name!r} holds pickled Python objects, which singa never loads. Save it as "
                    "numbers or text of one shape, as with `.astype('float32')` or `.astype(str)`."
                )
            size = member.file_size - file.tell()
            if min(shape, default=0) < 0 or not dtype.itemsize or math.prod(shape) * dtype.itemsize != size:
                raise ValueError(f"{name!r} claims the shape {shape}, which does not match its {size} bytes")
            if member.compress_type == zipfile.ZIP_STORED and size > THREAD_PIECE_BYTES:
                content = _read_in_threads(self._path, member)[-size:]
            else:
                content = _read_bytes(file, size)
            return content.view(dtype).reshape(shape, order="F" if by_columns else "C")


def _read_in_threads(path: Path, member: zipfile.ZipInfo) -> Array:
    """A whole stored entry. Threads read it straight into place, ahead of the CRC, which is then all that it costs."""
    with path.open("rb") as file:
        file.seek(member.header_offset)
        first = file.seek(sum(_ENTRY_HEADER.unpack(file.read(_ENTRY_HEADER.size))), os.SEEK_CUR)
    content, crc = np.empty(member.file_size, np.uint8), 0

    def fill(room: memoryview, start: int) -> None:
        with path.open("rb") as file:
            file.seek(first + start)
            if file.readinto(room) < len(room):
                raise EOFError("an array ends early")

    starts = range(0, len(content), THREAD_PIECE_BYTES)
    rooms = {start: content.data[start : start + THREAD_PIECE_BYTES] for start in starts}
    for room in when_ready((room, [partial(fill, room, start)]) for start, room in rooms.items()):
        crc = zlib.crc32(room, crc)
    if crc != member.CRC:
        raise ValueError(f"{member.filename!r} fails its CRC")
    return content


def _read_bytes(file: IO[bytes], size: int) -> Array:
    content = np.empty(size, np.uint8)
    for start in range(0, size, PIECE_BYTES):
        room = content[start : start + PIECE_BYTES]
        piece = file.read(len(room))
        if len(piece) < len(room):
            raise EOFError("an array ends early")
        room[:] = np.frombuffer(piece, np.uint8)
    return content


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Whatever goes wrong while the archive is open becomes one message about it."""
    try:
        with zipfile.ZipFile(path) as packed:
            yield Archive(path, packed)
    except (*_DAMAGE, *_UNSUPPORTED) as error:
        raise BadArchive(
            f"{path} is damaged or is not an .npz ({str(error)[:200] or 'it ends early'}). "
            "Copy it again, or write it with numpy.savez(FILE, x=samples, y=targets)."
        ) from error
    except OSError as error:
        raise BadArchive(f"Could not read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UserError(f"The arrays of {path} do not fit in this machine's memory.") from error

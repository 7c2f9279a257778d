"""Caffe's Datum records in an LMDB."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from singa.engine.errors import RunError, UserError, import_extra
from singa.engine.formats.singa.damage import Damage
from singa.engine.formats.singa.message import NOTE, TARGETS, Message, Note, parse_note
from singa.engine.formats.singa.wire import bytes_field, fields, integer_fields

DATA_FILE, ENDINGS = "data.mdb", (".lmdb", ".mdb")
_CHANNELS, _HEIGHT, _WIDTH, _DATA, _LABEL, _FLOATS, _ENCODED = range(1, 8)
_RECORDS_AT_ONCE = 1000


def parse_datum(value: bytes, offset: int) -> tuple[Message, bool]:
    """And whether its pixels are a picture's file."""
    message, numbers, floats = Message(), dict[int, int](), []
    for field in fields(value, offset):
        if field.number in (_CHANNELS, _HEIGHT, _WIDTH, _LABEL, _ENCODED):
            numbers[field.number] = next(iter(field.integers()), 0)
        elif field.number == _DATA:
            message.pixel = field.bytes()
        elif field.number == _FLOATS:
            floats.append(field.reals(4))
        elif field.number == NOTE:
            message.note = parse_note(bytes(field.bytes()), field.offset)
        elif field.number == TARGETS:
            message.targets = field.reals(4)
    if not message.pixel and not any(map(len, floats)):
        raise Damage(offset, "a record holds neither pixels nor numbers")
    message.data = None if message.pixel else np.concatenate(floats)
    shape, is_encoded = tuple(numbers.get(key, 0) for key in (_CHANNELS, _HEIGHT, _WIDTH)), bool(numbers.get(_ENCODED))
    message.shape = () if is_encoded or not all(shape) else shape[:1] if shape[1:] == (1, 1) else shape
    message.label = numbers.get(_LABEL, 0)  # Writers of protobuf 3 leave out a 0.
    return message, is_encoded


def datum_bytes(message: Message) -> bytes:
    sizes = zip((_CHANNELS, _HEIGHT, _WIDTH), (*message.shape, 1, 1), strict=False)
    parts = [integer_fields(number, [size]) for number, size in (*sizes, (_LABEL, message.label or 0))]
    contents = {
        _DATA: bytes(message.pixel),
        _FLOATS: b"" if message.data is None else message.data.astype("<f4").tobytes(),
        NOTE: json.dumps(message.note.model_dump()).encode() if isinstance(message.note, Note) else b"",
        TARGETS: b"" if message.targets is None else message.targets.astype("<f4").tobytes(),
    }
    return b"".join(parts + [bytes_field(number, content) for number, content in contents.items() if content])


_opened: dict[tuple[int, int], Any] = {}


@contextmanager
def _naming(path: Path, lmdb: Any) -> Iterator[None]:
    try:
        yield
    except lmdb.Error as error:
        raise UserError(f"{path} is no LMDB that can be read: {error}.") from error


class Database:
    """Read only. A process may open each just once, so those of one file share it."""

    def __init__(self, path: Path) -> None:
        self._path, self._lmdb = path, import_extra("lmdb", "lmdb", f"Reading {path}")
        status = path.stat()
        with _naming(path, self._lmdb):
            if (key := (status.st_dev, status.st_ino)) not in _opened:
                _opened[key] = self._lmdb.open(str(path), subdir=False, readonly=True, lock=False, readahead=False)
            self._environment = _opened[key]
            # The file is mapped, so reading past its end would kill the process.
            if (self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"] > status.st_size:
                raise UserError(f"{path} is cut short. Copy it again.")

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        with _naming(self._path, self._lmdb), self._environment.begin() as transaction:
            yield from transaction.cursor()

    def __getitem__(self, key: bytes) -> bytes:
        with _naming(self._path, self._lmdb), self._environment.begin() as transaction:
            return bytes(transaction.get(key))


def write_database(folder: Path, records: Iterable[bytes]) -> None:
    """Whole or not at all."""
    lmdb, numbered = import_extra("lmdb", "lmdb", "Writing an LMDB"), enumerate(records)
    scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    try:
        with lmdb.open(str(scratch / "new"), lock=False, map_size=2**24) as environment:
            while some := [(b"%08d" % number, value) for number, value in islice(numbered, _RECORDS_AT_ONCE)]:
                used = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
                environment.set_mapsize(used + 3 * sum(len(value) + 64 for _, value in some) + 2**24)
                with environment.begin(write=True) as transaction:
                    transaction.cursor().putmulti(some, append=True)
        (scratch / "new").rename(folder)
    except (lmdb.Error, OSError) as error:
        raise RunError(f"Could not write {folder}: {error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)

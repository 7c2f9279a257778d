"""The checkpoint of SINGA 0.3: one message with parallel lists of versions, names and blobs."""

from pathlib import Path

import numpy as np

from singa.engine.arrays import Array
from singa.engine.formats.singa.damage import Damage, reading
from singa.engine.formats.singa.snapshot import LARGEST_MESSAGE, filled, new_name
from singa.engine.formats.singa.wire import Field, fields

FIRST_BYTES = (b"\x18", b"\x1a")
"""The tag of the versions, unpacked or packed."""
_NAME, _BLOB = 4, 5
_BLOB_SHAPE, _BLOB_DATA = 1, 2


def read_checkpoint(path: Path) -> dict[str, Array]:
    """In the order of the net's layers."""
    lists: dict[int, list[Field]] = {_NAME: [], _BLOB: []}
    with reading(path, "a checkpoint of SINGA 0.3"):
        size = path.stat().st_size
        if size > LARGEST_MESSAGE:
            raise Damage(LARGEST_MESSAGE, "the file goes on past the largest message that protobuf writes")
        for field in fields(path.read_bytes(), 0):
            if field.number in lists:
                lists[field.number].append(field)
        names, blobs = lists.values()
        if len(names) != len(blobs) or not names:
            raise Damage(size, f"the file ends with {len(names)} name(s) and {len(blobs)} tensor(s)")
        tensors: dict[str, Array] = {}
        for name, blob in zip(names, blobs, strict=True):
            tensors[new_name(bytes(name.bytes()), tensors, name.offset)] = _blob(blob)
    return tensors


def _blob(blob: Field) -> Array:
    shape, pieces = [], [np.empty(0, np.float32)]
    for field in fields(blob.bytes(), blob.offset):
        if field.number == _BLOB_SHAPE:
            shape += field.integers()
        elif field.number == _BLOB_DATA:
            pieces.append(field.reals(4))
    return filled(np.concatenate(pieces), tuple(shape), blob.offset)

"""SINGA's Snapshot: a BinFile of named tensors, and a `.desc` that lists them."""

import math
import re
from pathlib import Path

import numpy as np

from singa.engine.arrays import Array, Shape, Weights
from singa.engine.files import replacing
from singa.engine.formats.singa.damage import Damage, reading
from singa.engine.formats.singa.framing import records, write_record
from singa.engine.formats.singa.tensor_names import as_singa_keeps
from singa.engine.formats.singa.wire import bytes_field, fields, integer_fields, varint

VERSION = 3100
VERSION_NAME = "SINGA_VERSION"
"""A tensor that is no weight. SINGA's FeedForwardNet takes it to tell how names are spelt."""
LARGEST_MESSAGE = 2**31 - 1
"""Protobuf's own limit."""
MOST_AXES = 8

_SHAPE, _TYPE, _STRIDES, _FLOATS, _DOUBLES, _INTEGERS = range(1, 7)
_FLOAT32, _INT32, _FLOAT64 = 0, 2, 4
_STORAGE = {_FLOAT32: (_FLOATS, np.float32), _INT32: (_INTEGERS, np.int32), _FLOAT64: (_DOUBLES, np.float64)}
_DESCRIPTION_BYTES = 2**24


def read_snapshot_tensors(path: Path) -> dict[str, Array]:
    """Of any release, in the order of writing."""
    tensors: dict[str, Array] = {}
    with reading(path, "a Snapshot"), path.open("rb") as file:
        for key, value, offset in records(file, LARGEST_MESSAGE):
            tensors[new_name(key, tensors, offset - 8 - len(key))] = _tensor(value, offset)
        _refuse_cut(path.with_suffix(".desc"), tensors, file.tell())
    tensors.pop(VERSION_NAME, None)
    return tensors


def new_name(key: bytes, earlier: Weights, offset: int) -> str:
    name = key.decode(errors="backslashreplace")
    if not name or name in earlier:
        raise Damage(offset, f"a second tensor is called {name[:60]!r}" if name else "a record has no tensor's name")
    return name


def filled(values: Array, shape: Shape, offset: int) -> Array:
    if len(shape) > MOST_AXES or min(shape, default=1) < 1 or math.prod(shape) != len(values):
        raise Damage(offset, f"a tensor claims the shape {shape[:MOST_AXES]}, but has {len(values):,} values")
    return values.reshape(shape)


def _tensor(message: bytes, offset: int) -> Array:
    numbers: dict[int, list[int]] = {_SHAPE: [], _TYPE: [_FLOAT32], _STRIDES: []}
    pieces: dict[int, list[Array]] = {_FLOATS: [], _DOUBLES: [], _INTEGERS: []}
    for field in fields(message, offset):
        if field.number in numbers:
            numbers[field.number] += field.integers()
        elif field.number == _INTEGERS:
            pieces[_INTEGERS].append(field.many_integers())
        elif field.number in pieces:
            pieces[field.number].append(field.reals(4 if field.number == _FLOATS else 8))
    if numbers[_TYPE][-1] not in _STORAGE:
        raise Damage(offset, f"a tensor has the data type {numbers[_TYPE][-1]}, and SINGA saves only 0, 2 and 4")
    number, dtype = _STORAGE[numbers[_TYPE][-1]]
    values = np.concatenate([np.empty(0, dtype), *pieces[number]])
    return _in_order(filled(values, tuple(numbers[_SHAPE]), offset), numbers[_STRIDES], offset)


def _in_order(stored: Array, strides: list[int], offset: int) -> Array:
    """Before release 1.2, a flag for transposition stood in place of the strides."""
    if stored.ndim == 2 and strides == [1]:
        raise Damage(offset, "a matrix is marked as transposed in SINGA 1.0's way, which leaves its order in doubt")
    if stored.ndim < 2 or len(strides) != stored.ndim:
        return stored
    slowest_first = sorted(range(stored.ndim), key=lambda axis: -strides[axis])
    sizes = tuple(stored.shape[axis] for axis in slowest_first)
    for axis, stride in zip(slowest_first, _strides(sizes), strict=True):
        if stored.shape[axis] > 1 and strides[axis] != stride:
            raise Damage(offset, f"the strides {tuple(strides)} do not fit the shape {stored.shape}")
    return np.ascontiguousarray(stored.reshape(sizes).transpose(np.argsort(slowest_first)))


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _refuse_cut(description: Path, tensors: Weights, end: int) -> None:
    """A BinFile has no trailer, so only the `.desc` can show a cut between two records."""
    if not description.is_file():
        return
    with description.open("rb") as file:
        lines = file.read(_DESCRIPTION_BYTES).decode(errors="backslashreplace")
    listed = re.findall(r"^parameter name: ([^\t\n]*)\t", lines, re.MULTILINE)
    if len(listed) > len(tensors) and listed[: len(tensors)] == list(tensors):
        raise Damage(end, f"the file ends before {listed[len(tensors)][:60]!r}, which {description.name} lists")


def snapshot_files(path: Path) -> list[Path]:
    """`PREFIX.bin` and `PREFIX.desc`. `path` is either of them, or the prefix."""
    endings = (".bin", ".desc")
    prefix = path.stem if path.suffix.lower() in endings else path.name
    return [path.with_name(prefix + ending) for ending in endings]


def write_snapshot(path: Path, weights: Weights) -> list[Path]:
    """Writes the `snapshot_files` of `path`, and returns them."""
    paths = snapshot_files(path)
    with replacing(paths[1]) as description, replacing(paths[0]) as file:
        description.write(f"SINGA VERSION: {VERSION}\n".encode())

        def write(name: str, shape: Shape, data_type: int, number: int, content: bytes) -> None:
            head = {_SHAPE: shape, _TYPE: [data_type], _STRIDES: _strides(shape)}
            message = b"".join(integer_fields(*field) for field in head.items()) + bytes_field(number, content)
            write_record(file, name.encode(), message)
            sizes = " ".join(map(str, shape))
            line = f"parameter name: {name}\tdata type: {data_type}\tdim: {len(shape)}\tshape: {sizes}\n"
            description.write(line.encode())

        write(VERSION_NAME, (1,), _INT32, _INTEGERS, varint(VERSION))
        for name, array in as_singa_keeps(weights).items():
            write(name, array.shape, _FLOAT32, _FLOATS, array.astype("<f4").tobytes())
    return paths

"""The zip that `Model.save_states` writes, which holds an `.npz`. Its list of attributes adds nothing that we need."""

import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.formats.singa.damage import Damage, reading

MOST_UNPACKED_BYTES = 2 * 2**30
_TENSORS = "tensor_dict.npz"
_MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
"""The most that each method can make of one byte."""
_IN_MEMORY_BYTES = 32 * 2**20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OverflowError)
_ARRAY_ERRORS = (ValueError, TypeError, SyntaxError, tokenize.TokenError)


def pickle_refusal(path: Path) -> UserError:
    return UserError(
        f"{path} is or holds a pickle. Loading one can run any code, so singa never does. In the program that wrote "
        "it, save the weights with SINGA's Snapshot or `save_states`, or as safetensors."
    )


def read_archive(path: Path) -> dict[str, Array]:
    with reading(path, "an archive of `save_states`"), tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as inner:
        size = path.stat().st_size
        with _blaming(size, "the zip ends without a sound list of its members"):
            outer = zipfile.ZipFile(path)
        with outer:
            member = _tensors_member(path, outer)
            with _blaming(max(0, member.header_offset), f"{_TENSORS} cannot be read"):
                _check_sizes(path, [member], size)
                # A zip is read from its end, which a compressed stream cannot seek.
                with outer.open(member) as packed:
                    shutil.copyfileobj(packed, inner)
                return _arrays(path, inner)


def _tensors_member(path: Path, outer: zipfile.ZipFile) -> zipfile.ZipInfo:
    names = outer.namelist()
    if _TENSORS in names:
        return outer.getinfo(_TENSORS)
    if any(name.endswith((".pkl", ".pickle")) for name in names):
        raise pickle_refusal(path)
    raise UserError(f"{path} is a zip without {_TENSORS} at its root, so SINGA's `save_states` did not write it.")


def _check_sizes(path: Path, members: list[zipfile.ZipInfo], packed_size: int) -> None:
    for member in members:
        most = min(member.compress_size, packed_size) * _MOST_EXPANSION.get(member.compress_type, -1)
        if member.file_size > most or member.compress_type not in _MOST_EXPANSION or member.header_offset < 0:
            raise ValueError(f"{member.filename!r} claims {member.file_size:,} bytes that the zip cannot hold")
    if (unpacked := sum(member.file_size for member in members)) > MOST_UNPACKED_BYTES:
        raise UserError(f"{path} unpacks to {unpacked:,} bytes, and the limit is {MOST_UNPACKED_BYTES:,}.")


def _arrays(path: Path, file: IO[bytes]) -> dict[str, Array]:
    size, tensors = file.tell(), {}
    with zipfile.ZipFile(file) as archive:
        _check_sizes(path, archive.infolist(), size)
        for member in archive.infolist():
            with archive.open(member) as stored:
                tensors[member.filename.removesuffix(".npy")] = _array(path, stored, member)
    return tensors


def _array(path: Path, file: IO[bytes], member: zipfile.ZipInfo) -> Array:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_columns, dtype = read_header(file)
    if dtype.hasobject:
        raise pickle_refusal(path)
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise ValueError(f"{member.filename!r} holds {dtype.name}, not numbers")
    size = member.file_size - file.tell()
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"{member.filename!r} claims the shape {shape}, which does not match its {size:,} bytes")
    array = np.frombuffer(file.read(size), dtype).reshape(shape, order="F" if by_columns else "C")
    return np.asarray(array, dtype.newbyteorder("="), order="C")


@contextmanager
def _blaming(offset: int, what: str) -> Iterator[None]:
    try:
        yield
    except (*_ZIP_ERRORS, *_ARRAY_ERRORS) as error:
        raise Damage(offset, f"{what} ({str(error)[:200] or 'it ends early'})") from error

"""Reading and writing safetensors files, ours and other people's."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from singa.engine.arrays import Array
from singa.engine.devices.storage import decode
from singa.engine.errors import UserError

LARGEST_HEADER = 32 << 20

_TYPES = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "?",
    "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1", "U64": "<u8", "U32": "<u4", "U16": "<u2", "U8": "u1",
}  # fmt: skip


class DamagedFileError(UserError):
    """The file is cut short, altered, or was never a safetensors file."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} is damaged, or is not a safetensors file: {reason}.")


def to_safetensors(tensors: Mapping[str, Array], metadata: dict[str, str]) -> bytes:
    """The library copies an array's memory without a look at its strides, so a view would come out jumbled."""
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in tensors.items()}, metadata)


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def read_metadata(path: Path) -> dict[str, str]:
    """The header's free text, after the library has checked that the header fits the file."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
    if length > LARGEST_HEADER:
        if not is_safetensors(path):
            raise DamagedFileError(path, "it does not start as one does")
        raise DamagedFileError(path, f"its header claims {length:,} bytes, and the limit is {LARGEST_HEADER:,}")
    try:
        with safetensors.safe_open(path, "numpy") as tensors:
            return dict(tensors.metadata() or {})
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFileError(path, str(error)) from error


def read_tensors(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    """Every tensor, with bfloat16 widened, and the metadata. Both come from one read, as a run may replace the file."""
    read_metadata(path)
    content = path.read_bytes()
    try:
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise DamagedFileError(path, str(error)) from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return {name: _array(path, name, entry) for name, entry in entries}, header.get("__metadata__") or {}


def read_shards(paths: Iterable[Path]) -> dict[str, Array]:
    return {name: array for path in paths for name, array in read_tensors(path)[0].items()}


def _array(path: Path, name: str, entry: dict[str, Any]) -> Array:
    if entry["dtype"] not in _TYPES:
        raise UserError(f"{path}: '{name}' has the type {entry['dtype']}, which cannot be read. Save it as float32.")
    try:
        array = np.frombuffer(entry["data"], _TYPES[entry["dtype"]]).reshape(entry["shape"])
    except ValueError as error:
        raise DamagedFileError(path, f"'{name}' has an impossible shape") from error
    return decode(array, "bfloat16") if entry["dtype"] == "BF16" else array

"""Snapshots: one safetensors file that is whole by itself. docs/formats.md describes them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.errors import UserError
from singa.engine.formats.tensors import DamagedFileError, read_metadata, read_tensors, to_safetensors

FORMAT = 2
FORMAT_KEY, _CHECKSUM_KEY = "format_version", "checksum"


@dataclass(frozen=True)
class Snapshot:
    tensors: Weights
    facts: Mapping[str, Any]
    """The metadata. Each entry is stored as JSON. What is read from a file has its `format_version`."""

    def to_bytes(self) -> bytes:
        tensors = {name: np.ascontiguousarray(array) for name, array in self.tensors.items()}
        metadata = {key: json.dumps(fact) for key, fact in {FORMAT_KEY: FORMAT, **self.facts}.items()}
        return to_safetensors(tensors, metadata | {_CHECKSUM_KEY: _checksum(tensors, metadata)})


def is_snapshot(path: Path) -> bool:
    """Whether a safetensors file is one of ours, as opposed to bare weights."""
    return {FORMAT_KEY, _CHECKSUM_KEY} <= read_metadata(path).keys()


def read_facts(path: Path) -> dict[str, Any]:
    """The metadata alone, which is quick, and not verified."""
    return _parse(path, read_metadata(path))


def read_snapshot(path: Path) -> Snapshot:
    tensors, metadata = read_tensors(path)
    facts = _parse(path, metadata)
    if metadata.pop(_CHECKSUM_KEY) != _checksum(tensors, metadata):
        raise DamagedFileError(path, "its checksum does not match its content")
    return Snapshot(tensors, facts)


class NewerFormatError(UserError):
    """A later release wrote the file. Nothing is wrong with it, so nothing may replace it."""


def _parse(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    version = metadata.get(FORMAT_KEY, "")
    if version.isascii() and version.isdecimal() and len(version) < 10 and int(version) > FORMAT:
        raise NewerFormatError(
            f"{path} has snapshot format {version}, and this version of singa reads up to {FORMAT}. Upgrade singa."
        )
    if version not in map(str, range(1, FORMAT + 1)) or _CHECKSUM_KEY not in metadata:
        raise UserError(
            f"{path} is not a singa snapshot: it has no job in it. Bare weights go in a job's `net.weights`."
        )
    try:
        return {key: json.loads(text) for key, text in metadata.items() if key != _CHECKSUM_KEY}
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(path, "its metadata is not JSON") from error


def _checksum(tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> str:
    names = sorted(tensors)
    layout = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([sorted(metadata.items()), layout]).encode())
    for name in names:
        digest.update(tensors[name].reshape(-1).view(np.uint8).data)
    return f"sha256:{digest.hexdigest()}"

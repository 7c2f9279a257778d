"""Weights that SINGA saved: in any of its files, or in the safetensors file that `singa import` made of one."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.formats.singa import checkpoint, tensor_names
from singa.engine.formats.singa.archive import pickle_refusal, read_archive
from singa.engine.formats.singa.damage import Damage, reading
from singa.engine.formats.singa.framing import MAGIC
from singa.engine.formats.singa.snapshot import read_snapshot_tensors
from singa.engine.formats.tensors import DamagedFileError, to_safetensors

Kind = Literal["snapshot", "save_states", "checkpoint"]

_READERS = {"snapshot": read_snapshot_tensors, "save_states": read_archive, "checkpoint": checkpoint.read_checkpoint}
_KIND_KEY, _ORDER_KEY = "apache_singa", "order"
_PICKLE_START = re.compile(rb"\x80[\x02-\x05]|\(dp[0-9]|\}q[\x00\x01]")


@dataclass(frozen=True)
class SingaWeights:
    kind: Kind
    tensors: dict[str, Array]
    """Under SINGA's names, in its layouts and its order."""

    def to_bytes(self) -> bytes:
        return to_safetensors(self.tensors, {_KIND_KEY: self.kind, _ORDER_KEY: json.dumps(list(self.tensors))})

    def for_net(self, shapes: Mapping[str, Shape], location: str) -> dict[str, Array]:
        """Under the names and in the layouts of a net with these tensors."""
        if self.kind == "checkpoint":
            return tensor_names.by_order(self.tensors, shapes, location)
        tensor_names.warn_of_lost_shortcuts(self.tensors, location)
        return tensor_names.by_name(self.tensors, shapes)


def data_file(path: Path) -> Path:
    """SINGA names a Snapshot by its prefix, so that and its `.desc` both stand for the file with the tensors."""
    if path.exists() and path.suffix != ".desc":
        return path
    prefix = str(path).removesuffix(".desc")
    return next((file for ending in (".bin", ".model") if (file := Path(prefix + ending)).is_file()), path)


def kind_of_weights(path: Path) -> Kind | None:
    """`None` for a file that is none of SINGA's, except that a pickle is refused."""
    with reading(path, "a file of weights"), path.open("rb") as file:
        start = file.read(9)
    if start[4:] == b"\0\0\0\0{":  # safetensors, whose first bytes are a length and could be any of those below
        return None
    if _PICKLE_START.match(start) or path.suffix.lower() in (".pickle", ".pkl"):
        raise pickle_refusal(path)
    if start.startswith(MAGIC):
        return "snapshot"
    if start.startswith(b"PK"):
        return "save_states"
    return "checkpoint" if start.startswith(checkpoint.FIRST_BYTES) else None


def read_singa_weights(path: Path) -> SingaWeights:
    kind = kind_of_weights(path)
    if kind is None:
        with reading(path, "a Snapshot, a `save_states` zip or a checkpoint"):
            raise Damage(0, "it starts as none of them does" if path.stat().st_size else "it is empty")
    tensors = _READERS[kind](path)
    if not tensors:
        raise UserError(f"{path} holds no weights.")
    if "__metadata__" in tensors:
        raise UserError(f"{path} has a tensor called '__metadata__', which safetensors keeps for itself. Rename it.")
    return SingaWeights(kind, tensors)


def imported_weights(path: Path, tensors: dict[str, Array], metadata: Mapping[str, str]) -> SingaWeights | None:
    """The content of a safetensors file, if it came from SINGA. Another tool may have made it, without our metadata."""
    if metadata.get(_KIND_KEY) not in _READERS:
        return SingaWeights("snapshot", tensors) if any(name.endswith((".W", "/weight")) for name in tensors) else None
    try:
        ordered = {name: tensors[name] for name in json.loads(metadata[_ORDER_KEY]) if name in tensors}
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise DamagedFileError(path, "its metadata does not list its tensors") from error
    return SingaWeights(cast(Kind, metadata[_KIND_KEY]), ordered | tensors)

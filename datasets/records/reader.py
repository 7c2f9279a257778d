"""Telling SINGA's data files from others, and from each other."""

from pathlib import Path

from singa.datasets.examples import Examples, Request, SplitName
from singa.datasets.records.lines import LineExamples, dialect_of
from singa.engine.formats.singa.damage import reading
from singa.engine.formats.singa.framing import is_binfile

_START_BYTES = 2**16
_BINARY_ENDINGS = (".bin", ".dat", ".kvfile")
"""These are taken for records even if their start is damaged, so that the error can say where."""
_FIRST_TAGS = b"\x08\x0a\x10\x1a\x22"
_KIND = "one of SINGA's data files"


def holds_records(path: Path) -> bool:
    start = _start(path)
    is_binary = is_binfile(start) or _is_kvfile(start) or path.suffix.lower() in _BINARY_ENDINGS
    return is_binary or dialect_of(start) is not None


def read_records(path: Path, request: Request) -> dict[SplitName, Examples]:
    start = _start(path)
    with reading(path, _KIND):
        if not _is_kvfile(start) and (dialect := dialect_of(start)):
            return {"train": LineExamples(path, dialect, request)}

        from singa.datasets.records.binary import BinaryExamples

        return {"train": BinaryExamples(path, request)}


def _start(path: Path) -> bytes:
    with reading(path, _KIND), path.open("rb") as file:
        return file.read(_START_BYTES)


def _is_kvfile(start: bytes) -> bool:
    """It has no mark, but a short key, a length, and a field that a record could start with."""
    value = 16 + int.from_bytes(start[:8], "little")
    return value < len(start) and start[value] in _FIRST_TAGS

"""Telling SINGA's data files from others, and from each other."""

from pathlib import Path

from singa.datasets.examples import Examples
from singa.datasets.sources.base import TABLE_ENDINGS, Request, Source, Splits
from singa.datasets.sources.records.index import RecordColumn
from singa.datasets.sources.records.lines import LineColumn, dialect_of
from singa.engine.formats.singa.damage import reading
from singa.engine.formats.singa.datum import DATA_FILE, ENDINGS
from singa.engine.formats.singa.framing import is_binfile

_START_BYTES = 2**16
_BINARY_ENDINGS = (".bin", ".dat", ".kvfile")
"""These are taken for records even if their start is damaged, so that the error can say where."""
_FIRST_TAGS = b"\x08\x0a\x10\x1a\x22"
_KIND = "one of SINGA's data files"


class Records(Source, type="records"):
    """A BinFile, a kvfile, or lines of numbers without a header."""

    noun = "a file of SINGA's records"
    keys = ("shape",)

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        # A table's header may be all numbers, which a named target shows.
        if path.suffix.lower() in TABLE_ENDINGS and (request.spec.target or request.names_only_cells):
            return False
        start = _start(path)
        is_binary = is_binfile(start) or _is_kvfile(start) or path.suffix.lower() in _BINARY_ENDINGS
        return is_binary or dialect_of(start) is not None

    def read(self, request: Request) -> Splits:
        column = self.column(request)
        targets = [column.target] if column.target else []
        return {"train": Examples(len(column), column.where, [column], targets, column.digest())}

    def column(self, request: Request) -> RecordColumn:
        start = _start(self.path)
        with reading(self.path, _KIND):
            if not _is_kvfile(start) and (dialect := dialect_of(start)):
                return LineColumn(self.path, dialect, request)

            from singa.datasets.sources.records.binary import BinaryColumn

            return BinaryColumn(self.path, request)


class Lmdb(Records, type="lmdb"):
    """Caffe's records in a folder or a file."""

    noun = "an LMDB"

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        return (path / DATA_FILE).is_file() if start is None else path.suffix.lower() in ENDINGS

    def column(self, request: Request) -> RecordColumn:
        from singa.datasets.sources.records.binary import DatumColumn

        return DatumColumn(self.path / DATA_FILE if self.path.is_dir() else self.path, request)


def _start(path: Path) -> bytes:
    with reading(path, _KIND), path.open("rb") as file:
        return file.read(_START_BYTES)


def _is_kvfile(start: bytes) -> bool:
    """It has no mark, but a short key, a length, and a field that a record could start with."""
    value = 16 + int.from_bytes(start[:8], "little")
    return value < len(start) and start[value] in _FIRST_TAGS

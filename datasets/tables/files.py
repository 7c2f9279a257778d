"""What kind of file a table is in, by its content, and unpacking it on the way."""

import codecs
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Literal

from singa.engine.errors import UserError

Form = Literal["text", "json", "workbook", "parquet", "arrow"]

LARGE_BYTES = 2**21
"""From here on, loading Arrow takes less time than it saves."""
PACKED_ENDINGS = (".gz", ".bz2", ".xz", ".zip")
_ZIP = b"PK\x03\x04"
_PACKERS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ": "lzma"}
_FORMS: dict[bytes, Form] = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xd0\xcf\x11\xe0": "workbook", _ZIP: "workbook"}
_WORKBOOK_PARTS = ("[Content_Types].xml", "content.xml")
_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of the file, or of the one file that is packed in it."""
    import lzma
    import zipfile
    import zlib

    try:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            start = re.sub(rb"^BZh\d", b"BZh9", file.read(8))
            file.seek(0)
            if packer := next((name for mark, name in _PACKERS.items() if start.startswith(mark)), None):
                file = stack.enter_context(import_module(packer).open(file))
            elif start.startswith(_ZIP):
                archive = stack.enter_context(zipfile.ZipFile(file))
                names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX|(^|/)\.", name)]
                file.seek(0)
                if not any(name in names for name in _WORKBOOK_PARTS):
                    if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
                        raise UserError(f"{path} is not one plain table. Unpack the archive, and give what was in it.")
                    file = stack.enter_context(archive.open(names[0]))
            yield file
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, OSError) as error:
        if reason := getattr(error, "strerror", None):
            raise UserError(f"Could not read {path}: {reason}.") from error
        raise UserError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from error


def start_of(path: Path, size: int) -> bytes:
    with opened(path) as file:
        return file.read(size)


def form_of(path: Path) -> Form:
    start = start_of(path, 4096).removeprefix(codecs.BOM_UTF8)
    # A stray first line, such as a comment, is then named. Its rows would otherwise be cut at their commas.
    is_json = _JSON.match(start) or (_JSON_ENDINGS & {*map(str.lower, path.suffixes)} and _JSON.search(start))
    return next((form for mark, form in _FORMS.items() if start.startswith(mark)), "json" if is_json else "text")


def holds_workbook(path: Path) -> bool:
    """Whether a zip file is one. A damaged one is known by its ending."""
    import zipfile

    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        return not set(_WORKBOOK_PARTS).isdisjoint(archive.namelist())
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".ods")


def is_large(path: Path) -> bool:
    return path.stat().st_size > LARGE_BYTES or len(start_of(path, LARGE_BYTES + 1)) > LARGE_BYTES


def is_utf8(path: Path) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with suppress(UnicodeDecodeError), opened(path) as file:
        while block := file.read(2**20):
            decoder.decode(block)
        return not decoder.decode(b"", final=True)
    return False

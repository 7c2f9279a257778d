"""Finding a set's files, by their content, in archives and folders. Nothing is unpacked to disk."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from singa.datasets.sources.builtin.catalogue import SETS, BuiltinSet, Member
from singa.engine.errors import UserError

MOST_BYTES = 2**30
"""For one archive, unpacked. The largest set takes 176 MiB."""
MOST_NESTING = 3
MOST_FOLDER_DEPTH = 4
MOST_ENTRIES = 10_000

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, tarfile.TarError)
_TELLING_NAME = re.compile(r"cifar|mnist|ubyte", re.IGNORECASE)
_PICKLED_CIFAR = re.compile(r"cifar-10-batches-py|cifar-100?-python")


class Search:
    """Collects the wanted members of whatever it is shown, and notes why the rest is of no use."""

    def __init__(self, chosen: BuiltinSet, wanted: Iterable[Member]) -> None:
        self._chosen = chosen
        self._wanted = {member.sha256: member for member in wanted}
        self._largest = max(member.size for member in self._wanted.values())
        self._remarks: list[str] = []
        self.found: dict[Member, bytes] = {}

    @property
    def missing(self) -> list[Member]:
        return [member for member in self._wanted.values() if member not in self.found]

    def shortfall(self) -> str:
        remarks = "; ".join(list(dict.fromkeys(self._remarks))[:4])
        return remarks or f"it lacks {', '.join(member.name for member in self.missing)}"

    def is_promising(self, name: str, size: int) -> bool:
        """Other files are not even opened: a folder of downloads may hold many large archives."""
        last = Path(name).name
        if self._is_pickled(name) or last.startswith("._"):
            return False
        is_wanted = any(size == member.size or last == member.name for member in self._wanted.values())
        return is_wanted or bool(_TELLING_NAME.search(last))

    def _is_pickled(self, name: str) -> bool:
        if self._chosen.format != "cifar" or not _PICKLED_CIFAR.search(name):
            return False
        binary = self._chosen.downloads[0].name
        self._remarks.append(f"it is CIFAR's Python version, whose pickles singa never loads; get {binary}")
        return True

    def look_in(self, file: IO[bytes], name: str) -> None:
        try:
            self._look_in(file, name, MOST_NESTING)
        except (*_DAMAGE, zipfile.BadZipFile) as error:
            self._remarks.append(f"{name!r} cannot be unpacked ({str(error)[:200]})")

    def _look_in(self, file: IO[bytes], name: str, nesting: int) -> None:
        start = file.read(tarfile.BLOCKSIZE)
        file.seek(0)
        decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None)
        if nesting and decompress:
            inner: Iterable[tuple[IO[bytes], str]] = [(decompress(file), name)]
        elif nesting == MOST_NESTING and start.startswith(b"PK\x03\x04"):  # Its index is at the end of the file.
            inner = self._zip_members(file)
        elif nesting and start[257:262] == b"ustar":
            inner = self._tar_members(file)
        else:
            return self._consider(file.read(self._largest + 1), name)
        for member, member_name in inner:
            self._look_in(member, member_name, nesting - 1)
            if not self.missing:
                break
        return None

    def _zip_members(self, file: IO[bytes]) -> Iterator[tuple[IO[bytes], str]]:
        with zipfile.ZipFile(file) as archive:
            _check_size(sum(entry.file_size for entry in archive.infolist()), len(archive.infolist()))
            for entry in archive.infolist():
                if not entry.is_dir() and self.is_promising(entry.filename, entry.file_size):
                    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        raise ValueError("it uses an unusual compression; unpack it first")
                    yield archive.open(entry), entry.filename

    def _tar_members(self, file: IO[bytes]) -> Iterator[tuple[IO[bytes], str]]:
        with tarfile.open(fileobj=file, mode="r:", tarinfo=_ModestEntry) as archive:
            for count, entry in enumerate(archive):
                _check_size(entry.offset_data + entry.size, count)
                if self._is_pickled(entry.name):
                    return
                if entry.isfile() and self.is_promising(entry.name, entry.size):
                    content = archive.extractfile(entry)
                    assert content is not None
                    yield content, entry.name

    def _consider(self, content: bytes, name: str) -> None:
        sha256 = hashlib.sha256(content).hexdigest()
        if sha256 in self._wanted:
            self.found[self._wanted[sha256]] = content
        elif owners := [each.name for each in SETS.values() if sha256 in (member.sha256 for member in each.members)]:
            self._remarks.append(f"it belongs to {owners[0]}")
        elif content.lstrip()[:1] == b"<":
            self._remarks.append(f"{name!r} is a web page")
        else:
            self._remarks.append(f"{name!r} fails the checksum")


class _ModestEntry(tarfile.TarInfo):
    """Checks each header as it is parsed, because tarfile reads a long name whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isfile() and self.size > 2**20:
            raise ValueError("a member's header is too long")
        entry: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return entry


def _check_size(size: int, entries: int) -> None:
    if size > MOST_BYTES or entries > MOST_ENTRIES:
        raise ValueError(f"it is past the limit of {MOST_BYTES // 2**30} GiB or {MOST_ENTRIES:,} members")


def members_of_copy(chosen: BuiltinSet, copy: Path) -> dict[Member, bytes]:
    """All of a set's members, from an archive, or from a folder of archives or unpacked files."""
    search = Search(chosen, chosen.members)
    try:
        for name, pieces in _files(copy, search):
            with pieces[0].open("rb") if len(pieces) == 1 else _joined(pieces) as file:
                search.look_in(file, name)
            if not search.missing:
                return search.found
    except OSError as error:
        raise UserError(f"Could not read {error.filename or copy}: {error.strerror or error}.") from error
    files = ", ".join(download.name for download in chosen.downloads)
    advice = "the folder that holds" if len(chosen.downloads) > 1 else "the archive"
    raise UserError(f"{copy} is not all of {chosen.name}: {search.shortfall()}. Give {advice} {files}, packed or not.")


def _files(copy: Path, search: Search) -> Iterator[tuple[str, list[Path]]]:
    """Each promising file's name and pieces. An archive may be cut into NAME.part0, NAME.part1 and so on."""
    if not copy.is_dir():
        yield copy.name, [copy]
        return
    for folder, subfolders, names in os.walk(copy):
        is_deepest = len(Path(folder).relative_to(copy).parts) >= MOST_FOLDER_DEPTH
        subfolders[:] = [] if is_deepest else sorted(subfolders)
        pieces: dict[str, list[Path]] = {}
        for path in (Path(folder, name) for name in sorted(names, key=lambda name: (len(name), name))):
            if path.is_file() and search.is_promising(f"{path.resolve().parent.name}/{path.name}", path.stat().st_size):
                pieces.setdefault(re.sub(r"\.part-?\d+$", "", path.name), []).append(path)
        yield from pieces.items()


def _joined(pieces: list[Path]) -> IO[bytes]:
    if sum(piece.stat().st_size for piece in pieces) > MOST_BYTES:
        raise UserError(f"The pieces of {pieces[0]} are past the limit of {MOST_BYTES // 2**30} GiB.")
    whole = io.BytesIO()
    whole.writelines(piece.read_bytes() for piece in pieces)
    whole.seek(0)
    return whole

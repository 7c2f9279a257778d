"""Writing files so that a crash or a full disk never leaves half of one, and keeping other writers out."""

import errno
import glob
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from singa.engine.errors import RunError

PARTIAL_SUFFIX = ".partial"
_SECONDS_BETWEEN_TRIES = 0.05
_CANNOT_SYNC_FOLDERS = (errno.EINVAL, errno.EBADF, errno.ENOTSUP, errno.ENOSYS)
"""The answers of file systems without that call, such as some network shares and virtual machines' shared folders."""


@contextmanager
def replacing(path: Path, keep_as: Path | None = None, like: Path | None = None) -> Iterator[BinaryIO]:
    """Yields a file that takes `path`'s place once it is whole and on disk. A link there goes on leading to it.

    With `keep_as`, the file that was at `path` moves there instead of being lost. Whoever could read that file, or
    else the file `like`, can read the new one, and nobody else.
    """
    path = Path(os.path.realpath(path)) if keep_as is None and path.is_symlink() else path
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        model = next((one.stat() for one in (path, like) if one is not None and one.is_file()), None)
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600 if model else 0o666)) as file:
            if model:
                _copy_access(model, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_as is not None and path.exists() and partial.exists():
            path.replace(keep_as)
        partial.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise RunError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def _copy_access(model: os.stat_result, path: Path) -> None:
    mode = stat.S_IMODE(model.st_mode) & 0o777
    try:
        if path.stat().st_gid != model.st_gid:
            os.chown(path, -1, model.st_gid)
    except OSError:
        mode &= ~0o070  # Another group must not get the rights of that one.
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(mode)


def leftovers(path: Path) -> list[Path]:
    """What `replacing` left of that file when its process was killed."""
    found = path.parent.glob(f".{glob.escape(path.name)}.*{PARTIAL_SUFFIX}")
    return [one for one in found if one.name[len(path.name) + 2 : -len(PARTIAL_SUFFIX)].isdecimal()]


@contextmanager
def exclusive(path: Path, if_held: Callable[[], None]) -> Iterator[bool]:
    """Holds a lock on the file `path`, which the system releases however the process ends.

    If another process has it, `if_held` is called once: it raises to give up, or returns to wait.
    Yields `False` where the file system has no locks, as on some clusters, which must still be usable.
    """
    with path.open("ab") as file:
        state = _try_lock(file)
        if state == "busy":
            if_held()
        while state == "busy":
            time.sleep(_SECONDS_BETWEEN_TRIES)
            state = _try_lock(file)
        yield state == "locked"


def _try_lock(file: BinaryIO) -> Literal["locked", "busy", "unsupported"]:
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(1 << 20)  # Windows would keep others from reading the locked byte.
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return "busy"
    except OSError:
        return "unsupported"
    return "locked"


def _sync_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is synced."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows cannot open a folder, and nor can we one that we may only write in.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC_FOLDERS:
            raise
    finally:
        os.close(descriptor)

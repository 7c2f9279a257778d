"""Writing files so that a crash or a full disk never leaves half of one, and keeping other writers out."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from singa.engine.errors import RunError

PARTIAL_SUFFIX = ".partial"
_SECONDS_BETWEEN_TRIES = 0.05
_CANNOT_SYNC_FOLDERS = (errno.EINVAL, errno.EBADF, errno.ENOTSUP, errno.ENOSYS)
"""The answers of file systems without that call, such as some network shares and virtual machines' shared folders."""


@contextmanager
def replacing(path: Path, keep_as: Path | None = None) -> Iterator[BinaryIO]:
    """Yields a file that takes `path`'s place once it is whole and on disk.

    With `keep_as`, the file that was at `path` moves there instead of being lost.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_as is not None and path.exists():
            path.replace(keep_as)
        partial.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise RunError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        if partial.exists():
            partial.unlink()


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

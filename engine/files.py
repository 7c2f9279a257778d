"""Writing files so that a crash or a full disk never leaves half of one."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from singa.engine.errors import RunError

logger = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"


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
def exclusive(path: Path, if_held: Exception) -> Iterator[None]:
    """Holds a lock that the system releases however the process ends, or raises `if_held`."""
    with path.open("ab") as file:
        try:
            if sys.platform == "win32":
                import msvcrt

                file.seek(1 << 20)  # Windows would keep others from reading the locked byte.
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise if_held from None
        except OSError as error:  # Some cluster file systems have no locks, and must still be usable.
            logger.warning("%s cannot be locked (%s). Take care to run one process there.", path.parent, error.strerror)
        yield


def _sync_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is synced. Windows cannot open a folder."""
    if os.name != "posix":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

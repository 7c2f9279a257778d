"""The files that commands write, which never take the place of a snapshot or of what they were made from."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.formats.snapshot import is_snapshot
from singa.engine.formats.tensors import DamagedFileError
from singa_cli.job.files import JOB_ENDINGS


def prepare_output(output: Path, guarded: Mapping[str, Iterable[object]]) -> None:
    """Refuses a place where writing would lose something, and makes the folder. Call it before the work.

    `guarded` lists files by their role. What is not a path in it is passed over.
    """
    if output.exists() and not output.is_file():
        raise UserError(f"{output} is {'a folder' if output.is_dir() else 'a pipe or a device'}. Name a file to write.")
    for role, paths in guarded.items():
        if any(isinstance(path, str | Path) and _is_same(output, Path(path)) for path in paths):
            raise UserError(f"{output} is {role}, and must not be overwritten. Choose another name.")
    if output.exists() and not output.stat().st_mode & 0o222:
        raise UserError(f"{output} is write-protected. Choose another name.")
    with suppress(DamagedFileError):
        if output.is_file() and is_snapshot(output):
            raise UserError(f"{output} is a snapshot, and must not be overwritten. Choose another name.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "a file has its name" if isinstance(error, FileExistsError) else error.strerror
        raise UserError(f"Cannot make the folder {output.parent}: {reason}. Choose another.") from error


def require_new_job(output: Path) -> None:
    """A job that is there may have been edited, so none is ever replaced. Call it before the work."""
    if output.suffix.lower() not in JOB_ENDINGS:
        raise UserError(f"{output} is to hold a job. End its name in .yaml.")
    if os.path.lexists(output):
        raise UserError(f"{output} exists already, and may have been edited. Remove it, or choose another output.")


def write_job(output: Path, text: str) -> None:
    prepare_output(output, {})
    with replacing(output) as file:
        file.write(text.encode(errors="backslashreplace"))


def _is_same(first: Path, second: Path) -> bool:
    """Asking the file system sees through links, and through letter case where that does not count."""
    try:
        return first.samefile(second)
    except OSError:
        return first.resolve() == second.resolve()

"""The place where `import` and `pack` write."""

from contextlib import suppress
from pathlib import Path

from singa.engine.errors import UserError
from singa.engine.formats.snapshot import is_snapshot
from singa.engine.formats.tensors import DamagedFileError


def make_room(output: Path, source: Path) -> None:
    """Refuses a place where writing would lose the source or a run's work, and makes the folder."""
    if output.exists():
        if not output.is_file():
            raise UserError(f"{output} is a folder, a pipe or a device. Name a file to write.")
        if source.exists() and output.samefile(source):
            raise UserError(f"{output} is the input, and must not be overwritten. Choose another name.")
        with suppress(DamagedFileError):
            if is_snapshot(output):
                raise UserError(f"{output} is a snapshot, and must not be overwritten. Choose another name.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot make the folder {output.parent}: {error.strerror}. Choose another.") from error

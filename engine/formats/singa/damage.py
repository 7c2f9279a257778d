"""Saying where a binary file stops making sense."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from singa.engine.errors import UserError


class Damage(Exception):
    """`offset` counts bytes from the start of the file."""

    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(reason)
        self.offset = offset


class LaterFormat(Exception):
    """The file is sound, but has an addition of ours that a later release made."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever goes wrong while reading `path` as `kind` becomes one message about it."""
    try:
        yield
    except Damage as damage:
        raise UserError(
            f"{path} is damaged, or is not {kind}: at offset {damage.offset}, {damage}. Copy or write it again."
        ) from damage
    except LaterFormat as error:
        raise UserError(f"{path} {error}. Upgrade singa.") from error
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UserError(f"{path} does not fit in this machine's memory.") from error

"""Mistakes that know their file and line, gathered so that they can be reported together."""

from collections.abc import Iterator
from contextlib import contextmanager

from singa.engine.errors import Checks, KeyPath, UserError
from singa.engine.text import shortened
from singa_cli.job import limits
from singa_cli.job.nodes import Place


class Mistake(UserError):
    """Reads "file:line: key: message". The key is written as an override would take it."""

    def __init__(self, place: Place, key: KeyPath, message: str) -> None:
        super().__init__(": ".join(filter(None, [str(place), dotted(key), message])), key)
        self.place, self.message = place, message


class _TooManyError(Exception):
    pass


class Mistakes(Checks):
    """The checks of one job, which stop at a limit."""

    def add(self, place: Place, key: KeyPath, message: str) -> None:
        self.keep(Mistake(place, key, message))

    def keep(self, error: UserError) -> None:
        if len(self.found) >= limits.MISTAKES:
            raise _TooManyError
        super().keep(error)


@contextmanager
def gathering() -> Iterator[Mistakes]:
    """Raises, at its end, all that was added and whatever mistake cut it short."""
    mistakes = Mistakes()
    try:
        yield mistakes
    except UserError as error:
        mistakes.found += error.errors
    except _TooManyError:
        mistakes.found.append(UserError(f"There are more mistakes than these {limits.MISTAKES}."))
    mistakes.found = _in_reading_order(mistakes.found)
    mistakes.raise_any()


def _in_reading_order(errors: list[UserError]) -> list[UserError]:
    """File by file and line by line, then the arguments, and last what has no place."""
    placed = [error for error in errors if isinstance(error, Mistake)]
    origins = [mistake.place.origin for mistake in placed]

    def position(mistake: Mistake) -> tuple[bool, int, int]:
        origin, line = mistake.place
        return origin.is_argument, origins.index(origin), line or 0

    return [*sorted(placed, key=position), *(error for error in errors if error not in placed)]


def dotted(key: KeyPath) -> str:
    return ".".join(shortened(str(step)) for step in key)

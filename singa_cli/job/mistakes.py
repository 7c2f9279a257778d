"""Mistakes that know their file and line, gathered so that they can be reported together."""

from collections.abc import Iterator
from contextlib import contextmanager

from singa.engine.errors import KeyPath, UserError, UserErrors
from singa_cli.job import limits
from singa_cli.job.nodes import Place

_LONGEST_QUOTE = 60


class Mistake(UserError):
    """Reads "file:line: key: message". The key is written as an override would take it."""

    def __init__(self, place: Place, key: KeyPath, message: str) -> None:
        super().__init__(": ".join(filter(None, [str(place), dotted(key), message])), key)
        self.place = place


class _TooManyError(Exception):
    pass


class Mistakes:
    def __init__(self) -> None:
        self.found: list[Mistake] = []

    def add(self, place: Place, key: KeyPath, message: str) -> None:
        self.keep(Mistake(place, key, message))

    def keep(self, mistake: Mistake) -> None:
        if len(self.found) == limits.MISTAKES:
            raise _TooManyError
        self.found.append(mistake)

    def in_reading_order(self) -> list[UserError]:
        """File by file and line by line, and then the arguments."""
        origins = [mistake.place.origin for mistake in self.found]

        def position(mistake: Mistake) -> tuple[bool, int, int]:
            origin, line = mistake.place
            return origin.is_argument, origins.index(origin), line or 0

        return [*sorted(self.found, key=position)]


@contextmanager
def gathering() -> Iterator[Mistakes]:
    """Raises, at its end, all that was added and whatever mistake cut it short."""
    mistakes, last = Mistakes(), []
    try:
        yield mistakes
    except UserError as error:
        last.append(error)
    except _TooManyError:
        last.append(UserError(f"There are more mistakes than these {limits.MISTAKES}."))
    if errors := mistakes.in_reading_order() + last:
        raise errors[0] if len(errors) == 1 else UserErrors(errors)


def dotted(key: KeyPath) -> str:
    return ".".join(shortened(str(step)) for step in key)


def shortened(text: str) -> str:
    """Users' text, cut to fit in one line of a message."""
    cut = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."
    return cut.replace("\n", "\\n")

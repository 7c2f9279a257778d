"""The errors that end in one message instead of a traceback."""

import importlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

KeyPath = tuple[str | int, ...]


class SingaError(Exception):
    """A problem that the message alone explains: where, what, and how to mend it."""


class UserError(SingaError):
    """A mistake in the job, the data or the arguments (exit status 2).

    `key` is the job key at fault, such as ("data", "target"). The job loader turns it into a file and line.
    """

    def __init__(self, message: str, key: KeyPath = ()) -> None:
        super().__init__(message)
        self.key = key

    @property
    def errors(self) -> tuple["UserError", ...]:
        """The single mistakes that this stands for."""
        return (self,)


class UserErrors(UserError):
    """Several mistakes that were found together."""

    def __init__(self, errors: Sequence[UserError]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self._errors = tuple(single for error in errors for single in error.errors)

    @property
    def errors(self) -> tuple[UserError, ...]:
        return self._errors


class Checks:
    """Collects the mistakes of independent checks, so that all are reported at once.

    Each `with checks.one():` block stops at its first. `raise_any` then raises them together.
    """

    def __init__(self) -> None:
        self.found: list[UserError] = []

    def keep(self, error: UserError) -> None:
        self.found += error.errors

    @contextmanager
    def one(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.keep(error)

    def raise_any(self) -> None:
        if self.found:
            raise self.found[0] if len(self.found) == 1 else UserErrors(self.found)


class RunError(SingaError):
    """A failure while running, such as a full disk or a loss that diverged (exit status 1)."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message: the nearest choice, or nothing when none is near."""
    import difflib

    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        cause = "" if is_absent else f", which failed to load ({error})"
        raise UserError(
            f'{purpose} needs {module}{cause}. In singa\'s source folder, run: pip install ".[{extra}]"'
        ) from error

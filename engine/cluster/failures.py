"""A worker's error in a form that can travel to another process."""

import traceback
from dataclasses import dataclass, replace
from typing import Self

from singa.engine.errors import RunError, SingaError, UserError, UserErrors


@dataclass(frozen=True)
class Failure:
    messages: tuple[str, ...]
    is_mistake: bool = False

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, SingaError):
            errors = error.errors if isinstance(error, UserError) else [error]
            return cls(tuple(map(str, errors)), isinstance(error, UserError))
        if isinstance(error, OSError | MemoryError):
            return cls((f"{type(error).__name__}: {error}",))
        return cls(("".join(traceback.format_exception(error)).rstrip(),))

    @property
    def status(self) -> int:
        return 2 if self.is_mistake else 1

    def naming(self, worker: str) -> Self:
        first, *rest = self.messages
        return replace(self, messages=(f"{worker} failed: {first}", *rest))

    def error(self) -> SingaError:
        if len(self.messages) > 1:
            return UserErrors([UserError(message) for message in self.messages])
        return (UserError if self.is_mistake else RunError)(self.messages[0])

"""What passes between a command and the workers that it has started, over a socket in a private folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from singa.datasets.sources.builtin import Progress
from singa.engine.cluster.workers import Workers
from singa.engine.errors import UserError
from singa_cli.training.events import Observer

Result = TypeVar("Result", covariant=True)

SOCKET, DEATHS = "socket", "deaths"
"""The folder's entries. The second is a pipe, on which a dead worker is named."""


class Work(Protocol[Result]):
    def __call__(self, *, workers: Workers, observer: Observer, progress: Progress | None) -> Result: ...


@dataclass(frozen=True)
class Setting:
    """Comes before the work, which may hold parts that only these make known."""

    module_path: list[str]
    plugin_files: list[Path]


@dataclass(frozen=True)
class Notice:
    logger: str
    level: int
    text: str


@dataclass(frozen=True)
class Downloaded:
    name: str
    done: int
    total: int


@dataclass(frozen=True)
class Finished:
    result: Any


def unknown_part(error: Exception) -> UserError:
    return UserError(
        f"The job cannot be handed to the workers: {error}.\n"
        "Declare parts of your own at the top level of a plug-in file, or of a module that can be imported."
    )

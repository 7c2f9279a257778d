"""When two jobs are the same run."""

from collections.abc import Iterator
from typing import Any

from singa.engine.parts import describe
from singa_cli.job.spec import Job


def _identity(job: Job) -> dict[str, Any]:
    """The job without its device, run length, logging and snapshot settings."""
    plain: dict[str, Any] = describe(job)
    for key in ("device", "train", "log", "snapshot"):
        del plain[key]
    del plain["evaluation"]["every_epochs"]
    return plain


def differences(first: Job, second: Job) -> list[str]:
    """The keys that make them different runs."""
    return list(_differing(_identity(first), _identity(second), ()))


def _differing(first: Any, second: Any, key: tuple[object, ...]) -> Iterator[str]:
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict) and isinstance(second, dict):
        names = ["type"] if first.get("type") != second.get("type") else first | second
        for name in names:
            yield from _differing(first.get(name), second.get(name), (*key, name))
    elif first != second:
        yield ".".join(map(str, key))

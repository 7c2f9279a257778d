"""When two jobs are the same run."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from singa.engine.parts import describe
from singa_cli.job.spec import Job
from singa_cli.store.locations import LOCATIONS, is_lost


def _identity(job: Job) -> dict[str, Any]:
    """The job without its device, run length, logging, snapshot settings and sweep."""
    plain: dict[str, Any] = describe(job)
    for key in ("device", "gpu", "train", "log", "snapshot", "sweep"):
        plain.pop(key, None)
    plain["evaluation"].pop("every_epochs", None)
    return plain


def digest(job: Job) -> str:
    return hashlib.sha256(json.dumps(_identity(job), sort_keys=True).encode()).hexdigest()


def weights_digest(job: Job) -> str | None:
    """Of what `net.weights` holds now, if that is on this machine."""
    path = Path(job.net.weights or "")
    files = [path / f"{name}.safetensors" for name in ("best", "last", "model")] if os.path.isdir(path) else [path]  # noqa: PTH112
    for file in files if path.is_absolute() else ():
        with suppress(OSError), file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    return None


def differences(stored: Job, asked: Job) -> list[str]:
    """The keys that make them different runs."""
    before, now = _identity(stored), _identity(asked)
    for block, key in LOCATIONS:
        old, new = before[block].get(key), now[block].get(key)
        # A file that has only been moved is the same one. The data's fingerprint will confirm it.
        if is_lost(old) and isinstance(new, str) and Path(old).name == Path(new).name:
            before[block][key] = new
    return list(_differing(before, now, ()))


def _differing(first: Any, second: Any, key: tuple[object, ...]) -> Iterator[str]:
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict) and isinstance(second, dict):
        names = ["type"] if first.get("type") != second.get("type") else first | second
        for name in names:
            yield from _differing(first.get(name), second.get(name), (*key, name))
    elif first != second:
        yield ".".join(map(str, key))

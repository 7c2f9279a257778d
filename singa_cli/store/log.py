"""`metrics.jsonl`: one JSON object a line."""

import json
import os
from pathlib import Path
from typing import Any

from singa.engine.errors import RunError
from singa.engine.files import replacing


def read_log(path: Path) -> list[dict[str, Any]]:
    """The whole lines. One that a kill tore is left out."""
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if isinstance(entry, dict):
            entries.append(entry)
    return entries


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


class MetricsLog:
    def __init__(self, path: Path, kept_lines: int) -> None:
        """Drops what was logged after the snapshot, since those steps will run again."""
        kept = read_log(path)[:kept_lines]
        with replacing(path) as file:
            file.write(b"".join(map(_line, kept)))
        self._path, self.lines = path, len(kept)

    def append(self, entry: dict[str, Any]) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(_line(entry))
        except OSError as error:
            raise RunError(f"Could not write {self._path}: {error.strerror}.") from error
        self.lines += 1

    def sync(self) -> None:
        """A snapshot counts the lines before it, so they reach the disk first."""
        with self._path.open("ab") as file:
            os.fsync(file.fileno())


class UnwrittenLog(MetricsLog):
    """For the workers that leave the writing to their leader."""

    def __init__(self) -> None:
        self.lines = 0

    def append(self, entry: dict[str, Any]) -> None:
        pass

"""`metrics.jsonl`: one JSON object a line."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from singa.engine.errors import RunError
from singa.engine.files import replacing
from singa_cli.store.folder import RunFolder


def read_log(path: Path, last_bytes: int | None = None) -> list[dict[str, Any]]:
    """The whole lines, or those within so many bytes of the end. One that a kill tore is left out."""
    entries: list[dict[str, Any]] = []
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(0 if last_bytes is None else max(0, path.stat().st_size - last_bytes))
        for line in file:
            with suppress(ValueError):
                entries += [entry] if isinstance(entry := json.loads(line), dict) else []
    return entries


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _ends_line(path: Path, size: int) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.seek(size - 2)
        return file.read(2) == b"}\n"
    return False


class MetricsLog:
    def __init__(self, folder: RunFolder, kept_lines: int, kept_bytes: int | None) -> None:
        """Drops what was logged after the snapshot, since those steps will run again."""
        self._folder, self._path, self.lines = folder, folder.metrics, kept_lines
        if kept_bytes and _ends_line(self._path, kept_bytes):
            os.truncate(self._path, kept_bytes)
        else:
            kept = read_log(self._path)[:kept_lines]
            with replacing(self._path, like=folder.job) as file:
                file.write(b"".join(map(_line, kept)))
            self.lines = len(kept)
        self.bytes = self._path.stat().st_size

    def append(self, entry: dict[str, Any]) -> None:
        try:
            with self._path.open("ab") as file:
                self._folder.require_held()
                self.bytes += file.write(_line(entry))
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
        self.lines = self.bytes = 0

    def append(self, entry: dict[str, Any]) -> None:
        pass

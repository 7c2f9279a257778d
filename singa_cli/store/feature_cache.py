"""Frozen layers' results, kept under SINGA_HOME by the samples' content. A cache that fails only costs time."""

import logging
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np

from singa.engine.arrays import Array
from singa.engine.home import singa_home

logger = logging.getLogger(__name__)

MOST_BYTES = 2 << 30
"""Beyond this, the models that were used longest ago are forgotten."""


class FeatureCache:
    def __init__(self, model: str) -> None:
        """`model` is a digest of all that the features depend on but the sample."""
        self._path = singa_home() / "features" / f"{model}.sqlite"
        with suppress(OSError):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch()
            self._forget_others()

    def _forget_others(self) -> None:
        files, total = sorted(self._path.parent.glob("*.sqlite"), key=lambda file: -file.stat().st_mtime), 0
        for file in files:
            total += file.stat().st_size
            if total > MOST_BYTES and file != self._path:
                file.unlink()

    @contextmanager
    def _table(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=30)) as connection, connection:
            connection.execute(
                "CREATE TABLE IF NOT EXISTS features (sample BLOB PRIMARY KEY, vector BLOB, sum INTEGER)"
            )
            yield connection

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Array]:
        query, rows = f"SELECT * FROM features WHERE sample IN ({', '.join('?' * len(keys))})", []
        with self._forgiving(), self._table() as table:
            rows = table.execute(query, keys).fetchall()
        return {key: np.frombuffer(vector, "<f4") for key, vector, total in rows if zlib.crc32(vector) == total}

    def write(self, keys: Sequence[bytes], vectors: Array) -> None:
        rows = [
            (key, row.tobytes(), zlib.crc32(row.tobytes()))
            for key, row in zip(keys, vectors.astype("<f4"), strict=True)
        ]
        with self._forgiving(), self._table() as table:
            table.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            logger.debug("Could not use %s: %s", self._path, error)
            if not isinstance(error, sqlite3.OperationalError):  # It is damaged, rather than busy or on a full disk.
                with suppress(OSError):
                    self._path.unlink()

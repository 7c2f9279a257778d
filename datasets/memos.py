"""Small results that took long to get, kept under SINGA_HOME. One that cannot be kept or read only costs time."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from singa.engine.errors import RunError
from singa.engine.files import replacing
from singa.engine.home import singa_home


@dataclass(frozen=True)
class Memo:
    folder: str
    identity: str
    """A digest of all that the result depends on."""

    @property
    def _path(self) -> Path:
        return singa_home() / self.folder / f"{self.identity}.json"

    def read(self) -> bytes:
        """Empty if there is none. It may be damaged, so the caller checks it."""
        try:
            return self._path.read_bytes()
        except OSError:
            return b""

    def write(self, text: str) -> None:
        with suppress(OSError, RunError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as file:
                file.write(text.encode())

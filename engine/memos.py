"""Small results that took long to get, kept under SINGA_HOME. One that cannot be kept or read only costs time."""

import logging
from dataclasses import dataclass
from pathlib import Path

from singa.engine.errors import RunError
from singa.engine.files import replacing
from singa.engine.home import singa_home

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Memo:
    folder: str
    name: str
    """Its file's, which holds a digest of all that the result depends on."""

    @property
    def _path(self) -> Path:
        return singa_home() / self.folder / self.name

    def read(self) -> bytes:
        """Empty if there is none. It may be damaged, so the caller checks it."""
        try:
            return self._path.read_bytes()
        except OSError:
            return b""

    def write(self, content: bytes) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as file:
                file.write(content)
        except (OSError, RunError) as error:
            logger.debug("Could not keep %s: %s", self._path, error)

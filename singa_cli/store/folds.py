"""The folder of a cross-validation: a run for each fold, and what they found together."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from singa.engine.files import replacing


@dataclass(frozen=True)
class FoldsFolder:
    path: Path

    @property
    def summary(self) -> Path:
        return self.path / "folds.json"

    @property
    def predictions(self) -> Path:
        return self.path / "out-of-fold.csv"

    @property
    def count(self) -> int:
        """0 for any other folder."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            return int(json.loads(self.summary.read_bytes())["count"])
        return 0

    def run(self, number: int) -> Path:
        return self.path / f"fold-{number}"

    def write_summary(self, count: int, **figures: object) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with replacing(self.summary) as file:
            file.write(json.dumps({"count": count, **figures}, indent=2).encode())

"""A sweep's folder: its trials' runs, its journal, and what it found."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from singa.engine.files import replacing
from singa_cli.job.files import BEST_JOB


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    run: Path
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    metrics: dict[str, float] = field(default_factory=dict)
    """On the validation split, of its best snapshot."""
    reason: str | None = None
    """Why it failed."""
    seconds: float = 0
    """Of its training steps."""


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def summary(self) -> Path:
        return self.path / "sweep.json"

    @property
    def journal(self) -> Path:
        return self.path / "trials.log"

    @property
    def best_job(self) -> Path:
        return self.path / BEST_JOB

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def lock(self, name: object) -> Path:
        (self.path / ".locks").mkdir(parents=True, exist_ok=True)
        return self.path / ".locks" / str(name)

    def run(self, number: int) -> Path:
        return self.path / f"trial-{number}"

    def holds_other_files(self) -> bool:
        own = (self.summary, self.journal, self.best_job, self.report, self.run(1), self.path / "job.yaml")
        return self.path.is_file() or (not self.facts and any(path.exists() for path in own))

    @property
    def facts(self) -> dict[str, Any]:
        """Empty for any other folder."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            facts = json.loads(self.summary.read_bytes())
            return {"identity": facts["identity"], "winners": list(map(int, facts["winners"]))}
        return {}

    @property
    def winners(self) -> list[int]:
        """The last is the best. A sweep that was extended may have had others."""
        return list(self.facts.get("winners", ()))

    def write_summary(self, identity: object, winners: list[int]) -> None:
        with replacing(self.summary) as file:
            file.write(json.dumps({"identity": identity, "winners": winners}, indent=2).encode())

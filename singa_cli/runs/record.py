"""What a snapshot says of its run, beside the tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from singa.engine.errors import UserError
from singa.engine.metrics import Tally
from singa.engine.parts import Count, Whole
from singa.engine.preprocessing import Preprocessing
from singa_cli import plugins
from singa_cli.job.spec import Job
from singa_cli.runs.moving import relocated


class _Stored(BaseModel):
    # A later release may add keys without a new snapshot format.
    model_config = ConfigDict(extra="ignore", defer_build=True)


class Result(_Stored):
    """One evaluation."""

    step: Whole
    split: str
    metrics: dict[str, float]


class StoredTally(_Stored):
    samples: int = 0
    sums: dict[str, float | list[Any]] = {}

    @classmethod
    def of(cls, tally: Tally) -> Self:
        return cls(samples=tally.samples, sums={label: sums.tolist() for label, sums in tally.sums.items()})

    def restore(self) -> Tally:
        return Tally(self.samples, {label: np.array(sums) for label, sums in self.sums.items()})


class Standing(_Stored):
    """Where the run stands."""

    total_steps: Whole = 0
    latest: Result | None = None
    best: Result | None = None
    to_beat: Result | None = None
    """The last evaluation that early stopping counted as an improvement."""
    stale_evaluations: Whole = 0
    epoch_tally: StoredTally = StoredTally()
    line_tally: StoredTally = StoredTally()
    """The training figures since the epoch began, and since the last line of the log."""
    log_lines: Whole = 0
    seconds: float = 0
    training_seconds: float = 0
    """Without start-up and evaluation."""


class DataRecord(_Stored):
    source: str
    fingerprint: str
    splits: dict[str, int]
    """How many samples each split has."""


class Record(_Stored):
    job: dict[str, Any]
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    data: DataRecord
    batch_size: Count
    step: Whole
    standing: Standing
    environment: dict[str, str]
    """What decides the exact bits: the version, the hardware, the precision and so on."""
    folder: str | None = None
    """Where the run was when it was saved."""

    @classmethod
    def read(cls, facts: Mapping[str, Any], path: Path) -> Self:
        try:
            return cls.model_validate(facts)
        except ValidationError as error:
            raise UserError(f"{path} is not a usable snapshot. {_first_problem(error)}") from error

    def parse_job(self, path: Path) -> Job:
        plugins.load_installed()
        try:
            return relocated(Job.model_validate(self.job), self.folder, path.parent)
        except (ValidationError, RecursionError) as error:
            problem = _first_problem(error) if isinstance(error, ValidationError) else "It nests too deeply."
            raise UserError(
                f"The job in {path} cannot be used. {problem}\n"
                "If it has parts of your own, name their file with --plugin. If a later singa wrote it, upgrade."
            ) from error


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"

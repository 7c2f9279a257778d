"""What a snapshot says of its run, beside the tensors."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from singa.datasets.preprocessing import Preprocessing
from singa.engine.errors import UserError
from singa.engine.formats.snapshot import FORMAT
from singa.engine.parts import Count, Whole, describe
from singa.engine.trainer.heads import Tally
from singa_cli.job import plugins
from singa_cli.job.files import RUN_JOB, is_run_job
from singa_cli.job.loader import load_job
from singa_cli.job.spec import Job
from singa_cli.store.locations import found_paths, paths_in, stored_paths, with_paths
from singa_cli.store.migration import migrated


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


class RunState(_Stored):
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
    log_bytes: int | None = None
    warms_average: bool = True
    """What `updater.ema_warmup` is where the job leaves it open."""
    first_loss: float | None = None
    """Of the run's first step."""
    seconds: float = 0
    training_seconds: float = 0
    """Without start-up and evaluation."""


class DataMetadata(_Stored):
    source: str
    fingerprint: str
    splits: dict[str, int]
    """How many samples each split has."""


class RunMetadata(_Stored):
    job: dict[str, Any]
    preprocessing: Preprocessing
    data: DataMetadata
    batch_size: Count
    step: Whole
    state: RunState = Field(alias="standing")
    environment: dict[str, str]
    """What decides the exact bits: the version, the hardware, the precision and so on."""
    weights_digest: str | None = None
    """Of the file that the run started from."""
    from_folder: dict[str, str] = {}
    """The way from the run folder to each of the job's absolute paths, by its key."""
    format_version: int = Field(default=FORMAT, exclude=True)
    """Of the file that this was read from."""

    @classmethod
    def read(cls, facts: Mapping[str, Any], path: Path) -> Self:
        try:
            return cls.model_validate(migrated(facts))
        except ValidationError as error:
            raise UserError(f"{path} is not a usable snapshot. {_first_problem(error)}") from error
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{path} is not a usable snapshot. Its metadata lacks or garbles {error}.") from error

    def facts(self) -> dict[str, Any]:
        plain = self.model_dump(mode="json", by_alias=True, exclude={"preprocessing"})
        return plain | {"preprocessing": describe(self.preprocessing), "classes": outputs_of(self.preprocessing)}

    def set_job(self, job: Job, folder: Path, typed: Collection[str]) -> None:
        """`typed` has the keys whose paths the user gave as absolute ones. Any that were before stay so."""
        with suppress(ValidationError):
            earlier = paths_in(Job.model_validate(self.job)) if self.job and self.format_version > 1 else {}
            typed = {*typed, *(key for key, path in paths_in(job).items() if earlier.get(key) == path)}
        paths, self.from_folder = stored_paths(job, folder, typed)
        stored = with_paths(job, paths)
        self.job, self.data.source = describe(stored), stored.data.source

    def parse_job(self, path: Path) -> Job:
        plugins.load_installed()
        try:
            job = Job.model_validate(self.job)
        except (ValidationError, RecursionError) as error:
            problem = _first_problem(error) if isinstance(error, ValidationError) else "It nests too deeply."
            raise UserError(
                f"The job in {path} cannot be used. {problem}\n"
                "If it has parts of your own, name their file with --plugin. If a later singa wrote it, upgrade."
            ) from error
        beside = cache(partial(_written_paths, path.with_name(RUN_JOB)))
        return with_paths(job, found_paths(job, self.from_folder, path.parent, beside))


def outputs_of(data: Preprocessing) -> tuple[str, ...]:
    """The names of the net's outputs, over all its targets."""
    return tuple(name for target in data.targets for name in target.outputs)


def _written_paths(file: Path) -> dict[str, str]:
    with suppress(UserError, OSError):
        if is_run_job(file):
            return paths_in(load_job(file).job)
    return {}


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"

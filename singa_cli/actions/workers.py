"""Running a piece of work on as many workers as were asked for, or as a launcher has started."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from singa.datasets.sources.builtin import Progress
from singa.engine.cluster.workers import Workers
from singa.engine.errors import UserError
from singa_cli.actions.folds import FoldsResult, train_folds
from singa_cli.actions.train import TrainingResult, train
from singa_cli.cluster.membership import joined
from singa_cli.cluster.messages import Work
from singa_cli.job.loader import LoadedJob
from singa_cli.training.compiled_job import check_before_download
from singa_cli.training.events import Observer, unobserved

if TYPE_CHECKING:
    from singa_cli.actions.benchmark.figures import Benchmark
    from singa_cli.actions.benchmark.subjects import Subject

Result = TypeVar("Result")


def run_on_workers(
    count: int | None, work: Work[Result], observer: Observer = unobserved, progress: Progress | None = None
) -> Result:
    """The leader's result. `work` must be fit to send to another process, as a `partial` of a function is."""
    with joined() as workers:
        if workers.size > 1 and count not in (None, workers.size):
            raise UserError(f"The launcher started {workers.size} workers, but {count} are asked for. Drop --workers.")
        if count in (None, workers.size):
            return work(workers=workers, observer=observer, progress=progress)
    from singa_cli.cluster.supervisor import supervise

    assert count is not None
    return supervise(count, work, observer, progress)


def train_on_workers(
    count: int | None,
    loaded: LoadedJob,
    out: Path | None = None,
    restart: bool = False,
    observer: Observer = unobserved,
    progress: Progress | None = None,
) -> TrainingResult:
    """`training.train` on `count` workers. With `None`, on those that a launcher started, else in this process."""
    if count is not None and count < 1:
        raise UserError(f"There must be at least one worker, not {count}.")
    if count not in (None, 1):
        with loaded.locating():  # Starting workers takes longer than a mistake should cost.
            check_before_download(loaded.job)
    return run_on_workers(count, partial(train, loaded, out, restart), observer, progress)


def train_folds_on_workers(
    count: int | None,
    loaded: LoadedJob,
    folds: int,
    out: Path | None = None,
    restart: bool = False,
    observer: Observer = unobserved,
    progress: Progress | None = None,
) -> FoldsResult:
    with joined() as workers:
        return train_folds(
            loaded, folds, out, lambda job, run: train_on_workers(count, job, run, restart, observer, progress), workers
        )


def benchmark_on_workers(
    count: int | None, name: str | None, overrides: Sequence[str], steps: int | None, by_op: bool
) -> "Benchmark":
    from singa_cli.actions.benchmark.figures import process_seconds
    from singa_cli.actions.benchmark.subjects import choose_subject

    with joined() as workers:
        with workers.first_on_each_machine():
            subject = choose_subject(name, overrides, None, count or workers.size)
        before_the_workers = 0 if count in (None, workers.size) else process_seconds()
        result = run_on_workers(count, partial(_benchmark, subject, steps, by_op))
    return replace(result, first_step_seconds=before_the_workers + result.first_step_seconds)


def _benchmark(subject: "Subject", steps: int | None, by_op: bool, *, workers: Workers, **_: object) -> "Benchmark":
    from singa_cli.actions.benchmark.training import run_benchmark

    return run_benchmark(subject, steps, by_op, workers)

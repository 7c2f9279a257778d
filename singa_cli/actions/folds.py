"""`singa train --folds`: a run for each fold, each tested on samples that it never saw."""

import itertools
import logging
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from singa.datasets.spec import MOST_FOLDS, Fold
from singa.datasets.targets.base import AnswerColumns
from singa.engine.cluster.workers import Workers
from singa.engine.errors import UserError
from singa_cli.actions.train import TrainingResult
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.store.claim import RUNS
from singa_cli.store.folder import RunFolder
from singa_cli.store.folds import FoldsFolder
from singa_cli.store.identity import differences
from singa_cli.store.prediction_table import given_columns, write_table
from singa_cli.training.trained_net import TrainedNet

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FoldsResult:
    run: Path
    """The folder that holds the folds' runs. As a SNAPSHOT it stands for all their nets."""
    folds: list[dict[str, float]]
    """Each one's figures on its own test samples."""
    mean: dict[str, float]
    deviation: dict[str, float]
    """The sample standard deviation over the folds."""
    baseline: dict[str, float]
    samples: int
    predictions: Path | None
    """`None` where no row of a table could hold one."""
    seconds: float
    signal: int | None = None


def train_folds(
    loaded: LoadedJob,
    count: int,
    out: Path | None,
    train: Callable[[LoadedJob, Path], TrainingResult],
    workers: Workers,
) -> FoldsResult:
    """`train` runs one fold in a folder, or finds it finished. `workers` are a launcher's."""
    if not 2 <= count <= MOST_FOLDS:
        raise UserError(f"There must be from 2 to {MOST_FOLDS:,} folds, not {count}.")
    jobs = [_fold_of(loaded.job, number, count) for number in range(1, count + 1)]
    folder, results = (
        FoldsFolder(out or workers.lead(lambda: _free_or_own(loaded.name, jobs[0]))),
        list[TrainingResult](),
    )
    if RunFolder(folder.path).snapshots() or folder.count not in (0, count):
        raise UserError(f"{folder.path} holds another run. Choose another folder with --out.")
    if not folder.count and (taken := [path for path in (folder.summary, folder.predictions) if path.exists()]):
        raise UserError(f"{taken[0]} exists already, and no run wrote it. Choose another folder with --out.")
    for number, job in enumerate(jobs, 1):
        logger.info("Fold %d of %d.", number, count)
        results.append(train(replace(loaded, job=job, run_folder=None), folder.run(number)))
        if workers.leads and number == 1:
            folder.write_summary(count)
        if results[-1].signal is not None:
            return FoldsResult(folder.path, [], {}, {}, {}, 0, None, 0, results[-1].signal)
    folds, baselines = [one.test_metrics or {} for one in results], [one.baseline or {} for one in results]
    mean, deviation = _over_folds(folds, statistics.fmean), _over_folds(folds, statistics.stdev)
    target = workers.lead(lambda: TrainedNet.open(folder.run(1)).metadata.preprocessing.targets[0])
    predictions = folder.predictions if target.has_answers and target.truth is None else None
    if workers.leads:
        if predictions:
            write_table(predictions, _out_of_fold(folder, results[0].device))
        folder.write_summary(count, folds=folds, mean=mean, deviation=deviation)
    samples, seconds = sum(one.test_samples or 0 for one in results), sum(one.seconds for one in results)
    baseline = _over_folds(baselines, statistics.fmean)
    return FoldsResult(folder.path, folds, mean, deviation, baseline, samples, predictions, seconds)


def _fold_of(job: Job, number: int, count: int) -> Job:
    return job.model_copy(update={"data": job.data.model_copy(update={"fold": Fold(number=number, of=count)})})


def _free_or_own(name: str, first: Job) -> Path:
    for number in itertools.count(1):
        folder = FoldsFolder(RUNS / (f"{name}-folds" + f"-{number}" * (number > 1)))
        stored = RunFolder(folder.run(1)).stored_job()
        if not folder.path.exists() or (stored is not None and not differences(stored, first)):
            return folder.path
    raise AssertionError


def _over_folds(folds: list[dict[str, float]], summary: Callable[[list[float]], float]) -> dict[str, float]:
    """Of several targets, a fold's test samples may lack one."""
    return {label: summary([fold[label] for fold in folds]) for label in folds[0] if all(label in one for one in folds)}


def _out_of_fold(folder: FoldsFolder, device: str) -> Iterator[AnswerColumns]:
    for number in range(1, folder.count + 1):
        net = TrainedNet.open(folder.run(number))
        split, targets, start = net.split(None, "test", None), net.metadata.preprocessing.targets, 0
        for outputs in net.outputs(split, device):
            places = range(start, start := start + len(outputs[0]))
            block: AnswerColumns = {"input": list(map(split.sample_name, places)), "fold": np.full(len(places), number)}
            for target, own in zip(targets, outputs, strict=True):
                stored, prefix = split.targets[target.name][places], f"{target.name}_" * (len(targets) > 1)
                columns = given_columns("true", target.given(stored), target.present(stored)) | target.answer_columns(
                    own, None
                )
                block |= {prefix + heading: cells for heading, cells in columns.items()}
            yield block

"""`singa train` from start to end."""

import importlib
import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from singa.datasets.builtin import Progress
from singa.engine.arrays import Weights
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.errors import SingaError
from singa.engine.trainer.evaluation import Evaluation
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.preparation import require_memory
from singa_cli.runs.events import Observer, Started, both, unobserved
from singa_cli.runs.folder import RunFolder
from singa_cli.runs.judging import has_stopped_early
from singa_cli.runs.log import MetricsLog, UnwrittenLog
from singa_cli.runs.loop import TrainingLoop
from singa_cli.runs.opening import OpenRun, open_run
from singa_cli.runs.record import Record
from singa_cli.runs.resuming import continued_record, is_finished, new_record
from singa_cli.runs.saver import Saver
from singa_cli.runs.signals import catching_signals
from singa_cli.runs.tensorboard import tensorboard_observer
from singa_cli.starting_weights import starting_weights
from singa_cli.trained import Trained, reported_split

logger = logging.getLogger(__name__)

Status = Literal["finished", "stopped_early", "already_finished", "interrupted"]


@dataclass(frozen=True)
class TrainingResult:
    run: Path
    snapshot: Path | None
    """The one that `singa eval` on the run loads."""
    snapshot_step: int
    metrics: dict[str, float]
    """That snapshot's. Empty if a signal stopped the run before it was evaluated."""
    split: str | None
    step: int
    device: str
    seconds: float
    """Of the whole run, over all its starts."""
    samples_per_second: float
    """While training, which leaves out start-up and evaluation."""
    status: Status
    signal: int | None = None


def train(
    loaded: LoadedJob,
    out: Path | None = None,
    restart: bool = False,
    observer: Observer = unobserved,
    progress: Progress | None = None,
    workers: Workers = ALONE,
) -> TrainingResult:
    """Every worker calls this, and gets the result. Only their leader touches the run folder."""
    started = time.perf_counter()
    with loaded.locating(), ExitStack() as held:
        run = open_run(loaded, out, restart, progress, workers, held)
        if run.saved is not None and is_finished(run.prepared.job, run.saved, run.prepared.clock.total_steps):
            ending = _Ending(run.saved, "already_finished")
        else:
            ending = _train(run, restart, observer, started)
        return workers.lead(lambda: _conclude(run, ending))


@dataclass(frozen=True)
class _Ending:
    record: Record
    status: Status
    signal: int | None = None
    evaluation: Evaluation | None = None
    """Of the snapshot that `singa eval` would load, if this process has evaluated that."""


def _train(run: OpenRun, restart: bool, observer: Observer, started: float) -> _Ending:
    prepared, folder, job, workers = run.prepared, run.folder, run.prepared.job, run.prepared.workers
    require_memory(prepared)
    record = continued_record(run.saved, prepared) if run.saved else new_record(prepared, run.dataset)
    record.folder = str(folder.path.resolve())
    loop = TrainingLoop(prepared, run.dataset, record, _first_tensors(run), started)
    wants_events = job.log.tensorboard if workers.leads else False
    with catching_signals() as stop, tensorboard_observer(folder, wants_events, record.step) as mirror:
        workers.lead(lambda: _begin_folder(folder, job, restart))
        observer(_started(run, record))
        log = MetricsLog(folder.metrics, record.standing.log_lines) if workers.leads else UnwrittenLog()
        with Saver(folder, log) as saver:
            loop.run(log, saver, stop, both(observer, mirror))
            if workers.leads and job.log.report and stop.agreed is None:
                importlib.import_module("singa_cli.report")  # While the last snapshot is on its way.
    if stop.agree(workers):
        return _Ending(record, "interrupted", stop.agreed)
    status: Status = "stopped_early" if has_stopped_early(job, record.standing) else "finished"
    return _Ending(record, status, evaluation=loop.evaluation)


def _first_tensors(run: OpenRun) -> Weights:
    if run.saved is None and run.prepared.workers.leads:
        return starting_weights(run.prepared.lesson, run.prepared.step.net.parameters, run.dataset.train)
    return run.take_tensors()


def _begin_folder(folder: RunFolder, job: Job, restart: bool) -> None:
    if restart:
        folder.move_aside()
    folder.report.unlink(missing_ok=True)
    folder.write_job(job)


def _started(run: OpenRun, record: Record) -> Started:
    prepared, device, workers = run.prepared, run.prepared.device, run.prepared.workers
    if workers.link is not None:
        mode, link = prepared.job.cluster.mode, workers.link.name
        logger.info(
            "%d workers share each batch of %d, in mode %s over %s.", workers.size, record.batch_size, mode, link
        )
    count = sum(parameter.value.size for parameter in prepared.step.net.parameters if parameter.trainable)
    samples = len(run.dataset.train)
    return Started(run.folder.path, device.name, device.precision, count, samples, record.step, prepared.clock)


def _conclude(run: OpenRun, ending: _Ending) -> TrainingResult:
    """Writes the report if it is due. The result is read from the folder, so it is what `singa eval` will find."""
    folder, record = run.folder, ending.record
    trained = Trained.open(folder.path) if folder.snapshots() else None
    if trained and run.prepared.job.log.report and ending.signal is None and not folder.report.exists():
        _report(run, trained, ending)
    chosen = trained.record if trained else record
    latest = chosen.standing.latest
    evaluation = latest if latest and latest.step == chosen.step else None
    return TrainingResult(
        run=folder.path,
        snapshot=trained.path if trained else None,
        snapshot_step=chosen.step,
        metrics=evaluation.metrics if evaluation else {},
        split=evaluation.split if evaluation else None,
        step=record.step,
        device=record.environment["device"],
        seconds=record.standing.seconds,
        samples_per_second=record.step * run.prepared.lesson.samples_per_step / (record.standing.training_seconds or 1),
        status=ending.status,
        signal=ending.signal,
    )


def _report(run: OpenRun, trained: Trained, ending: _Ending) -> None:
    from singa_cli.report import write_report

    try:
        evaluation = ending.evaluation or trained.evaluate(reported_split(run.dataset), run.prepared.device.name)
        write_report(trained, run.folder, run.dataset, evaluation, ending.record)
    except SingaError as error:  # The run itself is safe, and its result must still be told.
        logger.warning("There is no report. %s", error)

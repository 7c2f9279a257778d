"""`singa train` from start to end."""

import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.builtin import Progress
from singa.datasets.dataset import Dataset
from singa.engine.arrays import Weights
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.devices.base import Device
from singa.engine.errors import SingaError, UserError, UserErrors
from singa.engine.formats.snapshot import read_facts
from singa.engine.trainer.evaluation import Evaluation
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.preparation import Prepared, check_before_download, device_for, open_job_data, prepare, require_memory
from singa_cli.runs.events import Observer, Started, both, unobserved
from singa_cli.runs.folder import RunFolder, resolve_snapshot
from singa_cli.runs.judging import has_stopped_early
from singa_cli.runs.loop import TrainingLoop
from singa_cli.runs.moving import relocated
from singa_cli.runs.placing import claim_folder
from singa_cli.runs.record import Record
from singa_cli.runs.resuming import continued_record, is_finished, new_record, require_same_data
from singa_cli.runs.signals import catching_signals
from singa_cli.runs.tensorboard import tensorboard_observer
from singa_cli.starting_weights import starting_weights
from singa_cli.trained import Trained

logger = logging.getLogger(__name__)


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
    status: str
    """`finished`, `stopped_early`, `already_finished` or `interrupted`."""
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
    started, job = time.perf_counter(), _followed(loaded)
    with loaded.locating(), ExitStack() as held:
        check_before_download(job)
        folder = workers.lead(lambda: claim_folder(job, loaded.name, out or loaded.run_folder, restart, held))
        record, tensors = _saved_run(folder, restart, workers)
        device = _device(job, record, workers)
        dataset = _open_data(job, record, folder, progress, workers)
        prepared = prepare(job, dataset, device, workers)
        if record is not None and is_finished(job, record, prepared.clock.total_steps):
            if workers.leads and not folder.report.exists():
                _report(job, folder, dataset, record)
            return _result(prepared, folder, record, "already_finished")
        require_memory(prepared)
        if record is None and workers.leads:
            tensors = starting_weights(prepared.lesson, prepared.step.net.parameters, dataset.train)
        record = continued_record(record, prepared) if record else new_record(prepared, dataset)
        record.folder = str(folder.path.resolve())
        loop = TrainingLoop(prepared, dataset, record, tensors, started)
        del tensors

        wants_events = job.log.tensorboard if workers.leads else False
        with catching_signals() as stop, tensorboard_observer(folder, wants_events, record.step) as mirror:
            workers.lead(lambda: _begin_folder(folder, job, restart))
            observer(_started(prepared, dataset, folder, record))
            loop.run(folder, stop, both(observer, mirror))
        if stop.agree(workers):
            return _result(prepared, folder, record, "interrupted", stop.agreed)
        workers.lead(lambda: _report(job, folder, dataset, record, loop.evaluation))
        return _result(
            prepared, folder, record, "stopped_early" if has_stopped_early(job, record.standing) else "finished"
        )


def _followed(loaded: LoadedJob) -> Job:
    """A run folder's job names the data where it was, and the two may have been moved since."""
    for path in RunFolder(loaded.run_folder).snapshots() if loaded.run_folder else []:
        with suppress(UserError):
            return relocated(loaded.job, Record.read(read_facts(path), path).folder, path.parent)
    return loaded.job


def _device(job: Job, record: Record | None, workers: Workers) -> Device:
    """A run goes on even where its precision is not to be had. Resuming then tells of the change."""
    try:
        return device_for(job, workers)
    except UserError as error:
        if record is None or error.key != ("precision",):
            raise
    return device_for(job.model_copy(update={"precision": "auto"}), workers)


def _saved_run(folder: RunFolder, restart: bool, workers: Workers) -> tuple[Record | None, Weights]:
    """The record of the run to continue, if any, and for the leader its tensors."""
    snapshot, record = (folder.newest_snapshot() if workers.leads and not restart else None) or (None, None)
    return workers.lead(lambda: record), snapshot.tensors if snapshot else {}


def _open_data(
    job: Job, record: Record | None, folder: RunFolder, progress: Progress | None, workers: Workers
) -> Dataset:
    with workers.first_on_each_machine():
        try:
            dataset = open_job_data(job, record.preprocessing if record else None, progress)
        except UserError as error:
            if record is None or isinstance(error, UserErrors) or error.key[:1] != ("data",):
                raise
            advice = f"If the data has changed since the run in {folder.path} was saved, start anew with --restart."
            raise UserError(f"{error}\n{advice}", error.key) from error
    for rank, fingerprint in enumerate(fingerprints := workers.all_gather(dataset.fingerprint)):
        if fingerprint != fingerprints[0]:
            raise UserError(
                f"Worker {rank} finds other data here than worker 0. Give each machine the same copy.",
                ("data", "source"),
            )
    if record is not None:
        require_same_data(record, dataset, folder)
    return dataset


def _begin_folder(folder: RunFolder, job: Job, restart: bool) -> None:
    if restart:
        folder.move_aside()
    folder.report.unlink(missing_ok=True)
    folder.write_job(job)


def _started(prepared: Prepared, dataset: Dataset, folder: RunFolder, record: Record) -> Started:
    device, workers = prepared.device, prepared.workers
    if workers.link is not None:
        mode, link = prepared.job.cluster.mode, workers.link.name
        logger.info(
            "%d workers share each batch of %d, in mode %s over %s.", workers.size, record.batch_size, mode, link
        )
    count = sum(parameter.value.size for parameter in prepared.step.net.parameters if parameter.trainable)
    return Started(folder.path, device.name, device.precision, count, len(dataset.train), record.step, prepared.clock)


def _report(
    job: Job, folder: RunFolder, dataset: Dataset, record: Record, evaluation: Evaluation | None = None
) -> None:
    if not job.log.report:
        return
    from singa_cli.report import write_report

    try:
        write_report(Trained.open(folder.path), folder, dataset, evaluation, record)
    except SingaError as error:  # The run itself is safe, and its result must still be told.
        logger.warning("There is no report. %s", error)


def _result(
    prepared: Prepared, folder: RunFolder, record: Record, status: str, signal: int | None = None
) -> TrainingResult:
    return prepared.workers.lead(lambda: _read_result(folder, record, prepared.lesson.samples_per_step, status, signal))


def _read_result(
    folder: RunFolder, record: Record, samples_per_step: int, status: str, signal: int | None
) -> TrainingResult:
    snapshot = resolve_snapshot(folder.path) if folder.snapshots() else None
    chosen = Record.read(read_facts(snapshot), snapshot) if snapshot else record
    latest = chosen.standing.latest
    evaluation = latest if latest and latest.step == chosen.step else None
    return TrainingResult(
        run=folder.path,
        snapshot=snapshot,
        snapshot_step=chosen.step,
        metrics=evaluation.metrics if evaluation else {},
        split=evaluation.split if evaluation else None,
        step=record.step,
        device=record.environment["device"],
        seconds=record.standing.seconds,
        samples_per_second=record.step * samples_per_step / (record.standing.training_seconds or 1),
        status=status,
        signal=signal,
    )

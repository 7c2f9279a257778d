"""`singa train` from start to end."""

import time
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.builtin import Progress
from singa.engine.formats.snapshot import read_facts
from singa_cli.job.loader import LoadedJob
from singa_cli.preparation import check_before_download, device_for, open_job_data, prepare, require_memory
from singa_cli.runs.events import Observer, Started
from singa_cli.runs.folder import RunFolder, resolve_snapshot
from singa_cli.runs.judging import has_stopped_early
from singa_cli.runs.loop import TrainingLoop
from singa_cli.runs.placing import choose_folder
from singa_cli.runs.record import Record
from singa_cli.runs.resuming import continued_record, is_finished, new_record, require_same_data
from singa_cli.runs.signals import catching_signals
from singa_cli.starting_weights import starting_weights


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
    observer: Observer = lambda event: None,
    progress: Progress | None = None,
) -> TrainingResult:
    started, job = time.perf_counter(), loaded.job
    with loaded.locating():
        check_before_download(job)
        device = device_for(job)
        folder = choose_folder(job, loaded.name, out or loaded.run_folder, restart)
        with folder.locked():
            snapshot, record = (None if restart else folder.newest_snapshot()) or (None, None)
            dataset = open_job_data(job, record.preprocessing if record else None, progress)
            if record is not None:
                require_same_data(record, dataset, folder)
            prepared = prepare(job, dataset, device)
            if record is not None and is_finished(job, record, prepared.clock.total_steps):
                return _result(folder, record, prepared.lesson.samples_per_step, "already_finished")
            require_memory(prepared)
            parameters = prepared.step.net.parameters
            tensors = snapshot.tensors if snapshot else starting_weights(prepared.lesson, parameters, dataset.train)
            record = continued_record(record, prepared) if record else new_record(prepared, dataset)
            loop = TrainingLoop(prepared, dataset, record, tensors, started)
            del snapshot, tensors

            with catching_signals() as stop:
                if restart:
                    folder.move_aside()
                folder.write_job(job)
                count = sum(parameter.value.size for parameter in parameters if parameter.trainable)
                observer(
                    Started(
                        folder.path,
                        device.name,
                        device.precision,
                        count,
                        len(dataset.train),
                        record.step,
                        prepared.clock,
                    )
                )
                loop.run(folder, stop, observer)
            status = "stopped_early" if has_stopped_early(job, record.standing) else "finished"
            return _result(
                folder, record, prepared.lesson.samples_per_step, "interrupted" if stop() else status, stop.signal
            )


def _result(
    folder: RunFolder, record: Record, samples_per_step: int, status: str, signal: int | None = None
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

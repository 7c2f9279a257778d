"""`singa train` from start to end."""

import importlib
import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from singa.datasets.sources.builtin import Progress
from singa.engine.arrays import Weights
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.errors import SingaError
from singa.engine.files import replacing
from singa.engine.trainer.evaluation import Evaluation
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.store.folder import RunFolder
from singa_cli.store.locations import LOCATIONS
from singa_cli.store.log import MetricsLog, UnwrittenLog
from singa_cli.store.metadata import RunMetadata
from singa_cli.training.best import has_stopped_early
from singa_cli.training.compiled_job import require_memory
from singa_cli.training.doubts import USUAL_FOLDS, Doubt, cross_validated, ranked
from singa_cli.training.events import Observer, Started, both, unobserved
from singa_cli.training.figures import Figures, figures_of, stored_figures
from singa_cli.training.findings import judged_targets
from singa_cli.training.first_weights import starting_weights
from singa_cli.training.job_data import KeptData
from singa_cli.training.loop import TrainingLoop
from singa_cli.training.open_run import OpenRun, open_run
from singa_cli.training.resume import continued_metadata, is_finished, new_metadata
from singa_cli.training.saver import Saver
from singa_cli.training.signals import catching_signals
from singa_cli.training.tensorboard import tensorboard_observer
from singa_cli.training.trained_net import TrainedNet

logger = logging.getLogger(__name__)

_MOST_SECONDS_FOR_DOUBTS = 10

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
    test_metrics: dict[str, float] | None
    """That snapshot's on the test split, which chose nothing. `None` without one, or after a signal."""
    test_samples: int | None
    test_independent_samples: int | None
    test_intervals: dict[str, tuple[float, float]] | None
    baseline: dict[str, float] | None
    """The same figures for the trivial answer."""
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
    kept: KeptData | None = None,
    is_trial: bool = False,
) -> TrainingResult:
    """Every worker calls this, and gets the result. Only their leader touches the run folder.

    A trial does not meet the test split, and gets no report.
    """
    started = time.perf_counter()
    with loaded.locating(), ExitStack() as held:
        run = open_run(loaded, out, restart, progress, workers, held, kept)
        if run.saved is not None and is_finished(run.compiled.job, run.saved, run.compiled.clock.total_steps):
            ending = _Ending(run.saved, "already_finished")
        else:
            ending = _train(run, loaded, restart, observer, started)
        return workers.lead(lambda: _conclude(run, ending, not is_trial and ending.signal is None))


@dataclass(frozen=True)
class _Ending:
    metadata: RunMetadata
    status: Status
    signal: int | None = None
    evaluation: Evaluation | None = None
    """Of the snapshot that `singa eval` would load, if this process has evaluated that."""


def _train(run: OpenRun, loaded: LoadedJob, restart: bool, observer: Observer, started: float) -> _Ending:
    compiled, folder, job, workers = run.compiled, run.folder, run.job, run.compiled.workers
    require_memory(compiled)
    metadata = continued_metadata(run.saved, compiled) if run.saved else new_metadata(compiled, run.dataset)
    metadata.set_job(job, folder.path, [".".join(key) for key in LOCATIONS if loaded.is_typed_absolute(key)])
    loop = TrainingLoop(compiled, metadata, _first_tensors(run), started)
    wants_events = job.log.tensorboard if workers.leads else False
    with catching_signals() as stop, tensorboard_observer(folder, wants_events, metadata.step) as mirror:
        workers.lead(lambda: _begin_folder(folder, job, restart))
        observer(_started(run, metadata))
        log = (
            MetricsLog(folder, metadata.state.log_lines, metadata.state.log_bytes) if workers.leads else UnwrittenLog()
        )
        with Saver(folder, log) as saver:
            loop.run(log, saver, stop, both(observer, mirror), folder.sheets)
            if workers.leads and job.log.report and stop.agreed is None:
                importlib.import_module("singa_cli.report")  # While the last snapshot is on its way.
    if stop.agree(workers):
        return _Ending(metadata, "interrupted", stop.agreed)
    status: Status = "stopped_early" if has_stopped_early(job, metadata.state) else "finished"
    return _Ending(metadata, status, evaluation=loop.evaluation)


def _first_tensors(run: OpenRun) -> Weights:
    if run.saved is None and run.compiled.workers.leads:
        return starting_weights(run.compiled.job, run.compiled.data, run.compiled.step.net, run.dataset.train)
    return run.take_tensors()


def _begin_folder(folder: RunFolder, job: Job, restart: bool) -> None:
    if restart:
        folder.move_aside()
    for stale in (folder.report, folder.test):
        stale.unlink(missing_ok=True)
    folder.write_job(job)


def _started(run: OpenRun, metadata: RunMetadata) -> Started:
    compiled, device, workers = run.compiled, run.compiled.device, run.compiled.workers
    if workers.link is not None:
        mode, link = compiled.job.cluster.mode, workers.link.name
        logger.info(
            "%d workers share each batch of %d, in mode %s over %s.", workers.size, metadata.batch_size, mode, link
        )
    count = sum(parameter.value.size for parameter in compiled.step.net.parameters if parameter.trainable)
    samples = len(run.dataset.train)
    return Started(run.folder.path, device.name, device.precision, count, samples, metadata.step, compiled.clock)


def _conclude(run: OpenRun, ending: _Ending, is_final: bool) -> TrainingResult:
    """Writes the report if it is due. The result is read from the folder, so it is what `singa eval` will find."""
    folder, metadata = run.folder, ending.metadata
    folder.require_held()
    trained = TrainedNet.open(folder.path) if folder.snapshots() else None
    test = _test_figures(run, trained, ending) if trained and is_final else None
    if trained and run.compiled.job.log.report and is_final and not folder.report.exists():
        _report(run, trained, ending, test)
    chosen = trained.metadata if trained else metadata
    latest = chosen.state.latest
    evaluation = latest if latest and latest.step == chosen.step else None
    return TrainingResult(
        run=folder.path,
        snapshot=trained.path if trained else None,
        snapshot_step=chosen.step,
        metrics=evaluation.metrics if evaluation else {},
        split=evaluation.split if evaluation else None,
        test_metrics=test.metrics if test else None,
        test_samples=test.samples if test else None,
        test_independent_samples=test.independent_samples if test else None,
        test_intervals=test.intervals if test else None,
        baseline=test.baseline if test else None,
        step=metadata.step,
        device=metadata.environment["device"],
        seconds=metadata.state.seconds,
        samples_per_second=metadata.step * run.compiled.setup.samples_per_step / (metadata.state.training_seconds or 1),
        status=ending.status,
        signal=ending.signal,
    )


def _test_figures(run: OpenRun, trained: TrainedNet, ending: _Ending) -> Figures | None:
    """Measured once, when the snapshot has been chosen."""
    split, step, file = run.dataset.test, trained.metadata.step, run.folder.test
    if split is None:
        return None
    if stored := stored_figures(run.folder, step):
        return stored
    done = ending.evaluation if split is run.dataset.reported else None
    evaluation, baseline = trained.evaluate(split, run.compiled.device.name, done)
    figures = figures_of(
        step, split, evaluation, baseline, judged_targets(trained.metadata.preprocessing, evaluation, split)
    )
    with suppress(SingaError), replacing(file, like=run.folder.last) as stream:  # The result must still be told.
        stream.write(figures.model_dump_json(indent=2).encode())
    return figures


def _report(run: OpenRun, trained: TrainedNet, ending: _Ending, test: Figures | None) -> None:
    from singa_cli.report import write_report

    try:
        evaluation = ending.evaluation or trained.evaluate(run.dataset.reported, run.compiled.device.name)[0]
        write_report(trained, run.folder, run.dataset, evaluation, ending.metadata, test, _quick_doubts(run, trained))
    except SingaError as error:  # The run itself is safe, and its result must still be told.
        logger.warning("There is no report. %s", error)


def _quick_doubts(run: OpenRun, trained: TrainedNet) -> list[Doubt] | None:
    """Unasked only where the features are cached, so that training the job a few more times costs little."""
    seconds = USUAL_FOLDS * trained.metadata.state.training_seconds
    if run.compiled.features and seconds < _MOST_SECONDS_FOR_DOUBTS and not run.job.data.fold:
        with suppress(SingaError):
            return ranked(cross_validated(trained, run.dataset, run.compiled.device.name, USUAL_FOLDS))
    return None

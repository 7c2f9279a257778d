"""Trains, evaluates and saves until the run is finished or asked to stop."""

import logging
import math
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from singa.engine.arrays import Weights
from singa.engine.formats.snapshot import Snapshot
from singa.engine.trainer.evaluation import Evaluation, evaluate
from singa.engine.trainer.predictor import Predictor
from singa.engine.trainer.trainer import DivergedError, Trainer
from singa_cli.store.log import MetricsLog
from singa_cli.store.metadata import Result, RunMetadata
from singa_cli.training.best import has_stopped_early, judge, with_thresholds
from singa_cli.training.compiled_job import CompiledJob
from singa_cli.training.drawing import SHEET_SAMPLES, Drawer
from singa_cli.training.events import Observer
from singa_cli.training.journal import Journal
from singa_cli.training.saver import Saver
from singa_cli.training.signals import StopRequest

logger = logging.getLogger(__name__)

_SHEETS = 10


class TrainingLoop:
    """It advances `metadata`, which describes the device's state at every save. Every worker runs it, in step."""

    def __init__(self, compiled: CompiledJob, metadata: RunMetadata, tensors: Weights, started: float) -> None:
        self._compiled, self._job, self.metadata = compiled, compiled.job, metadata
        assert compiled.reported is not None
        self._split, self._workers = compiled.reported, compiled.workers
        if compiled.features:
            compiled.features.compute(tensors, compiled.workers)
        self._trainer = Trainer(compiled.step, compiled.plan, compiled.feed, tensors)
        with self._workers.loading():
            self._predictor = Predictor(compiled.inference, lender=self._trainer.executable)
            self._drawer = Drawer.of(compiled.setup, compiled.data, compiled.device, SHEET_SAMPLES)
        self._epochs_a_sheet = math.ceil(compiled.clock.total_steps / compiled.clock.steps_per_epoch / _SHEETS)
        self._origin = started - metadata.state.seconds
        self._saved_at = time.perf_counter()
        self.evaluation: Evaluation | None = None
        """Of the snapshot that `singa eval` would load, if this process has evaluated that."""

    def run(self, log: MetricsLog, saver: Saver, stop: StopRequest, observer: Observer, sheets: Path) -> None:
        """The last snapshot may still be on its way when this returns."""
        metadata = self.metadata
        journal = Journal(self._compiled, log, metadata.state, metadata.step, observer)
        # A signal may have cut an evaluation short, and a run of no steps has only this one.
        if self._evaluation_is_due():
            self._save(saver, journal, is_best=self._evaluate(journal, stop))
        if self._must_end(stop):
            return
        bursts = self._trainer.run(
            metadata.step, self._compiled.clock.total_steps, self._job.snapshot.every_steps, stop
        )
        with closing(bursts):
            mark = time.perf_counter()
            for burst in bursts:
                metadata.step, earlier, mark = burst.steps.stop, mark, time.perf_counter()
                journal.add_burst(burst, mark - earlier)
                if not burst.is_settled:
                    continue
                is_best, paused = False, time.perf_counter()
                if self._evaluation_is_due():
                    is_best = self._evaluate(journal, stop)
                    mark += time.perf_counter() - paused
                if self._drawer and self._ends_epochs(self._epochs_a_sheet):
                    weights = self._trainer.state.tensors(weights_only=True)
                    self._workers.lead(partial(self._drawer.write_sheet, sheets, metadata.step, weights))
                saver.check()
                ends = self._must_end(stop)
                if ends or is_best or self._save_is_due():
                    self._save(saver, journal, is_best)
                if ends:
                    break

    def _must_end(self, stop: StopRequest) -> bool:
        return stop.agree(self._workers) or has_stopped_early(self._job, self.metadata.state)

    def _ends_epochs(self, count: int) -> bool:
        """Whether this step ends the run, or a multiple of `count` epochs."""
        step, clock = self.metadata.step, self._compiled.clock
        return step >= clock.total_steps or (step > 0 and count > 0 and step % (count * clock.steps_per_epoch) == 0)

    def _evaluation_is_due(self) -> bool:
        latest = self.metadata.state.latest
        every = self._job.evaluation.every_epochs
        if every is None:
            every = 0 if self._split.name == "train" else 1
        return self._ends_epochs(every) and (latest is None or latest.step != self.metadata.step)

    def _save_is_due(self) -> bool:
        spec = self._job.snapshot
        return (
            self._ends_epochs(spec.every_epochs)
            or (spec.every_steps is not None and self.metadata.step % spec.every_steps == 0)
            or any(self._workers.all_gather(time.perf_counter() - self._saved_at >= 60 * spec.every_minutes))
        )

    def _evaluate(self, journal: Journal, stop: StopRequest) -> bool:
        """Says whether this is the best result so far. A request to stop leaves the evaluation for the next start."""
        setup, state = self._compiled.setup, self.metadata.state
        self._predictor.load(self._trainer.state.tensors(weights_only=True))
        evaluation = self._gathered_evaluation(stop)
        if evaluation and self._job.evaluation.threshold == "auto":
            evaluation = with_thresholds(evaluation, self.metadata)
        metrics = self._workers.lead(lambda: evaluation.metrics if evaluation else None)
        if metrics is None:
            return False
        if not all(map(math.isfinite, metrics.values())):
            raise DivergedError(f"The {self._split.name} loss is not finite", self.metadata.step)
        result = Result(step=self.metadata.step, split=self._split.name, metrics=metrics)
        is_best = judge(self._job, setup, state, result, self._compiled.clock)
        if is_best or state.best is None:
            self.evaluation = evaluation
        journal.add_evaluation(result, is_best)
        if has_stopped_early(self._job, state):
            logger.info("Stopping early: the last %d evaluations brought no improvement.", state.stale_evaluations)
        return is_best

    def _gathered_evaluation(self, stop: StopRequest) -> Evaluation | None:
        """Each worker runs the net on its share of the split. Only the leader gets the whole, if none was stopped."""
        split, share = self._split, self._workers.share(len(self._split))
        parts = []
        if share:
            batches = split.batches(self._predictor.batch_size, share)
            # Every worker has the heads, and a plug-in's might not survive the way.
            parts = [replace(evaluate(self._predictor, batches, split.targets, share, stop), heads=())]
        parts = [part for theirs in self._workers.gather(parts) for part in theirs]
        if sum(part.tally.samples for part in parts) < len(split):
            return None
        return Evaluation.joined(self._compiled.setup.heads, parts)

    def _save(self, saver: Saver, journal: Journal, is_best: bool) -> None:
        saver.wait()  # So that only one copy of the tensors is in memory.
        self._saved_at = time.perf_counter()
        journal.store_in(self.metadata.state)
        self.metadata.state.seconds = self._saved_at - self._origin
        tensors = self._trainer.state.tensors()
        if self._workers.leads:
            saver.save(Snapshot(tensors, self.metadata.facts()), is_best)

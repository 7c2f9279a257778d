"""Trains, evaluates and saves until the run is finished or asked to stop."""

import logging
import math
import time
from contextlib import closing
from dataclasses import replace

import numpy as np

from singa.datasets.dataset import Dataset
from singa.engine.arrays import Array, Weights
from singa.engine.formats.snapshot import Snapshot
from singa.engine.trainer.evaluation import Evaluation
from singa.engine.trainer.predictor import Predictor
from singa.engine.trainer.trainer import DivergedError, Trainer
from singa_cli.preparation import Prepared
from singa_cli.runs.events import Observer
from singa_cli.runs.journal import Journal
from singa_cli.runs.judging import has_stopped_early, judge
from singa_cli.runs.log import MetricsLog
from singa_cli.runs.record import Record, Result
from singa_cli.runs.saver import Saver
from singa_cli.runs.signals import StopRequest
from singa_cli.trained import reported_split, split_outputs

logger = logging.getLogger(__name__)


class TrainingLoop:
    """It advances `record`, which describes the device's state at every save. Every worker runs it, in step."""

    def __init__(self, prepared: Prepared, dataset: Dataset, record: Record, tensors: Weights, started: float) -> None:
        self._prepared, self._job, self.record = prepared, prepared.job, record
        self._split, self._workers = reported_split(dataset), prepared.workers
        self._trainer = Trainer(prepared.step, prepared.plan, prepared.feed, tensors)
        with self._workers.loading():
            self._predictor = Predictor(prepared.inference, lender=self._trainer.executable)
        self._origin = started - record.standing.seconds
        self._saved_at = time.perf_counter()
        self.evaluation: Evaluation | None = None
        """Of the snapshot that `singa eval` would load, if this process has evaluated that."""

    def run(self, log: MetricsLog, saver: Saver, stop: StopRequest, observer: Observer) -> None:
        """The last snapshot may still be on its way when this returns."""
        record = self.record
        journal = Journal(self._prepared, log, record.standing, record.step, observer)
        # A signal may have cut an evaluation short, and a run of no steps has only this one.
        if self._evaluation_is_due():
            self._save(saver, journal, is_best=self._evaluate(journal, stop))
        if self._must_end(stop):
            return
        bursts = self._trainer.run(record.step, self._prepared.clock.total_steps, self._job.snapshot.every_steps, stop)
        with closing(bursts):
            mark = time.perf_counter()
            for burst in bursts:
                record.step, earlier, mark = burst.steps.stop, mark, time.perf_counter()
                journal.add_burst(burst, mark - earlier)
                if not burst.is_settled:
                    continue
                is_best, paused = False, time.perf_counter()
                if self._evaluation_is_due():
                    is_best = self._evaluate(journal, stop)
                    mark += time.perf_counter() - paused
                saver.check()
                ends = self._must_end(stop)
                if ends or is_best or self._save_is_due():
                    self._save(saver, journal, is_best)
                if ends:
                    break

    def _must_end(self, stop: StopRequest) -> bool:
        return stop.agree(self._workers) or has_stopped_early(self._job, self.record.standing)

    def _ends_epochs(self, count: int) -> bool:
        """Whether this step ends the run, or a multiple of `count` epochs."""
        step, clock = self.record.step, self._prepared.clock
        return step >= clock.total_steps or (step > 0 and count > 0 and step % (count * clock.steps_per_epoch) == 0)

    def _evaluation_is_due(self) -> bool:
        latest = self.record.standing.latest
        every = self._job.evaluation.every_epochs
        if every is None:
            every = 0 if self._split.name == "train" else 1
        return self._ends_epochs(every) and (latest is None or latest.step != self.record.step)

    def _save_is_due(self) -> bool:
        spec = self._job.snapshot
        return (
            self._ends_epochs(spec.every_epochs)
            or (spec.every_steps is not None and self.record.step % spec.every_steps == 0)
            or any(self._workers.all_gather(time.perf_counter() - self._saved_at >= 60 * spec.every_minutes))
        )

    def _evaluate(self, journal: Journal, stop: StopRequest) -> bool:
        """Says whether this is the best result so far. A request to stop leaves the evaluation for the next start."""
        lesson, standing = self._prepared.lesson, self.record.standing
        self._predictor.load(self._trainer.state.tensors(weights_only=True))
        evaluation = self._gathered_evaluation(stop)
        metrics = self._workers.lead(lambda: evaluation.metrics if evaluation else None)
        if metrics is None:
            return False
        if not all(map(math.isfinite, metrics.values())):
            raise DivergedError(f"The {self._split.name} loss is not finite", self.record.step)
        result = Result(step=self.record.step, split=self._split.name, metrics=metrics)
        is_best = judge(self._job, lesson, standing, result)
        if is_best or standing.best is None:
            self.evaluation = evaluation
        journal.add_evaluation(result, is_best)
        if has_stopped_early(self._job, standing):
            logger.info("Stopping early: the last %d evaluations brought no improvement.", standing.stale_evaluations)
        return is_best

    def _gathered_evaluation(self, stop: StopRequest) -> Evaluation | None:
        """Each worker runs the net on its share of the split. Only the leader gets the whole, if none was stopped."""
        split, share = self._split, self._workers.share(len(self._split))
        own = replace(split, rows=split.rows[share.start : share.stop], targets=None)
        gathered = self._workers.gather(split_outputs(self._predictor, own, stop) if share else None)
        parts: list[Array] = [part for part in gathered if part is not None]
        if sum(map(len, parts)) < len(split):
            return None
        assert split.targets is not None
        return Evaluation(self._prepared.lesson, np.concatenate(parts), split.targets)

    def _save(self, saver: Saver, journal: Journal, is_best: bool) -> None:
        saver.wait()  # So that only one copy of the tensors is in memory.
        self._saved_at = time.perf_counter()
        journal.store_in(self.record.standing)
        self.record.standing.seconds = self._saved_at - self._origin
        tensors = self._trainer.state.tensors()
        if self._workers.leads:
            saver.save(Snapshot(tensors, self.record.model_dump(mode="json")), is_best)

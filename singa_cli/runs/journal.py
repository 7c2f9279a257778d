"""Turns a run's bursts and evaluations into log lines and events."""

import itertools
import time

from singa.engine.metrics import Tally
from singa.engine.trainer.trainer import Burst
from singa_cli.preparation import Prepared
from singa_cli.runs.events import Evaluated, Logged, Observer, Progressed
from singa_cli.runs.log import MetricsLog
from singa_cli.runs.record import Result, Standing, StoredTally


class Journal:
    """Lines fall on fixed steps, so a resumed run's log is the undisturbed run's."""

    def __init__(self, prepared: Prepared, log: MetricsLog, standing: Standing, step: int, observer: Observer) -> None:
        self._prepared, self._log, self._observer = prepared, log, observer
        self._epoch, self._line = standing.epoch_tally.restore(), standing.line_tally.restore()
        self._first_step, self._started = step, time.perf_counter()
        self._earlier_seconds, self._seconds, self._waited = standing.training_seconds, 0.0, 0.0

    def add_burst(self, burst: Burst, seconds: float) -> None:
        """`seconds` is all the time since the last burst, less any evaluation."""
        step, clock, every = self._prepared.step, self._prepared.clock, self._prepared.job.log.every_steps
        self._seconds, self._waited = self._seconds + seconds, self._waited + burst.waited_seconds
        start, stop = burst.steps.start, burst.steps.stop
        ends_epoch = stop % clock.steps_per_epoch == 0 or stop == clock.total_steps
        for first, last in itertools.pairwise([start, *range(start - start % every + every, stop, every), stop]):
            tally = burst.tally(step, range(first, last))
            self._epoch, self._line = self._epoch + tally, self._line + tally
            if last % every == 0 or (last == stop and ends_epoch):
                # The last digits of a sum depend on where the bursts happened to end.
                figures = {
                    label: float(f"{mean:.8g}") for label, mean in self._line.values(step.lesson.metrics).items()
                }
                figures["learning_rate"] = step.updater.rate(last - 1)
                self._write(last, "train", figures)
                self._line = Tally()
        done = stop - self._first_step
        progressed = Progressed(
            stop,
            self._epoch.values(step.lesson.metrics),
            step.updater.rate(stop - 1),
            samples_per_second=done * step.lesson.samples_per_step / self._seconds,
            seconds_left=(time.perf_counter() - self._started) / done * (clock.total_steps - stop),
            waiting_share=self._waited / self._seconds,
            ends_epoch=ends_epoch,
        )
        self._observer(progressed)
        if stop % clock.steps_per_epoch == 0:
            self._epoch = Tally()

    def add_evaluation(self, result: Result, is_best: bool) -> None:
        # "train" already names the running figures of the training batches.
        self._write(result.step, "train_evaluation" if result.split == "train" else result.split, result.metrics)
        self._observer(Evaluated(result, is_best))

    def _write(self, step: int, split: str, figures: dict[str, float]) -> None:
        entry = {
            "step": step,
            "epoch": round(step / self._prepared.clock.steps_per_epoch, 4),
            "split": split,
            **figures,
        }
        self._log.append(entry)
        self._observer(Logged(entry))

    def store_in(self, standing: Standing) -> None:
        standing.epoch_tally, standing.line_tally = StoredTally.of(self._epoch), StoredTally.of(self._line)
        standing.log_lines, standing.training_seconds = self._log.lines, self._earlier_seconds + self._seconds

"""Turns a run's bursts and evaluations into log lines and events."""

import itertools
import logging
import time

from singa.engine.text import number_text
from singa.engine.trainer.heads import Tally
from singa.engine.trainer.trainer import StepResults
from singa_cli.store.log import MetricsLog
from singa_cli.store.metadata import Result, RunState, StoredTally
from singa_cli.training.compiled_job import CompiledJob
from singa_cli.training.events import Evaluated, Logged, Observer, Progressed

logger = logging.getLogger(__name__)

DIVERGED_FACTOR = 10


class Journal:
    """Lines fall on fixed steps, so a resumed run's log is the undisturbed run's."""

    def __init__(self, compiled: CompiledJob, log: MetricsLog, state: RunState, step: int, observer: Observer) -> None:
        self._compiled, self._log, self._observer = compiled, log, observer
        self._epoch, self._line = state.epoch_tally.restore(), state.line_tally.restore()
        self._first_loss = state.first_loss
        self._first_step, self._started = step, time.perf_counter()
        self._earlier_seconds, self._seconds, self._waited = state.training_seconds, 0.0, 0.0

    def add_burst(self, burst: StepResults, seconds: float) -> None:
        """`seconds` is all the time since the last burst, less any evaluation."""
        step, clock, every = self._compiled.step, self._compiled.clock, self._compiled.job.log.every_steps
        self._seconds, self._waited = self._seconds + seconds, self._waited + burst.waited_seconds
        start, stop = burst.steps.start, burst.steps.stop
        if not start:
            self._first_loss = burst.tally(step, range(1)).values(step.setup.heads)["loss"]
        ends_epoch = stop % clock.steps_per_epoch == 0 or stop == clock.total_steps
        for first, last in itertools.pairwise([start, *range(start - start % every + every, stop, every), stop]):
            tally = burst.tally(step, range(first, last))
            self._epoch, self._line = self._epoch + tally, self._line + tally
            if last % every == 0 or (last == stop and ends_epoch):
                # The last digits of a sum depend on where the bursts happened to end.
                figures = {label: float(f"{mean:.8g}") for label, mean in self._line.values(step.setup.heads).items()}
                figures["learning_rate"] = step.updater.rate(last - 1)
                self._write(last, "train", figures)
                self._line = Tally()
        done = stop - self._first_step
        progressed = Progressed(
            stop,
            self._epoch.values(step.setup.heads),
            step.updater.rate(stop - 1),
            samples_per_second=done * step.setup.samples_per_step / self._seconds,
            training_seconds=self._earlier_seconds + self._seconds,
            seconds_left=(time.perf_counter() - self._started) / done * (clock.total_steps - stop),
            waiting_share=self._waited / self._seconds,
            ends_epoch=ends_epoch,
        )
        self._observer(progressed)
        if stop == clock.total_steps:
            self._warn_if_diverged(progressed.metrics["loss"])
        if stop % clock.steps_per_epoch == 0:
            self._epoch = Tally()

    def _warn_if_diverged(self, loss: float) -> None:
        # A net that starts from good weights may begin near 0.
        if self._first_loss is not None and loss > DIVERGED_FACTOR * max(self._first_loss, 1):
            message = "Training diverged: the loss went from %s to %s. Try a lower updater.learning_rate, or a warm-up."
            logger.warning(message, number_text(self._first_loss), number_text(loss))

    def add_evaluation(self, result: Result, is_best: bool) -> None:
        # "train" already names the running figures of the training batches.
        self._write(result.step, "train_evaluation" if result.split == "train" else result.split, result.metrics)
        self._observer(Evaluated(result, is_best))

    def _write(self, step: int, split: str, figures: dict[str, float]) -> None:
        entry = {
            "step": step,
            "epoch": round(step / self._compiled.clock.steps_per_epoch, 4),
            "split": split,
            **figures,
        }
        self._log.append(entry)
        self._observer(Logged(entry))

    def store_in(self, state: RunState) -> None:
        state.epoch_tally, state.line_tally = StoredTally.of(self._epoch), StoredTally.of(self._line)
        state.first_loss, state.log_bytes = self._first_loss, self._log.bytes
        state.log_lines, state.training_seconds = self._log.lines, self._earlier_seconds + self._seconds

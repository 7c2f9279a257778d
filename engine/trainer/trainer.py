"""Replays the training step over batches."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Device, Reading
from singa.engine.devices.executable import Executable, Plan
from singa.engine.errors import RunError
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Batch
from singa.engine.trainer.feed import Chunk, Feed
from singa.engine.trainer.heads import Tally
from singa.engine.trainer.state import TrainingState, stateful_values
from singa.engine.trainer.step import Stage, TrainingStep

BURST_SECONDS = 0.1
"""How long the device runs before the host looks at the results."""
MOST_UNSETTLED_SECONDS = 1


@dataclass(frozen=True)
class StepResults:
    """Steps that ran in one go."""

    steps: range
    results: dict[Value, Array]
    """What the device recorded of this worker's samples, with a row for each pass."""
    waited_seconds: float
    """How long the device stood waiting for their data."""
    is_settled: bool
    """The device is idle, and its state is that of `steps.stop`. Otherwise it is at work on the next burst."""

    def tally(self, step: TrainingStep, steps: range) -> Tally:
        """The sums over some of these steps, and over all workers, who must all ask."""
        passes = step.setup.passes
        part = slice((steps.start - self.steps.start) * passes, (steps.stop - self.steps.start) * passes)
        results = {value: rows[part] for value, rows in self.results.items()}
        sums = {label: total for head in step.heads for label, total in head.sums(results).items()}
        own = Tally(len(steps) * passes * len(step.exchange.places), sums)
        first, *others = step.workers.all_gather(own)
        return sum(others, first)


@dataclass(frozen=True)
class _Launched:
    """A burst whose results are on their way."""

    steps: range
    readings: dict[Value, Reading]
    waited_seconds: float
    started: float


class DivergedError(RunError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"{what} at step {step:,}, so training stopped. No snapshot was replaced.\n"
            "Try a lower updater.learning_rate, a warm-up, "
            "`updater.constraint: {type: clip_global_norm, threshold: 1}`, or `data.normalize: auto`."
        )


def plan_step(step: TrainingStep, device: Device) -> Plan[Stage]:
    return Plan(device, step.graphs, also=stateful_values(step))


class Trainer:
    def __init__(self, step: TrainingStep, plan: Plan[Stage], feed: Feed, tensors: Weights) -> None:
        self.step, self._feed = step, feed
        with step.workers.loading():
            self.executable = Executable(plan)
        self.state = TrainingState(step, self.executable, tensors)
        if feed.resident is not None:
            self._store(feed.resident)
        self._steps_per_burst, self._collected_at = 1, 0.0

    def run(
        self,
        first_step: int,
        stop_step: int,
        pause_every: int | None = None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> Generator[StepResults, None, None]:
        """A burst ends settled at each epoch's end, at multiples of `pause_every`, and once `interrupted` says so.

        Several workers must stop at the same step, so they finish the burst that they have agreed on.
        """
        workers, is_asynchronous = self.step.workers, self.executable.device.asynchronous
        periods = [period for period in (self._feed.steps_per_epoch, pause_every, stop_step) if period]
        with closing(self._feed.chunks(first_step, stop_step, self.step.steps_ahead)) as chunks:
            chunk, waited = self._upload_next(chunks)
            step, settled_at = first_step, time.perf_counter()
            earlier: _Launched | None = None
            while chunk is not None:
                chunk_end, pause = chunk.steps.stop, min((step // one + 1) * one for one in periods)
                stop = min(workers.all_gather(min(chunk_end, pause, step + self._steps_per_burst)))
                latest = self._launch(chunk, range(step, stop), waited, interrupted)
                step, waited = latest.steps.stop, 0
                if step == chunk_end and is_asynchronous:
                    chunk, waited = self._upload_next(chunks, latest)
                if earlier is not None:
                    yield self._collect(earlier, is_settled=False)
                is_due = interrupted() or time.perf_counter() - settled_at >= MOST_UNSETTLED_SECONDS
                settles = step == pause or not is_asynchronous or any(workers.all_gather(is_due))
                earlier = None if settles else latest
                if settles:
                    yield self._collect(latest, is_settled=True)
                    settled_at = time.perf_counter()
                if step == chunk_end and not is_asynchronous:
                    chunk, waited = self._upload_next(chunks)

    def _upload_next(self, chunks: Iterator[Chunk], running: _Launched | None = None) -> tuple[Chunk | None, float]:
        """The next chunk, now on the device, and how long that took if it left the device idle."""
        started = time.perf_counter()
        chunk = next(chunks, None)
        if chunk is None:
            return None, 0
        step, setup = self.step, self.step.setup
        contents = step.batch.contents(chunk) | {
            step.position: step.positions(chunk.steps),
            step.updater.row: step.updater.coefficient_table(chunk.steps).repeat(setup.passes, axis=0),
        }
        for row, content in contents.items():
            self.executable.write(step.tables.of[row], content.reshape(-1, *row.shape))
        if chunk.samples is not None:
            self._store(chunk.samples)
        self.rewind()
        is_idle = running is None or all(reading.has_arrived() for reading in running.readings.values())
        return chunk, time.perf_counter() - started if is_idle else 0

    def _store(self, samples: Batch) -> None:
        for name, store in self.step.batch.stores.items():
            self.executable.write(store, samples[name])

    def rewind(self) -> None:
        """Points the next step at the tables' first row."""
        self.executable.write(self.step.tables.cursor, np.zeros(1, np.int32))

    def _launch(self, chunk: Chunk, steps: range, waited: float, interrupted: Callable[[], bool]) -> _Launched:
        """At least one of the steps."""
        started, passes = time.perf_counter(), self.step.setup.passes
        for step in steps:
            for stage in self.step.stages(step, chunk.lengths[step - chunk.steps.start] if chunk.lengths else None):
                self.executable.replay(stage)
            if self.step.workers.size == 1 and interrupted():
                break
        rows = range((steps.start - chunk.steps.start) * passes, (step + 1 - chunk.steps.start) * passes)
        readings = {value: self.executable.start_read(self.step.tables.of[value], rows) for value in self.step.recorded}
        return _Launched(range(steps.start, step + 1), readings, waited, started)

    def _collect(self, launched: _Launched, is_settled: bool) -> StepResults:
        steps, results = launched.steps, {value: reading.result() for value, reading in launched.readings.items()}
        started, self._collected_at = max(launched.started, self._collected_at), time.perf_counter()
        self._steps_per_burst = max(1, int(BURST_SECONDS * len(steps) / (self._collected_at - started)))
        losses = np.hstack([results[head.loss].reshape(len(steps), -1) for head in self.step.heads])
        finite = np.all(self.step.workers.all_gather(np.isfinite(losses).all(axis=1)), axis=0)
        if not finite.all():
            raise DivergedError("The loss is not finite", steps[int(finite.argmin())] + 1)
        return StepResults(steps, results, launched.waited_seconds, is_settled)

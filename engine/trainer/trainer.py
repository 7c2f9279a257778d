"""Replays the training step over batches."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Device
from singa.engine.devices.executable import Executable, Plan
from singa.engine.errors import RunError
from singa.engine.metrics import Outcomes, Tally
from singa.engine.trainer.feed import Chunk, Feed
from singa.engine.trainer.state import TrainingState, stateful_values
from singa.engine.trainer.step import Stage, TrainingStep

BURST_SECONDS = 0.1
"""How long the device runs before the host looks at the results."""


@dataclass(frozen=True)
class Burst:
    """Steps that ran in one go. When it is reported, the device is idle and its state is that of `steps.stop`."""

    steps: range
    losses: Array
    """(steps, samples): the loss of each of this worker's samples."""
    outputs: Array
    targets: Array
    waited_seconds: float
    """How long the device stood waiting for their data."""

    def tally(self, step: TrainingStep, steps: range) -> Tally:
        """The sums over some of these steps, and over all workers, who must all ask."""
        part = slice(steps.start - self.steps.start, steps.stop - self.steps.start)
        outputs, targets = (rows[part].reshape(-1, rows.shape[-1]) for rows in (self.outputs, self.targets))
        own = Tally.of(step.lesson.metrics, Outcomes(outputs, targets, step.lesson.data), self.losses[part])
        first, *others = step.workers.all_gather(own)
        return sum(others, first)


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
        self.executable = Executable(plan)
        self.state = TrainingState(step, self.executable, tensors)
        if feed.resident is not None:
            self.executable.write(step.intake.store, feed.resident)
        self._steps_per_burst = 1

    def run(
        self,
        first_step: int,
        stop_step: int,
        pause_every: int | None = None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> Generator[Burst, None, None]:
        """A burst ends at each epoch's end, at multiples of `pause_every`, and as soon as `interrupted` says so.

        Several workers must stop at the same step, so they finish the burst that they have agreed on.
        """
        workers = self.step.workers
        with closing(self._feed.chunks(first_step, stop_step, self.step.steps_ahead)) as chunks:
            chunk, waited = self._upload_next(chunks)
            step = first_step
            while chunk is not None:
                current, chunk_end = chunk, chunk.first_step + chunk.steps
                stop = min(chunk_end, step + self._steps_per_burst)
                if pause_every:
                    stop = min(stop, (step // pause_every + 1) * pause_every)
                stop = min(workers.all_gather(stop))
                started = time.perf_counter()
                steps = self._launch(range(step, stop), interrupted if workers.size == 1 else lambda: False)
                # A device that works in the background gets its next chunk meanwhile.
                overlaps = steps.stop == chunk_end and self.executable.device.asynchronous
                if overlaps:
                    chunk, fetching = self._upload_next(chunks)
                launched = time.perf_counter()
                burst = self._collect(current, steps, waited)
                finished = time.perf_counter()
                self._steps_per_burst = max(1, int(BURST_SECONDS * len(steps) / (finished - started)))
                # If the results were there at once, it was the data that held the device up.
                step, waited = steps.stop, fetching if overlaps and finished - launched < 0.02 * fetching else 0
                yield burst
                if step == chunk_end and not overlaps:
                    chunk, waited = self._upload_next(chunks)

    def _upload_next(self, chunks: Iterator[Chunk]) -> tuple[Chunk | None, float]:
        """The next chunk, now on the device, and how long that took."""
        started = time.perf_counter()
        chunk = next(chunks, None)
        if chunk is None:
            return None, 0
        step, lesson = self.step, self.step.lesson
        steps = range(chunk.first_step, chunk.first_step + chunk.steps)
        mean_targets = chunk.target_totals[:, None] / lesson.samples_per_step
        contents = {
            step.placements: chunk.placements,
            step.partners: chunk.partners,
            step.mixtures: chunk.mixtures,
            step.targets: lesson.loss.prepare(chunk.targets, mean_targets, lesson.data),
            step.position: step.positions(steps),
            step.updater.row: step.updater.coefficient_table(steps).repeat(lesson.passes, axis=0),
        }
        for row, content in contents.items():
            if content is not None:
                self.executable.write(step.tables.of[row], content.reshape(-1, *row.shape))
        if chunk.samples is not None:
            self.executable.write(step.intake.store, chunk.samples)
        self.rewind()
        return chunk, time.perf_counter() - started

    def rewind(self) -> None:
        """Points the next step at the tables' first row."""
        self.executable.write(self.step.tables.cursor, np.zeros(1, np.int32))

    def _launch(self, steps: range, interrupted: Callable[[], bool]) -> range:
        """Returns the steps that were launched: at least one."""
        for step in steps:
            for stage in self.step.stages(step):
                self.executable.replay(stage)
            if interrupted():
                break
        return range(steps.start, step + 1)

    def _collect(self, chunk: Chunk, steps: range, waited: float) -> Burst:
        first, stop, passes = steps.start - chunk.first_step, steps.stop - chunk.first_step, self.step.lesson.passes
        targets = chunk.targets[first:stop]
        outputs, terms = (
            self.executable.read(self.step.tables.of[row], range(first * passes, stop * passes)).reshape(targets.shape)
            for row in (self.step.net.output, self.step.losses)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            losses = terms.sum(axis=-1)
        finite = np.all(self.step.workers.all_gather(np.isfinite(losses).all(axis=1)), axis=0)
        if not finite.all():
            raise DivergedError("The loss is not finite", steps[int(finite.argmin())] + 1)
        return Burst(steps, losses, outputs, targets, waited)

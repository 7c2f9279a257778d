"""`singa check --find-rate`: a short trial in which the rate rises until the loss does."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from singa.datasets.sources.builtin import Progress
from singa.engine.errors import RunError, UserError
from singa.engine.progress import tracked
from singa.engine.trainer.spec import TrainSpec
from singa.engine.trainer.trainer import DivergedError, Trainer
from singa.engine.updater.schedules import Clock, Schedule
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.training.compiled_job import check_before_download, compile_job, device_for, require_memory
from singa_cli.training.first_weights import starting_weights
from singa_cli.training.job_data import open_job_data

STEPS, DECADES_BELOW, DECADES_ABOVE = 200, 3.5, 3.5
"""Around the optimizer's default rate, as the job's own may be far off."""
_SMOOTHED_STEPS, _BLOWN_UP, _BACK_OFF = 11, 3, 8


@dataclass(frozen=True)
class RateTrial:
    learning_rate: float
    rates: list[float]
    losses: list[float]
    """Smoothed over neighbouring steps."""


class _Rising(Schedule):
    def factor(self, step: int, clock: Clock) -> float:
        return float(10 ** ((DECADES_BELOW + DECADES_ABOVE) * step / STEPS - DECADES_BELOW))


def find_rate(loaded: LoadedJob, progress: Progress | None = None) -> RateTrial:
    with loaded.locating():
        check_before_download(job := loaded.job)
        device = device_for(job)
        dataset = open_job_data(job, None, progress, device)
        if not dataset.preprocessing.targets[0].has_answers:
            raise UserError("A GAN's loss does not fall as it learns, so it shows no rate.", ("net",))
        compiled = compile_job(_rising(job), dataset, device)
        require_memory(compiled)
        step, weights = compiled.step, starting_weights(job, compiled.data, compiled.step.net, dataset.train)
        if compiled.features:
            compiled.features.compute(weights)
    losses: list[float] = []
    bursts = Trainer(step, compiled.plan, compiled.feed, weights).run(0, STEPS, pause_every=5)
    with closing(bursts), suppress(DivergedError):
        for burst in tracked(bursts, "Trying rates", STEPS, lambda burst: len(burst.steps)):
            losses += (burst.tally(step, range(at, at + 1)).values(step.setup.heads)["loss"] for at in burst.steps)
            if np.median(losses[-_SMOOTHED_STEPS:]) > _BLOWN_UP * np.median(losses[:_SMOOTHED_STEPS]):
                break
    return _suggested([step.updater.rate(at) for at in range(len(losses))], losses)


def _rising(job: Job) -> Job:
    """Groups keep their rates in proportion."""
    updater = job.updater
    usual = type(updater).model_fields["learning_rate"].default
    groups = []
    for group in updater.groups or ():
        if own := group.optimizer:
            own = own.model_copy(update={"learning_rate": own.learning_rate * usual / (updater.learning_rate or usual)})
        groups.append(group.model_copy(update={"schedule": None, "optimizer": own}))
    rising = updater.model_copy(
        update={"learning_rate": usual, "schedule": _Rising.model_construct(), "groups": groups or None}
    )
    return job.model_copy(update={"updater": rising, "train": TrainSpec(steps=STEPS)})


def _suggested(rates: list[float], losses: list[float]) -> RateTrial:
    """The loss lags the rate, and a run needs a margin, so it lies well before the lowest point."""
    reach = _SMOOTHED_STEPS // 2
    smooth = np.array([np.mean(losses[max(0, at - reach) : at + reach + 1]) for at in range(len(losses))])
    start = losses[: 3 * _SMOOTHED_STEPS]
    if not losses or smooth.min() > np.mean(start) - np.std(start):
        raise RunError("The loss did not fall at any rate. Check the labels and the net, or try a larger batch.")
    # On a flat floor, the first rate that reaches it.
    lowest = int(np.argmax(smooth <= smooth.min() + 0.03 * (np.mean(start) - smooth.min())))
    rate = rates[lowest] / _BACK_OFF
    return RateTrial(round(rate, 1 - math.floor(math.log10(rate))), rates, smooth.tolist())

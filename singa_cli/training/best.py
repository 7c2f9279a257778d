"""Picking the best snapshot, and deciding to stop early. Only validation results count."""

from singa.engine.trainer.step import TrainingSetup
from singa.engine.updater.schedules import Clock
from singa_cli.job.spec import Job
from singa_cli.store.metadata import Result, RunState
from singa_cli.training.heads import directions


def judge(job: Job, setup: TrainingSetup, state: RunState, result: Result, clock: Clock) -> bool:
    """Records the result, and says whether it is the best so far."""
    state.latest = result
    if result.split != "validation":
        return False
    signs = directions(setup.heads)
    label = job.snapshot.best_metric or next(iter(signs))
    label = label if label in result.metrics else "loss"  # No validation sample has that target.

    def gain(over: Result | None) -> float:
        return float("inf") if over is None else signs[label] * (result.metrics[label] - over.metrics[label])

    if gain(state.to_beat) > (job.train.early_stopping.min_change if job.train.early_stopping else 0):
        state.to_beat, state.stale_evaluations = result, 0
    elif result.step > job.updater.warmup_steps(clock):
        state.stale_evaluations += 1
    # A small validation set often ties on accuracy. The loss then tells the better net.
    best = state.best
    if best is None or (gain(best), best.metrics["loss"] - result.metrics["loss"]) > (0, 0):
        state.best = result
    return state.best is result


def has_stopped_early(job: Job, state: RunState) -> bool:
    stopping = job.train.early_stopping
    return stopping is not None and state.stale_evaluations >= stopping.patience

"""Picking the best snapshot and the threshold, and deciding to stop early. Only validation results count."""

from dataclasses import replace

from singa.engine.trainer.evaluation import Evaluation
from singa.engine.trainer.step import TrainingSetup
from singa.engine.updater.schedules import Clock
from singa_cli.job.spec import Job
from singa_cli.store.metadata import Result, RunMetadata, RunState
from singa_cli.training.heads import deciding_label, directions


def judge(job: Job, setup: TrainingSetup, state: RunState, result: Result, clock: Clock) -> bool:
    """Records the result, and says whether it is the best so far."""
    state.latest = result
    if result.split != "validation":
        return False
    signs, label = directions(setup.heads), deciding_label(job, setup.heads)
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


def with_thresholds(evaluation: Evaluation, metadata: RunMetadata) -> Evaluation:
    """Chooses them on that evaluation, and puts them into the snapshots that follow."""
    data, targets = metadata.preprocessing, []
    for place, target in enumerate(data.targets):
        rankings = [one for one in evaluation.findings(place).rankings.values() if len(one.is_true)]
        targets.append(target.with_threshold(rankings[0].best_threshold()) if len(rankings) == 1 else target)
    metadata.preprocessing = data.model_copy(update={"targets": targets})
    heads = [replace(head, target=target) for head, target in zip(evaluation.heads, targets, strict=True)]
    return replace(evaluation, heads=heads)


def has_stopped_early(job: Job, state: RunState) -> bool:
    stopping = job.train.early_stopping
    return stopping is not None and state.stale_evaluations >= stopping.patience

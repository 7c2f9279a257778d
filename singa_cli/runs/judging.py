"""Picking the best snapshot, and deciding to stop early. Only validation results count."""

from singa.engine.trainer.step import Lesson
from singa_cli.job.spec import Job
from singa_cli.runs.record import Result, Standing


def judge(job: Job, lesson: Lesson, standing: Standing, result: Result) -> bool:
    """Records the result, and says whether it is the best so far."""
    standing.latest = result
    if result.split != "validation":
        return False
    directions = {metric.label: 1 if metric.higher_is_better else -1 for metric in lesson.metrics} | {"loss": -1}
    label = job.snapshot.best_metric or next(iter(directions))

    def gain(over: Result | None) -> float:
        return float("inf") if over is None else directions[label] * (result.metrics[label] - over.metrics[label])

    if gain(standing.to_beat) > (job.train.early_stopping.min_change if job.train.early_stopping else 0):
        standing.to_beat, standing.stale_evaluations = result, 0
    else:
        standing.stale_evaluations += 1
    # A small validation set often ties on accuracy. The loss then tells the better net.
    best = standing.best
    if best is None or (gain(best), best.metrics["loss"] - result.metrics["loss"]) > (0, 0):
        standing.best = result
    return standing.best is result


def has_stopped_early(job: Job, standing: Standing) -> bool:
    stopping = job.train.early_stopping
    return stopping is not None and standing.stale_evaluations >= stopping.patience

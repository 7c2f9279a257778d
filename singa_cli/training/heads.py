"""Giving each of the data's targets its loss and metrics."""

from collections.abc import Sequence

from singa.datasets.targets import Target
from singa.engine.errors import Checks, UserError, suggest
from singa.engine.nn.metrics import Metric
from singa.engine.trainer.heads import LOSS, Head
from singa_cli.job.spec import Job


def heads_of(job: Job, targets: Sequence[Target]) -> list[Head]:
    """The job's loss and metrics serve the targets that they suit, and each must suit one."""
    checks, tasks = Checks(), " or ".join(dict.fromkeys(target.task for target in targets))
    heads = [_head(job, target, f"{target.name}/" * (len(targets) > 1)) for target in targets]
    if job.loss is not None and not any(head.loss is job.loss for head in heads):
        usual = heads[0].loss.type_name
        checks.keep(UserError(f"{job.loss.type_name} does not suit {tasks} targets. Use {usual}.", ("loss",)))
    for head in heads:
        with checks.one():
            head.loss.check(head.target)
    for place, metric in enumerate(job.metrics or ()):
        if not any(metric in head.metrics for head in heads):
            suitable = (
                name for name, other in Metric.members.items() if any(one.task in other.tasks for one in targets)
            )
            message = f"{metric.type_name} does not suit {tasks} targets. These do: {', '.join(suitable)}."
            checks.keep(UserError(message, ("metrics", place)))
    labels, best = list(directions(heads)), job.snapshot.best_metric
    if best is not None and best not in labels and not checks.found:
        advice = suggest(best, labels) or f" It has {', '.join(labels)}."
        checks.keep(UserError(f"The job has no metric '{best}'.{advice}", ("snapshot", "best_metric")))
    checks.raise_any()
    return heads


def _head(job: Job, target: Target, prefix: str) -> Head:
    loss = job.loss if job.loss is not None and target.task in job.loss.tasks else target.usual_loss()
    metrics = [metric for metric in job.metrics or () if target.task in metric.tasks]
    is_usual = job.metrics is None or (job.metrics and not metrics)
    return Head(target, loss, [metric() for metric in target.usual_metrics] if is_usual else metrics, prefix)


def directions(heads: Sequence[Head]) -> dict[str, int]:
    """1 for each figure where more is better, else −1. The first is the one that picks the best snapshot by default."""
    figures = {LOSS: -1} if len(heads) > 1 else {}
    for head in heads:
        figures |= {head.prefix + metric.label: 1 if metric.higher_is_better else -1 for metric in head.metrics}
        figures[head.prefix + LOSS] = -1
    return figures


def deciding_label(job: Job, heads: Sequence[Head]) -> str:
    """The figure by which snapshots, trials and runs are ranked."""
    return job.snapshot.best_metric or next(iter(directions(heads)))

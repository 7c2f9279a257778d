"""`singa eval` from start to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from singa.datasets.pipeline.split import Split, join
from singa.datasets.sources.builtin import Progress
from singa.engine.errors import UserError
from singa.engine.trainer.evaluation import Evaluation, evaluate_outputs
from singa.engine.trainer.spec import EvaluationSpec
from singa_cli.training.ensemble import averaged, averaged_batches, open_nets
from singa_cli.training.figures import figures_of
from singa_cli.training.findings import JudgedTarget, judged_targets
from singa_cli.training.importance import importances
from singa_cli.training.trained_net import TrainedNet

MOST_CLASSES_IN_CONFUSION = 2000


@dataclass(frozen=True)
class TargetResult:
    metrics: dict[str, float]
    classes: list[str] | None = None
    per_class: dict[str, dict[str, float]] | None = None
    """Precision, recall, F1 and support by class name. `None` for regression."""
    confusion: list[list[int]] | None = None
    """A row for each true class. Only for one class a sample, and up to 2,000 classes."""
    per_value: dict[str, dict[str, float]] | None = None
    """RMSE and MAE by name, where the target is several values."""
    threshold: dict[str, float] | None = None
    """The rarer of two classes, and the probability from which it is the answer."""


@dataclass(frozen=True, kw_only=True)
class EvaluationResult(TargetResult):
    snapshot: Path
    step: int
    split: str
    samples: int
    independent_samples: int
    intervals: dict[str, tuple[float, float]]
    baseline: dict[str, float]
    """The same figures for the trivial answer."""
    per_target: dict[str, TargetResult] | None = None
    """With several targets, what is said of classes stands here."""
    importance: dict[str, float] | None = None
    """By table column, the rise of the loss when it is shuffled, where that was asked for."""


def evaluate(
    snapshot: Path,
    source: str | None,
    split_name: str | None,
    device: str | None,
    progress: Progress | None,
    single_view: bool = False,
    importance: bool = False,
) -> EvaluationResult:
    if source is not None and split_name is not None:
        raise UserError("--split picks a part of the run's own data, so it does not go with --data.")
    nets = open_nets(snapshot, source)
    if single_view:
        nets = [replace(net, job=net.job.model_copy(update={"evaluation": EvaluationSpec()})) for net in nets]
    if importance and (
        len(nets) > 1 or not any(one.places_by_column() for one in nets[0].metadata.preprocessing.inputs)
    ):
        raise UserError("--importance is for one net that reads a table's columns.")
    trained, done = nets[0], None
    if len(nets) == 1:
        split = trained.split(source, split_name, progress)
    elif split_name not in (None, "test"):
        raise UserError(f"Each fold has its own {split_name} split. Name one fold's run.")
    else:
        split, done = _over_folds(nets, source, device, progress)
    evaluation, baseline = trained.evaluate(split, device, done)
    judged = judged_targets(trained.metadata.preprocessing, evaluation, split)
    figures = figures_of(trained.metadata.step, split, evaluation, baseline, judged)
    results, has_several = {one.target.name: _result(one) for one in judged}, len(evaluation.heads) > 1
    return EvaluationResult(
        **vars(TargetResult(evaluation.metrics) if has_several else results[judged[0].target.name]),
        snapshot=trained.path if len(nets) == 1 else snapshot,
        step=trained.metadata.step,
        split=split.name,
        samples=len(split),
        independent_samples=figures.independent_samples,
        intervals=figures.intervals,
        baseline=figures.baseline,
        per_target=results if has_several else None,
        importance=importances(trained, split, device) if importance else None,
    )


def _over_folds(
    nets: Sequence[TrainedNet], source: str | None, device: str | None, progress: Progress | None
) -> tuple[Split, Evaluation]:
    """All the nets judge other data together. Of their own, each judges only its test samples."""
    splits = [net.split(source, None if source else "test", progress) for net in nets]
    streams = (net.outputs(split, device) for net, split in zip(nets, splits, strict=True))
    if source:
        split, outputs = splits[0], averaged_batches(nets, list(streams))
    else:
        split = join(splits)
        outputs = (averaged(nets[0], [net], [batch]) for net, own in zip(nets, streams, strict=True) for batch in own)
    return split, evaluate_outputs(
        nets[0].predictor(device, targets=split.targets), outputs, split.targets, split.truths
    )


def _result(judged: JudgedTarget) -> TargetResult:
    names, findings = judged.target.outputs, judged.findings
    if findings.class_counts is None and findings.values is None:
        return TargetResult(judged.metrics)
    if findings.class_counts is None:
        errors = zip(names, findings.errors.T, strict=True) if len(names) > 1 else ()
        per_value = {
            name: {"rmse": float((own**2).mean() ** 0.5), "mae": float(abs(own).mean())} for name, own in errors
        }
        return TargetResult(judged.metrics, per_value=per_value or None)
    has_matrix = findings.classes is not None and len(names) <= MOST_CLASSES_IN_CONFUSION
    confusion, threshold = (
        judged.confusion().tolist() if has_matrix else None,
        judged.target.export_facts().get("threshold"),
    )
    return TargetResult(judged.metrics, list(names), judged.per_class(), confusion, threshold=threshold)

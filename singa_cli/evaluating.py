"""`singa eval` from start to end."""

from dataclasses import dataclass, replace
from pathlib import Path

from singa.datasets.builtin import Progress
from singa.engine.errors import UserError
from singa.engine.trainer.spec import EvaluationSpec
from singa_cli.trained import Trained

MOST_CLASSES_IN_CONFUSION = 2000


@dataclass(frozen=True)
class EvaluationResult:
    snapshot: Path
    step: int
    split: str
    samples: int
    metrics: dict[str, float]
    classes: list[str] | None
    per_class: dict[str, dict[str, float]] | None
    """Precision, recall, F1 and support by class name. `None` for regression."""
    confusion: list[list[int]] | None
    """A row for each true class. Only for one class a sample, and up to 2,000 classes."""


def evaluate(
    snapshot: Path,
    source: str | None,
    split_name: str | None,
    device: str | None,
    progress: Progress | None,
    single_view: bool = False,
) -> EvaluationResult:
    if source is not None and split_name is not None:
        raise UserError("--split picks a part of the run's own data, so it does not go with --data.")
    trained = Trained.open(snapshot)
    if single_view:
        trained = replace(trained, job=trained.job.model_copy(update={"evaluation": EvaluationSpec()}))
    split = trained.split(source, split_name, progress)
    evaluation, data = trained.evaluate(split, device), trained.record.preprocessing
    has_classes = data.task != "regression"
    has_matrix = data.task == "classification" and len(data.outputs) <= MOST_CLASSES_IN_CONFUSION
    return EvaluationResult(
        snapshot=trained.path,
        step=trained.record.step,
        split=split.name,
        samples=len(split),
        metrics=evaluation.metrics,
        classes=list(data.outputs) if has_classes else None,
        per_class=evaluation.per_class() if has_classes else None,
        confusion=evaluation.confusion().tolist() if has_matrix else None,
    )

"""An evaluation, target by target, for `singa eval` and the report."""

from dataclasses import dataclass

import numpy as np

from singa.datasets.pipeline.split import Split
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.targets import Target
from singa.engine.arrays import Array
from singa.engine.nn.ends import Findings
from singa.engine.nn.metrics import class_scores, overlap_scores
from singa.engine.trainer.evaluation import Evaluation
from singa.engine.trainer.heads import Head


@dataclass(frozen=True)
class JudgedTarget:
    target: Target
    head: Head
    metrics: dict[str, float]
    findings: Findings
    indices: Array
    """The split's samples that have this target. The other arrays follow them."""
    stored: Array
    decoded: Array
    losses: Array

    def per_class(self) -> dict[str, dict[str, float]]:
        """Precision, recall, F1 and the number of samples, by class name."""
        assert self.findings.class_counts is not None
        counts = self.findings.class_counts(np.ones(len(self.indices))).astype(np.int64)
        columns = (
            class_scores(counts)
            | ({} if self.findings.overlaps is None else overlap_scores(counts))
            | {"support": counts[2]}
        )
        return {
            name: {key: column[place].item() for key, column in columns.items()}
            for place, name in enumerate(self.target.outputs)
        }

    def confusion(self) -> Array:
        """Rows are true classes, and columns predicted ones."""
        assert self.findings.classes is not None
        (true, said), count = self.findings.classes, len(self.target.outputs)
        return np.bincount(true * count + said, minlength=count * count).reshape(count, count)


def judged_targets(data: Preprocessing, evaluation: Evaluation, split: Split) -> list[JudgedTarget]:
    """Those that any of the split's samples have."""
    judged = []
    for target, head, decoded, losses in zip(
        data.targets, evaluation.heads, evaluation.decoded, evaluation.losses, strict=True
    ):
        indices = np.flatnonzero(target.present(split.targets[target.name]))
        if len(indices):
            labels = ["loss", *(metric.label for metric in head.metrics)]
            metrics = {
                label: evaluation.metrics[head.prefix + label]
                for label in labels
                if head.prefix + label in evaluation.metrics
            }
            stored, decoded = split.targets[target.name][indices], decoded[indices]
            findings = target.findings(decoded, stored)
            judged.append(JudgedTarget(target, head, metrics, findings, indices, stored, decoded, losses[indices]))
    return judged

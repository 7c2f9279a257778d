"""A split's figures as they are told: with their intervals, and beside the trivial answer's."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from pydantic import BaseModel, ConfigDict

from singa.datasets.pipeline.split import Split
from singa.engine.nn.intervals import Interval, Sampling
from singa.engine.trainer.evaluation import Evaluation
from singa.engine.trainer.heads import LOSS
from singa_cli.store.folder import RunFolder
from singa_cli.training.findings import JudgedTarget

logger = logging.getLogger(__name__)


class Figures(BaseModel):
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")

    step: int
    """Of the snapshot that was measured."""
    samples: int
    independent_samples: int
    """Copies, a group's rows, and neighbouring days each count as one."""
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    """95%. A metric of a plug-in's may have none."""
    baseline: dict[str, float]


def figures_of(
    step: int, split: Split, evaluation: Evaluation, baseline: dict[str, float], judged: Sequence[JudgedTarget]
) -> Figures:
    clusters = np.arange(len(split)) if split.clusters is None else split.clusters
    whole = Sampling(clusters)
    intervals = {LOSS: whole.mean(np.sum(evaluation.losses, axis=0))}
    for one in judged:
        if one.target.caveat:
            logger.info(one.target.caveat)
        sampling = Sampling(clusters[one.indices], one.findings.mistakes)
        if one.head.prefix and sampling.independent > 1:
            intervals[one.head.prefix + LOSS] = sampling.mean(one.losses * (len(one.indices) / len(split)))
        for metric in one.head.metrics:
            if metric.label in one.metrics and (
                interval := metric.interval(one.metrics[metric.label], one.findings, sampling)
            ):
                intervals[one.head.prefix + metric.label] = interval
    return Figures(
        step=step,
        samples=len(split),
        independent_samples=whole.independent,
        metrics=evaluation.metrics,
        intervals=intervals,
        baseline=baseline,
    )


def stored_figures(folder: RunFolder, step: int | None = None) -> Figures | None:
    """The test split's, if they are of that step's snapshot."""
    with suppress(OSError, ValueError):
        if (stored := Figures.model_validate_json(folder.test.read_bytes())).step == step or step is None:
            return stored
    return None

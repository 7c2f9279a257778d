"""`singa compare` from start to end."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from singa.datasets.pipeline.split import Split
from singa.datasets.sources.builtin import Progress
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.nn.intervals import Sampling
from singa.engine.parts import describe
from singa.engine.text import every
from singa.engine.trainer.heads import LOSS
from singa_cli.store.folder import RunFolder
from singa_cli.store.log import read_log
from singa_cli.training.findings import JudgedTarget, judged_targets
from singa_cli.training.heads import deciding_label, directions
from singa_cli.training.trained_net import TrainedNet

logger = logging.getLogger(__name__)

LEVEL = 0.05
_MOST_GROUPS, _MOST_READS = 2000, 2 * 10**7


@dataclass(frozen=True)
class ComparedRun:
    run: Path
    settings: dict[str, Any]
    """Those in which the runs differ."""
    split: str
    samples: int
    metrics: dict[str, float]
    is_best: bool = False
    same_samples: bool = True
    """As the best run's. Without that there is no test."""
    p_value: float | None = None
    """Of its difference from the best, allowing for the number of pairs."""
    significant: bool | None = None
    curve: list[tuple[float, float]] = field(default_factory=list)
    """The deciding figure by epoch."""


@dataclass(frozen=True)
class Comparison:
    metric: str
    runs: list[ComparedRun]


@dataclass(frozen=True)
class _Measured:
    split: Split
    judged: list[JudgedTarget]
    losses: Array

    def figure(self, label: str) -> Callable[[Array], float] | None:
        """Of weighted samples."""
        for one in self.judged:
            for metric in (metric for metric in one.head.metrics if one.head.prefix + metric.label == label):
                if metric.weighted(one.findings, np.ones(len(one.indices))) is not None:
                    return lambda weights: metric.weighted(one.findings, weights[one.indices]) or 0
        return None

    def is_like(self, other: "_Measured") -> bool:
        """The same samples with the same answers, wherever their files lie."""
        mine, theirs = self.split, other.split
        if len(mine) != len(theirs) or not np.array_equal(mine.rows, theirs.rows):
            return False
        return all(
            one.target.name == two.target.name
            and (
                one.target.given(one.stored) == two.target.given(two.stored)
                if all(each.target.has_values and not each.target.has_positions for each in (one, two))
                else np.array_equal(one.stored, two.stored)
            )
            for one, two in zip(self.judged, other.judged, strict=False)
        )


def compare(
    paths: Sequence[Path],
    source: str | None = None,
    split_name: str | None = None,
    label: str | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    if len(paths) < 2:
        raise UserError("Name at least two runs to compare.")
    if source is not None and split_name is not None:
        raise UserError("--split picks a part of a run's own data, so it does not go with --data.")
    runs, measured, jobs, signs, logs = list[ComparedRun](), list[_Measured | None](), [], [], []
    nets = [TrainedNet.open(path, source) for path in paths]
    splits = [net.metadata.data.splits for net in nets]
    if (
        not (source or split_name)
        and len({"validation" in own for own in splits}) > 1
        and all("test" in own for own in splits)
    ):
        split_name = "test"
    for path, net in zip(paths, nets, strict=True):
        heads = net.setup.heads
        run, own = _measure(path, net, source, split_name, device, progress)
        runs.append(run)
        measured.append(own)
        jobs.append(dict(_flat(describe(net.job))))
        signs.append({deciding_label(net.job, heads): 0} | directions(heads))
        logs.append(RunFolder(net.path.parent).metrics)
    shared = [one for one in signs[0] if all(one in run.metrics for run in runs)]
    if not shared or (label and label not in shared):
        raise UserError(f"These runs do not all have {label or 'one figure'}. They share {every(shared) or 'none'}.")
    label = label or shared[0]
    best = max(range(len(runs)), key=lambda place: signs[0][label] * runs[place].metrics[label])
    differing = _differing(jobs)
    for place, (run, own) in enumerate(zip(runs, measured, strict=True)):
        top = measured[best]
        is_alike = place == best or bool(own and top and own.is_like(top))
        chance = _chance(own, top, label) if own and top and is_alike and place != best else None
        chance = chance and min(1, chance * math.comb(len(runs), 2))
        runs[place] = replace(
            run,
            settings={key: jobs[place].get(key) for key in differing},
            is_best=place == best and any(one.is_like(top) for one in measured if one and top and one is not top),
            same_samples=is_alike,
            p_value=chance,
            significant=None if chance is None else chance < LEVEL,
            curve=_curve(logs[place], label),
        )
    if others := [str(run.run) for run, own in zip(runs, measured, strict=True) if own and not run.same_samples]:
        message = "%s and %s were measured on different samples, so their figures may not be comparable."
        message += " --data measures them on the same, which none should have trained on."
        logger.warning(message, runs[best].run, ", ".join(others))
    return Comparison(label, runs)


def _measure(
    path: Path,
    net: TrainedNet,
    source: str | None,
    split_name: str | None,
    device: str | None,
    progress: Progress | None,
) -> tuple[ComparedRun, _Measured | None]:
    try:
        split = net.split(source, split_name, progress)
    except UserError as error:
        latest = net.metadata.state.latest
        if source or split_name or latest is None or latest.step != net.metadata.step:
            raise UserError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
        logger.warning("%s has only its stored figures, and no test. %s", path, str(error).partition("\n")[0])
        return ComparedRun(path, {}, latest.split, net.metadata.data.splits[latest.split], latest.metrics), None
    evaluation = net.evaluate(split, device)[0]
    judged = judged_targets(net.metadata.preprocessing, evaluation, split)
    run = ComparedRun(path, {}, split.name, len(split), evaluation.metrics)
    return run, _Measured(split, judged, np.sum(evaluation.losses, axis=0))


def _chance(first: _Measured, second: _Measured, label: str) -> float | None:
    """A paired test that tosses the sign of each cluster's difference. For accuracy it is McNemar's."""
    count, clusters = len(first.split), first.split.clusters
    sampling, one, other = (
        Sampling(np.arange(count) if clusters is None else clusters),
        first.figure(label),
        second.figure(label),
    )
    if label in (LOSS, "perplexity"):
        return sampling.chance_of(first.losses - second.losses)
    if one is None or other is None:
        return None
    if sampling.independent < 2:
        return 1
    most = max(50, min(_MOST_GROUPS, _MOST_READS // count))
    groups, differences = sampling.influences(lambda weights: one(weights) - other(weights), most)
    return groups.chance_of(differences.round(12))


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _flat(item, f"{key}.{name}".removeprefix("."))
    else:
        yield key, value


def _differing(jobs: Sequence[dict[str, Any]]) -> list[str]:
    """Of parts of different types, only the keys that they share."""
    keys = [key for key in dict.fromkeys(key for job in jobs for key in job) if not key.startswith("sweep.")]
    keys = [key for key in keys if any(job.get(key) != jobs[0].get(key) for job in jobs)]
    parts = tuple(key.removesuffix("type") for key in keys if key.endswith(".type"))
    return [
        key for key in keys if key.endswith(".type") or not key.startswith(parts) or all(key in job for job in jobs)
    ]


def _curve(log: Path, label: str) -> list[tuple[float, float]]:
    entries = [one for one in read_log(log) if all(isinstance(one.get(key), int | float) for key in ("epoch", label))]
    held = [one for one in entries if one.get("split") != "train"]
    return [(one["epoch"], one[label]) for one in held or entries if math.isfinite(one[label])]

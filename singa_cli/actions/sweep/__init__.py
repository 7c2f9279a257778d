"""`singa sweep` from start to end."""

import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from singa.datasets.pipeline.dataset import Dataset
from singa.datasets.sources.builtin import Progress, is_builtin
from singa.datasets.spec import USUAL_SHARE
from singa.engine.errors import RunError, UserError, import_extra
from singa.engine.files import exclusive, replacing
from singa.engine.parts import describe
from singa.engine.text import counted, every
from singa_cli.actions.sweep.space import NOT_ALIKE, Space, checked_space, default_space, require_ranking
from singa_cli.actions.train import TrainingResult, train
from singa_cli.job.loader import LoadedJob
from singa_cli.job.sweep import MOST_TRIALS, Dimension, SweepSpec
from singa_cli.job.writer import brief, dump
from singa_cli.store.claim import RUNS
from singa_cli.store.identity import digest, weights_digest
from singa_cli.store.sweeps import SweepFolder, Trial
from singa_cli.training.compiled_job import CompiledJob, check_before_download, compile_job, device_for
from singa_cli.training.heads import deciding_label, directions
from singa_cli.training.job_data import KeptData, open_job_data
from singa_cli.ui.notices import quietly

if TYPE_CHECKING:
    from singa_cli.actions.sweep.trials import Plan

logger = logging.getLogger(__name__)

USUAL_TRIALS = 20
_WAITING_SECONDS = 0.2


@dataclass(frozen=True)
class SweepResult:
    run: Path
    """The sweep's folder. As a SNAPSHOT it stands for the winner."""
    metric: str
    trials: list[Trial]
    best: Trial | None = None
    winner: TrainingResult | None = None
    """Both are `None` after a signal."""
    signal: int | None = None


def sweep(
    loaded: LoadedJob,
    out: Path | None = None,
    processes: int | None = None,
    tell: Callable[[str], None] = logger.info,
    progress: Progress | None = None,
) -> SweepResult:
    import_extra("optuna", "sweep", "A sweep")
    from singa_cli.actions.sweep.processes import devices_for, run_side_by_side
    from singa_cli.actions.sweep.trials import run_trials

    with loaded.locating():
        plan, compiled = _planned(loaded, out, tell, progress)
    study = plan.study()
    left = plan.trials - sum(one.state != "running" for one in study.trials())
    devices = devices_for(compiled, left, processes) if left > 1 else []
    budget = counted(plan.trials, "trial") if plan.trials < MOST_TRIALS else "Trials"
    at_once = f", {len(devices)} at a time" * (len(devices) > 1)
    tell(f"{budget} of {every(list(plan.space.dimensions))}{at_once}, in {plan.folder.path}.")
    if len(devices) > 1:
        run_side_by_side(plan, study, devices)
    for wait in itertools.count():
        if signal := run_trials(plan, study):
            return SweepResult(plan.folder.path, plan.label, study.trials(), signal=signal)
        if all(one.state != "running" for one in study.trials()):
            break
        if not wait:
            tell("Waiting for the trials of another process.")
        time.sleep(_WAITING_SECONDS)
    study.drop_losers()
    with study.alone():
        return _concluded(plan, study.trials(), study.best())


def _planned(
    loaded: LoadedJob, out: Path | None, tell: Callable[[str], None], progress: Progress | None
) -> "tuple[Plan, CompiledJob]":
    from singa_cli.actions.sweep.trials import Plan

    started, spec, kept = time.time(), loaded.job.sweep or SweepSpec(), KeptData()
    if is_builtin(loaded.job.data.source) and loaded.job.data.validation == "auto":
        loaded = loaded.with_settings({"data.validation": USUAL_SHARE})
    job = loaded.job
    check_before_download(job)
    device = device_for(job)
    dataset = open_job_data(job, None, progress, device, kept)
    require_ranking(dataset.preprocessing)
    if dataset.validation is None:
        raise UserError("Trials are ranked on validation data, and there is none. Give some.", ("data", "validation"))
    compiled = compile_job(job, dataset, device)
    label = deciding_label(job, compiled.setup.heads)

    def check(changed: LoadedJob) -> None:
        with quietly():
            other = open_job_data(changed.job, None, None, device, kept)
            compile_job(changed.job, other, device)
        if not _are_measured_alike(dataset, other):
            raise UserError(NOT_ALIKE)

    if spec.space:
        space = checked_space(loaded, spec.space, label, check)
    else:
        dimensions, own = default_space(job, compiled.setup.batch_size, len(dataset.train))
        space = Space(dimensions, frozenset(), own)
    space, trials = _budgeted(space, spec)
    identity = {
        "job": digest(job),
        "train": describe(job.train),
        "net.weights": weights_digest(job),
        "data": dataset.fingerprint,
        "snapshot.best_metric": label,
        "sweep.space": describe(spec.space),
    }
    deadline = None if spec.minutes is None else started + 60 * spec.minutes
    prunes, sign = not space.is_grid if spec.prune is None else spec.prune, directions(compiled.setup.heads)[label]
    folder = _claimed(loaded.name, out, identity)
    return Plan(loaded, folder, space, label, sign, trials, deadline, prunes, tell, kept), compiled


def _are_measured_alike(first: Dataset, second: Dataset) -> bool:
    """A sample's split follows from its content, so other columns or windows move it. A text is cut by its length."""
    data, other = first.preprocessing, second.preprocessing
    if data.targets[0].has_positions:
        return True
    held = zip((first.validation, first.test), (second.validation, second.test), strict=True)
    same_rows = all(np.array_equal(one.rows, two.rows) if one and two else one is two for one, two in held)
    return same_rows and (data.targets[0].needs_labels or describe(data.inputs) == describe(other.inputs))


def _budgeted(space: Space, spec: SweepSpec) -> tuple[Space, int]:
    """Choices that are few enough for the budget are each tried once, instead of some twice."""
    wanted = spec.trials or (MOST_TRIALS if spec.minutes or space.is_grid else max(USUAL_TRIALS, space.grid_size))
    points = math.prod(math.inf if one.ends else len(one.values) for one in space.dimensions.values())
    if points <= wanted:
        grids = {key: Dimension(grid=one.values) for key, one in space.dimensions.items()}
        return replace(space, dimensions=grids), int(points)
    if space.grid_size > wanted:
        message = f"The grid has {space.grid_size:,} points, and there are {wanted:,} trials. Use `choice`, or more."
        raise UserError(message, ("sweep", "space"))
    return space, wanted


def _claimed(name: str, out: Path | None, identity: dict[str, object]) -> SweepFolder:
    """`out`; else the first of runs/NAME-sweep, runs/NAME-sweep-2... that holds this sweep, or is free."""
    numbered = (RUNS / (f"{name}-sweep" + f"-{number}" * (number > 1)) for number in itertools.count(1))
    for folder in map(SweepFolder, [out] if out else numbered):
        if folder.holds_other_files():
            continue
        with exclusive(folder.lock("sweep"), lambda: None):
            if not folder.facts:
                folder.write_summary(identity, [])
            if folder.facts["identity"] == identity:
                return folder
    stored = folder.facts.get("identity", {})
    keys = ", ".join(key for key, fact in identity.items() if stored.get(key) != fact)
    found = f"another sweep. It differs in: {keys}" if stored else "files of a sweep's names, which no sweep wrote"
    raise UserError(f"{out} holds {found}. Choose another folder with --out.")


def _concluded(plan: "Plan", trials: list[Trial], best: Trial | None) -> SweepResult:
    from singa_cli.report.sweep import write_sweep_report

    folder = plan.folder
    if best is None:
        raise RunError(f"No trial was completed. The first one failed thus: {trials[0].reason}")
    loaded, winners = plan.job_of(best.settings), folder.winners
    with quietly():
        winner = train(loaded, best.run, kept=plan.kept)
    if winners[-1:] != [best.number] or not folder.best_job.exists():  # The user may have edited it since.
        with replacing(folder.best_job) as file:
            file.write(dump(brief(loaded.job)).encode())
        folder.write_summary(folder.facts["identity"], [*(one for one in winners if one != best.number), best.number])
    write_sweep_report(folder, plan.space.dimensions, trials, best, plan.label, plan.sign)
    return SweepResult(folder.path, plan.label, trials, best, winner)

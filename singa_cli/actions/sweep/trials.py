"""Running a sweep's trials, one after another."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from singa.engine.errors import UserError
from singa.engine.text import format_duration
from singa.engine.trainer.trainer import DivergedError
from singa_cli.actions.sweep.space import Settings, Space
from singa_cli.actions.sweep.study import Claim, Study
from singa_cli.actions.train import train
from singa_cli.job.loader import LoadedJob
from singa_cli.job.mistakes import Mistake
from singa_cli.job.writer import one_line
from singa_cli.store.sweeps import SweepFolder
from singa_cli.training.events import Evaluated, Event, Progressed, Started
from singa_cli.training.job_data import KeptData
from singa_cli.ui.figures import figure_text
from singa_cli.ui.notices import quietly

_FIRST_TENTH = 3
"""A high rate often wins in the end, and is behind before this."""
_FIRST_SECONDS, _LATER_SECONDS = 2, 15


class _PrunedError(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    """What each of a sweep's processes needs."""

    loaded: LoadedJob
    folder: SweepFolder
    space: Space
    label: str
    sign: int
    trials: int
    deadline: float | None
    prunes: bool
    tell: Callable[[str], None]
    kept: KeptData = field(default_factory=KeptData)

    def study(self) -> Study:
        return Study(self.folder, self.space, self.label, self.sign, self.loaded.job.seed)

    def job_of(self, settings: Settings) -> LoadedJob:
        loaded = self.loaded.with_settings(settings)
        return replace(loaded, job=loaded.job.model_copy(update={"sweep": None}), run_folder=None)


def run_trials(plan: Plan, study: Study) -> int | None:
    """Until none is left to take, or until the signal that it returns."""
    while True:
        with ExitStack() as held:
            is_late = plan.deadline is not None and time.time() > plan.deadline
            if (claim := study.claim(1 if is_late else plan.trials, held)) is None:
                return None
            if signal := _run(plan, study, claim):
                return signal
        study.drop_losers()


def _run(plan: Plan, study: Study, claim: Claim) -> int | None:
    watcher, state, reason = _Watcher(plan, study, claim), "complete", None
    try:
        with quietly():
            out = plan.folder.run(claim.number)
            result = train(plan.job_of(claim.settings), out, observer=watcher, kept=plan.kept, is_trial=True)
        if result.signal is not None:
            return result.signal
        watcher.metrics = result.metrics
    except _PrunedError:
        state = "pruned"
    except DivergedError:
        state, reason, watcher.metrics = "failed", "It diverged.", {}
    except MemoryError:
        state, reason, watcher.metrics = "failed", "It ran out of memory.", {}
    except Mistake as error:
        state, reason = "failed", error.message
    except UserError as error:
        if not all(each.key for each in error.errors):  # No setting is at fault, so the next trial would fail too.
            raise
        state, reason = "failed", " ".join(getattr(each, "message", str(each)) for each in error.errors)
    study.end(claim.trial, state, watcher.metrics, reason, watcher.seconds)
    figure = f"{plan.label} {figure_text(plan.label, watcher.metrics[plan.label])}" if watcher.metrics else reason
    settings = " ".join(f"{key}={one_line(value)}" for key, value in claim.settings.items())
    plan.tell(f"trial {claim.number}  {state}  {figure}  {settings}")
    return None


class _Watcher:
    """Trials are compared at each tenth of their length, as their steps and epochs may differ."""

    def __init__(self, plan: Plan, study: Study, claim: Claim) -> None:
        self._plan, self._study, self._claim, self._tenth = plan, study, claim, _FIRST_TENTH - 1
        self._due = time.monotonic() + _FIRST_SECONDS
        self.metrics: dict[str, float] = {}
        self.seconds = 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self._steps = event.clock.total_steps
        elif isinstance(event, Progressed):
            self.seconds = event.training_seconds
            if time.monotonic() >= self._due:
                self._due, left = time.monotonic() + _LATER_SECONDS, format_duration(event.seconds_left)
                self._plan.tell(f"trial {self._claim.number}  step {event.step:,}/{self._steps:,}  {left} left")
        elif isinstance(event, Evaluated):
            self.metrics = event.result.metrics if event.is_best or not self.metrics else self.metrics
            tenth = 10 * event.result.step // max(1, self._steps)
            if self._plan.prunes and self._tenth < tenth < 9:
                self._tenth = tenth
                if self._study.is_behind(self._claim, tenth, self.metrics[self._plan.label]):
                    raise _PrunedError

"""The trials' record, in Optuna's journal. Any number of processes share it, and any may be killed."""

import logging
import os
import platform
import warnings
import zlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from singa.engine.files import exclusive
from singa_cli.actions.sweep.space import Settings, Space
from singa_cli.store.folder import BusyError, RunFolder
from singa_cli.store.sweeps import SweepFolder, Trial

logger = logging.getLogger(__name__)

_NAME = "sweep"


class _JournalLock:
    """Optuna's own lock is a file, which outlives a process that is killed."""

    def __init__(self, folder: SweepFolder) -> None:
        self._journal, self._file, self._held = folder.journal, folder.lock("journal"), ExitStack()

    def acquire(self) -> bool:
        self._held.enter_context(exclusive(self._file, lambda: None))
        with self._journal.open("rb+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read(1) not in (b"", b"\n"):  # The next line would otherwise join a torn one.
                file.truncate(self._journal.read_bytes().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._held.close()


@dataclass(frozen=True)
class Claim:
    """A trial that this process runs."""

    number: int
    settings: Settings
    trial: Any


def _refuse() -> None:
    raise BusyError("")


class Study:
    """Optuna minimises, so figures are multiplied by `-sign`."""

    def __init__(self, folder: SweepFolder, space: Space, label: str, sign: int, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._folder, self._space, self._label, self._sign, self._seed = folder, space, label, sign, seed
        pruner = optuna.pruners.MedianPruner(n_startup_trials=4)
        with self.alone():
            backend = JournalFileBackend(str(folder.journal), _JournalLock(folder))
            self._storage = optuna.storages.JournalStorage(backend)
            self._study = optuna.create_study(
                storage=self._storage, study_name=_NAME, pruner=pruner, load_if_exists=True
            )
            if space.first and not self._stored():
                self._study.enqueue_trial(space.first_params())

    def alone(self) -> Any:
        return exclusive(self._folder.lock("sweep"), lambda: None)

    def _stored(self, *states: Any) -> list[Any]:
        return list(self._study.get_trials(deepcopy=False, states=states or None))

    def _trial(self, stored: Any) -> Any:
        study = self._storage.get_study_id_from_name(_NAME)
        return optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(study, stored.number))

    def claim(self, wanted: int, held: ExitStack) -> Claim | None:
        """One whose process has gone; else a new one, while there are fewer than `wanted`. `held` takes its lock."""
        with self.alone(), warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            begun = sum(one.state != TrialState.WAITING for one in self._stored())
            # A sampler that kept its state would draw the same values again after each restart.
            self._study.sampler = optuna.samplers.TPESampler(
                seed=(self._seed * 100_003 + begun) % 2**32, n_startup_trials=min(10, max(4, wanted // 3))
            )
            trial = next((self._trial(one) for one in self._stored(TrialState.RUNNING) if self._lock(one, held)), None)
            if trial is None and begun < wanted:
                self._lock(trial := self._study.ask(), held)
            if trial is None:
                return None
            settings = self._space.draw(trial)
            trial.set_user_attr("begun", {"settings": settings, "process": process_name(os.getpid())})
            return Claim(trial.number + 1, settings, trial)

    def _lock(self, trial: Any, held: ExitStack) -> bool:
        with suppress(BusyError):
            if not held.enter_context(exclusive(self._folder.lock(trial.number + 1), _refuse)):
                logger.warning("%s cannot be locked on its file system. Run one process there.", self._folder.path)
            return True
        return False

    def is_behind(self, claim: Claim, tenth: int, figure: float) -> bool:
        if tenth not in self._stored()[claim.trial.number].intermediate_values:
            claim.trial.report(-self._sign * figure, tenth)
        return bool(claim.trial.should_prune())

    def end(self, trial: Any, state: str, metrics: dict[str, float], reason: str | None, seconds: float) -> None:
        """A failure is told as pruned, which the sampler learns to avoid. It would pass over a failed one."""
        trial.set_user_attr("ended", {"state": state, "metrics": metrics, "reason": reason, "seconds": seconds})
        if state == "complete":
            self._study.tell(trial, -self._sign * metrics[self._label])
        else:
            self._study.tell(trial, state=TrialState.PRUNED)

    def blame(self, process: int, reason: str) -> bool:
        """Ends the trial that a dead process was running, if there is one."""
        with self.alone(), ExitStack() as held:
            for one in self._stored(TrialState.RUNNING):
                if one.user_attrs.get("begun", {}).get("process") == process_name(process) and self._lock(one, held):
                    self.end(self._trial(one), "failed", {}, reason, 0)
                    return True
        return False

    def trials(self) -> list[Trial]:
        return [
            Trial(
                one.number + 1,
                one.user_attrs.get("begun", {}).get("settings", {}),
                self._folder.run(one.number + 1),
                **(one.user_attrs["ended"] if one.state.is_finished() else {}),
            )
            for one in self._stored()
            if one.state != TrialState.WAITING
        ]

    def best(self) -> Trial | None:
        """A small validation split often ties, and the loss then tells."""
        complete = (one for one in self.trials() if one.state == "complete")
        return min(
            complete, key=lambda one: (-self._sign * one.metrics[self._label], one.metrics["loss"]), default=None
        )

    def drop_losers(self) -> None:
        """Their snapshots. An earlier winner may be in use, and stays."""
        with self.alone():
            ended, best = [one for one in self.trials() if one.state != "running"], self.best()
            kept = {*self._folder.winners, best and best.number}
            for one in ended:
                for snapshot in () if one.number in kept else RunFolder(one.run).snapshots():
                    snapshot.unlink()


def process_name(process: int) -> str:
    """The journal may be passed on, so it does not name the machine."""
    return f"{zlib.crc32(platform.node().encode()):08x}/{process}"

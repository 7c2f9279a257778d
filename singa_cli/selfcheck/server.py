"""The program that runs trials for a `TrialRunner`: a trial a line on stdin, its progress and outcome on stdout."""

import json
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from singa.engine.devices import open_device
from singa.engine.devices.base import Device
from singa.engine.errors import SingaError
from singa_cli.selfcheck.comparison import Comparison
from singa_cli.selfcheck.small_step import SIZES, STAGE, Size, SmallStep
from singa_cli.selfcheck.trials import Fault, Outcome, Trial

TELLING_SECONDS = 0.01
"""A plain step that is quicker than this shows little but the cost of its launches."""
TIMED_SECONDS = 0.5
STEPS_BETWEEN_UPLOADS = 2


def run_trial(trial: Trial, announce: Callable[[str], None]) -> Outcome:
    doings = []

    def doing(what: str) -> None:
        doings.append(what)
        announce(what)

    try:
        doing("opening the device")
        device = open_device(trial.device, trial.options)
        comparison = Comparison(device, doing)
        outcome = Outcome(comparison.first_fault(), comparison.node_count, comparison.worst_error)
        if outcome.fault or trial.timed_size is None:
            return outcome
        for size in range(trial.timed_size, len(SIZES)):
            doing(f"timing {SIZES[size]}")
            seconds = _step_seconds(device, SIZES[size])
            if seconds >= TELLING_SECONDS or not trial.may_grow:
                break
        return replace(outcome, step_seconds=seconds, timed_size=size, timed_step=str(SIZES[size]))
    except Exception as error:  # Whatever a library raises is a finding.
        return Outcome(Fault(doings[-1], _described(error)))


def _described(error: Exception) -> str:
    if isinstance(error, SingaError):
        return " ".join(str(error).split())[:500]
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{' '.join(repr(error).split())[:500]} at {Path(frame.filename).name}:{frame.lineno}."


def _step_seconds(device: Device, size: Size) -> float:
    """The least over several rounds, each of which uploads the samples again, as streamed data does."""
    small = SmallStep(device.activation_type, size)
    trainer, store = small.trainer(device), small.store
    list(trainer.run(0, STEPS_BETWEEN_UPLOADS))
    samples, end = trainer.executable.read(store), time.perf_counter() + TIMED_SECONDS
    rounds: list[float] = []
    while time.perf_counter() < end or len(rounds) < 2:
        uploads, started = max(1, int(TIMED_SECONDS / 5 / min(rounds, default=math.inf))), time.perf_counter()
        for _ in range(uploads):
            trainer.executable.write(store, samples)
            trainer.rewind()
            for _ in range(STEPS_BETWEEN_UPLOADS):
                trainer.executable.replay(STAGE)
        device.synchronize()
        rounds.append((time.perf_counter() - started) / uploads)
    return min(rounds) / STEPS_BETWEEN_UPLOADS


def main() -> None:
    # Libraries print too, so the answers get stdout to themselves.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(message: object) -> None:
        print(json.dumps(message), file=answers, flush=True)

    for line in sys.stdin:
        send(asdict(run_trial(Trial.from_json(line), send)))


if __name__ == "__main__":
    main()

"""One check of one device with one set of options, and the process in which it runs.

That process keeps a crash, a hang, or one of the errors that spoil CUDA for good, away from the caller.
"""

import json
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import IO, Any, Self

from singa.engine.devices.base import DeviceOptions

SILENCE_SECONDS = 300
"""How long one piece of work may take. The longest is the first reading of NVIDIA's libraries from a slow disk."""


@dataclass(frozen=True)
class Trial:
    device: str
    options: DeviceOptions
    timed_size: int | None = None
    """Also time a step of this size, among `small_step.SIZES`."""
    may_grow: bool = False
    """Time a larger one, if that one is too quick to tell anything."""

    def to_json(self) -> str:
        options = vars(self.options) | {"disabled": sorted(self.options.disabled)}
        return json.dumps(vars(self) | {"options": options})

    @classmethod
    def from_json(cls, line: str) -> Self:
        fields = json.loads(line)
        options = DeviceOptions(**fields["options"] | {"disabled": frozenset(fields["options"]["disabled"])})
        return cls(**fields | {"options": options})


@dataclass(frozen=True)
class Fault:
    where: str
    """The node, or what else was under way."""
    problem: str
    is_lasting: bool = False
    """A wrong number. An error may instead have a passing cause, such as a GPU that another program has filled."""

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}"


@dataclass(frozen=True)
class Outcome:
    fault: Fault | None = None
    nodes: int | None = None
    worst_error: float | None = None
    step_seconds: float | None = None
    timed_size: int | None = None
    timed_step: str | None = None
    """That size in words."""

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), fault=fields["fault"] and Fault(**fields["fault"]))


class TrialRunner:
    """Its process starts with the first trial, and anew after any that ended in an error."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._process: tuple[subprocess.Popen[str], IO[str]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, trial: Trial) -> Outcome:
        process, noise = self._process = self._process or self._start()
        assert process.stdin is not None
        with suppress(BrokenPipeError):
            print(trial.to_json(), file=process.stdin, flush=True)
        where, hung = "starting", threading.Event()
        while isinstance(message := _next_message(process, hung), str):
            where = message
        if message is not None:
            outcome = Outcome.from_fields(message)
        elif hung.is_set():
            outcome = Outcome(Fault(where, f"It had not finished after {SILENCE_SECONDS} s."))
        else:
            status = process.wait()
            noise.seek(0)
            ending = f"signal {-status}" if status < 0 else f"exit status {status}"
            last_words = "".join(noise.read().strip().splitlines()[-1:])
            outcome = Outcome(Fault(where, f"The process ended with {ending}. {last_words}".strip()))
        if outcome.fault and not outcome.fault.is_lasting:
            self._stop()
        return outcome

    def _start(self) -> tuple[subprocess.Popen[str], IO[str]]:
        noise = self._held.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        command = [sys.executable, "-P", "-m", "singa_cli.selfcheck.server"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=noise, text=True)
        self._held.enter_context(suppress(BrokenPipeError))
        self._held.enter_context(process)
        self._held.callback(process.kill)
        return process, noise

    def _stop(self) -> None:
        """Waits for the end, so that the GPU is free where it admits only one process."""
        self._process = None
        self._held.close()


def _next_message(process: subprocess.Popen[str], hung: threading.Event) -> Any:
    """What is under way, or the outcome's fields; or `None` once the process has ended."""

    def give_up() -> None:
        hung.set()
        process.kill()

    assert process.stdout is not None
    timer = threading.Timer(SILENCE_SECONDS, give_up)
    timer.start()
    try:
        return json.loads(process.stdout.readline() or "null")
    finally:
        timer.cancel()

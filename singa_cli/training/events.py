"""What a run tells its observers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from singa.engine.updater.schedules import Clock
from singa_cli.store.metadata import Result


@dataclass(frozen=True)
class Started:
    folder: Path
    device: str
    precision: str
    parameters: int
    samples: int
    step: int
    clock: Clock


@dataclass(frozen=True)
class Progressed:
    step: int
    metrics: dict[str, float]
    """Over the epoch so far."""
    learning_rate: float
    samples_per_second: float
    training_seconds: float
    """Of the whole run, without start-up and evaluation."""
    seconds_left: float
    waiting_share: float
    """How much of the training time the device has waited for data."""
    ends_epoch: bool
    """Also true at the run's end."""


@dataclass(frozen=True)
class Evaluated:
    result: Result
    is_best: bool


@dataclass(frozen=True)
class Logged:
    """A line was added to `metrics.jsonl`."""

    entry: dict[str, Any]


Event = Started | Progressed | Evaluated | Logged
Observer = Callable[[Event], None]


def unobserved(event: Event) -> None:
    pass


def both(first: Observer, second: Observer) -> Observer:
    def observe(event: Event) -> None:
        first(event)
        second(event)

    return observe

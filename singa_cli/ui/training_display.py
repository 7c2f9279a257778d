"""Shows a run's events on stderr: a live bar on a terminal, and plain lines anywhere."""

import math
import time
from contextlib import suppress
from typing import Self

from singa.engine.text import counted, format_duration, number_text
from singa_cli.training.events import Evaluated, Event, Progressed, Started
from singa_cli.ui import terminal
from singa_cli.ui.figures import format_metrics

SECONDS_BETWEEN_LINES = 30
SECONDS_BETWEEN_FRAMES = 0.1
NOTABLE_WAITING_SHARE = 0.02


class TrainingDisplay:
    def __init__(self) -> None:
        self._bar: _Bar | None = None
        self._shown_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            with suppress(OSError):
                self._bar.stop()

    def __call__(self, event: Event) -> None:
        # A terminal that has gone away must not stop the run from saving.
        with suppress(OSError):
            if isinstance(event, Started):
                self._start(event)
            elif isinstance(event, Progressed):
                self._progress(event)
            elif isinstance(event, Evaluated):
                figures = format_metrics(event.result.metrics)
                terminal.notice(f"  {event.result.split}  {figures}{'  (best)' if event.is_best else ''}")

    def _start(self, event: Started) -> None:
        self._clock = event.clock
        terminal.notice(
            f"Training {counted(event.parameters, 'parameter')} on {counted(event.samples, 'sample')} "
            f"for {counted(event.clock.total_steps, 'step')}.\n"
            f"Device {event.device}, {event.precision}. Run folder {event.folder}."
        )
        if terminal.is_watched() and self._bar is None:
            self._bar = _Bar()

    def _progress(self, event: Progressed) -> None:
        clock, since = self._clock, time.monotonic() - self._shown_at
        epochs = math.ceil(clock.total_steps / clock.steps_per_epoch)
        where = f"epoch {math.ceil(event.step / clock.steps_per_epoch)}/{epochs}"
        figures = f"{format_metrics(event.metrics)}  rate {number_text(event.learning_rate, 3)}"
        speed = f"{event.samples_per_second:,.0f} samples/s"
        left = f"{format_duration(event.seconds_left)} left"
        waiting = f"  waited for data {event.waiting_share:.0%}" if event.waiting_share >= NOTABLE_WAITING_SHARE else ""
        if event.ends_epoch:
            terminal.notice(f"{where}  {figures}  {speed}{waiting}")
        elif self._bar is None and since >= SECONDS_BETWEEN_LINES:
            terminal.notice(f"{where}  step {event.step:,}/{clock.total_steps:,}  {figures}  {speed}{waiting}  {left}")
        elif self._bar is not None and since >= SECONDS_BETWEEN_FRAMES:
            self._bar.draw(where, event.step / clock.total_steps, left, f"{figures}  {speed}{waiting}")
        else:
            return
        self._shown_at = time.monotonic()


class _Bar:
    """Frames are drawn between bursts of steps, as a drawing thread would take time from the kernels."""

    def __init__(self) -> None:
        from rich.live import Live

        self._live = Live(console=terminal.progress(), auto_refresh=False, transient=True, redirect_stdout=False)
        self._live.start()

    def draw(self, where: str, share: float, left: str, figures: str) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        line = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, 1, None):
            line.add_column(ratio=ratio, no_wrap=True)
        line.add_row(where, ProgressBar(1, share), f"{share:.0%}  {left}")
        self._live.update(Group(line, terminal.safe(figures)), refresh=True)

    def stop(self) -> None:
        self._live.stop()

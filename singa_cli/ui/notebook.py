"""A run's progress in Jupyter: one output that is replaced, in place of a line for each epoch."""

import math
import sys
import time
from html import escape
from typing import Any

from singa.engine.text import format_duration
from singa_cli.training.events import Evaluated, Event, Progressed, Started
from singa_cli.ui.figures import format_metrics

_SECONDS_BETWEEN_FRAMES = 0.25


def is_in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class NotebookDisplay:
    def __init__(self) -> None:
        self._handle: Any = None
        self._lines: dict[str, str] = {}
        self._share = self._shown_at = 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self._clock, self._lines["run"] = event.clock, f"{event.folder} on {event.device}"
        elif isinstance(event, Progressed):
            clock, self._share = self._clock, event.step / self._clock.total_steps
            epoch, epochs = (math.ceil(step / clock.steps_per_epoch) for step in (event.step, clock.total_steps))
            speed = f"{event.samples_per_second:,.0f} samples/s  {format_duration(event.seconds_left)} left"
            self._lines["train"] = f"epoch {epoch}/{epochs}  {format_metrics(event.metrics)}  {speed}"
        elif isinstance(event, Evaluated):
            self._lines["held"] = f"{event.result.split}  {format_metrics(event.result.metrics)}"
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_FRAMES:
            self.draw()

    def draw(self) -> None:
        if not self._lines:
            return
        text, self._shown_at = "\n".join(self._lines.values()), time.monotonic()
        bar = f'<progress value="{self._share:.3f}" style="width:100%"></progress>'
        bundle = {"text/plain": text, "text/html": f"{bar}<pre>{escape(text)}</pre>"}
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)

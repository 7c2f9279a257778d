"""Turns the signals that ask a process to end into a request to save first."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from singa.engine.cluster.workers import Workers

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")
_SHOW_CURSOR = b"\x1b[?25h\n"


@dataclass
class StopRequest:
    signal: int | None = None
    """The first that this process got."""
    agreed: int | None = None
    """One that some worker got, and that all know of."""

    def __call__(self) -> bool:
        return self.signal is not None

    def agree(self, workers: Workers) -> bool:
        """Whether any worker was asked to stop. All must ask."""
        self.agreed = next(filter(None, workers.all_gather(self.signal)), None)
        return self.agreed is not None

    def handle(self, number: int, _frame: object) -> None:
        if number == self.signal == signal.SIGINT:
            # Every file is written under another name first, so leaving at once harms none.
            with suppress(OSError, ValueError):
                if os.isatty(2):
                    os.write(2, _SHOW_CURSOR)
                sys.stdout.flush()
            os._exit(128 + number)
        self.signal = self.signal or number


@contextmanager
def catching_signals() -> Iterator[StopRequest]:
    """Outside the main thread Python allows no handlers, and the request stays unset."""
    request, former = StopRequest(), {}
    if threading.current_thread() is threading.main_thread():
        for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
            under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                former[number] = signal.signal(number, request.handle)
    try:
        yield request
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)

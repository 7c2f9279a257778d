"""A command's start and end. Python's own housekeeping there would take a fifth of a short run."""

import atexit
import functools
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


def set_environment() -> None:
    """Libraries read these as they load."""
    # OpenBLAS's idle threads spin, on the cores that our kernels need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pydantic would search every installed package for observers of validation.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


@contextmanager
def importing() -> Iterator[None]:
    """For a command's heavy imports. Modules live to the end, so the garbage collector need never search them."""
    gc.disable()
    try:
        yield
    finally:
        _freeze_once()
        gc.enable()


@functools.cache
def _freeze_once() -> None:
    gc.freeze()
    atexit.register(gc.freeze)  # Python's last collections would only free what the system is about to.


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A request to end then removes half-written files, as Ctrl-C does."""
    import signal
    import threading

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)

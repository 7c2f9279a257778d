"""TensorBoard events that mirror `metrics.jsonl`. A thread writes them, so training never waits for the library."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from singa.engine.errors import import_extra
from singa_cli.store.folder import RunFolder
from singa_cli.store.log import read_log
from singa_cli.training.events import Event, Logged, Observer, unobserved

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_FLUSHES = 5
REWRITTEN_BYTES = 2**17
_LIBRARY = "tensorboardX"


@contextmanager
def tensorboard_observer(folder: RunFolder, wanted: bool | None, first_step: int) -> Iterator[Observer]:
    """`wanted` is `None` for "if the extra is installed". Nothing is touched before the first line is logged."""
    is_installed = wanted is not False and find_spec(_LIBRARY) is not None
    if wanted and not is_installed:
        _import_library()
    if not is_installed:
        yield unobserved
        return
    mirror = _Mirror(folder, first_step)
    try:
        yield mirror.observe
    finally:
        mirror.finish()


class _Mirror:
    def __init__(self, folder: RunFolder, first_step: int) -> None:
        self._folder, self._first_step = folder, first_step
        self._entries: SimpleQueue[tuple[dict[str, Any], float] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write, name="singa-tensorboard", daemon=True)

    def observe(self, event: Event) -> None:
        if not isinstance(event, Logged):
            return
        if self._thread.ident is None:
            self._thread.start()
        if event.entry["step"] > self._first_step and self._thread.is_alive():
            self._entries.put((event.entry, time.time()))

    def finish(self) -> None:
        if self._thread.ident is not None:
            self._entries.put(None)
            self._thread.join()

    def _write(self) -> None:
        try:
            library = _import_library()
            # A killed run's events may stop before its snapshot or go on past it, but its log has been put right.
            # Of a long log only the end is written anew, and the viewer drops the earlier files' points from there.
            is_whole = self._folder.metrics.stat().st_size <= REWRITTEN_BYTES
            entries = read_log(self._folder.metrics, None if is_whole else REWRITTEN_BYTES)
            start = 0 if is_whole else min(entries[0]["step"], self._first_step) + 1
            for stale in self._folder.tensorboard.glob("events.out.tfevents.*") if is_whole else ():
                stale.unlink()
            place = str(self._folder.tensorboard.absolute())
            with library.SummaryWriter(place, purge_step=start, flush_secs=SECONDS_BETWEEN_FLUSHES) as writer:
                for entry in entries:
                    if start <= entry["step"] <= self._first_step:
                        _add(writer, entry, None)
                for entry, moment in iter(self._entries.get, None):
                    _add(writer, entry, moment)
        except Exception as error:  # Whatever the library does, the run matters more than its curves.
            logger.warning("TensorBoard events are not being written: %s", error)


def _add(writer: Any, entry: dict[str, Any], moment: float | None) -> None:
    for label, figure in entry.items():
        if label not in ("step", "epoch", "split"):
            writer.add_scalar(f"{label}/{entry['split']}", figure, entry["step"], moment)


class _WithoutTorch:
    """Hides PyTorch from one thread. tensorboardX would spend seconds importing it, only to name a type."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "torch" and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name=name)


def _import_library() -> ModuleType:
    finder = _WithoutTorch()
    # New lists, as another thread may be walking the old one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        return import_extra(_LIBRARY, "tensorboard", "log.tensorboard")
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]

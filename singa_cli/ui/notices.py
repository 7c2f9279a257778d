"""Shows what the engine and the commands log: info as plain notices on stderr, and warnings marked."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from singa_cli.ui import terminal


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning" if record.levelno >= logging.WARNING else ""
        try:
            terminal.notice(record.getMessage(), label=label, style="yellow")
        except OSError:  # A terminal that has gone away must not stop a run from saving.
            return


@contextmanager
def showing_logs() -> Iterator[None]:
    handler = _Notices()
    levels = {logger: logger.level for logger in map(logging.getLogger, ("singa", "singa_cli"))}
    for logger in levels:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)


@contextmanager
def quietly() -> Iterator[None]:
    """For work whose notices are given at another time."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(earlier)

"""Telling of long work, through the log."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from singa.engine.text import format_duration

logger = logging.getLogger(__name__)

FIRST_SECONDS, LATER_SECONDS = 2, 10
_Item = TypeVar("_Item")


def tracked(
    items: Iterable[_Item], what: str, total: int, size: Callable[[_Item], int] = lambda _: 1
) -> Iterator[_Item]:
    """Work that is soon over says nothing."""
    started, done = time.monotonic(), 0
    due = started + FIRST_SECONDS
    for item in items:
        yield item
        done += size(item)
        if (now := time.monotonic()) >= due and 0 < done < total:
            due, left = now + LATER_SECONDS, format_duration((now - started) * (total - done) / done)
            logger.info("%s: %s of %s, %s left.", what, f"{done:,}", f"{total:,}", left)

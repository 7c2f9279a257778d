"""Decoding in threads, a bounded way ahead of whoever consumes the results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from singa.engine.arrays import Array
from singa.engine.home import thread_count

Item = TypeVar("Item")
Task = Callable[[], None]

ITEMS_AHEAD = 2
SAMPLES_PER_TASK = 4
"""Few, so that threads share a small batch evenly and a stop is prompt."""


def filling(rows: Array, load: Callable[[int], Array]) -> list[Task]:
    """Tasks that together set each `rows[i]` to `load(i)`."""

    def fill(start: int) -> None:
        for index in range(start, min(start + SAMPLES_PER_TASK, len(rows))):
            rows[index] = load(index)

    return [partial(fill, start) for start in range(0, len(rows), SAMPLES_PER_TASK)]


def when_ready(orders: Iterable[tuple[Item, Sequence[Task]]]) -> Generator[Item, None, None]:
    """Yields each item, in order, once its tasks are done. Closing the generator stops the threads."""
    pool = ThreadPoolExecutor(thread_count(), thread_name_prefix="singa-data")
    pending: deque[tuple[Item, list[Future[None]]]] = deque()

    def oldest() -> Item:
        item, futures = pending.popleft()
        for future in futures:
            future.result()
        return item

    try:
        for item, tasks in orders:
            pending.append((item, [pool.submit(task) for task in tasks]))
            if len(pending) > ITEMS_AHEAD:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)

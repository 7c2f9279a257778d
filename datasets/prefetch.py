"""Decoding in threads, a bounded way ahead of whoever consumes the results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from singa.engine.arrays import Array
from singa.engine.home import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[], None]

ITEMS_AHEAD = 2
SAMPLES_PER_TASK = 4
"""Few, so that threads share a small batch evenly and a stop is prompt."""


def filling(rows: Array, load: Callable[[int], object]) -> list[Work]:
    """Tasks that together set each `rows[i]` to `load(i)`."""

    def fill(start: int) -> None:
        for index in range(start, min(start + SAMPLES_PER_TASK, len(rows))):
            rows[index] = load(index)

    return [partial(fill, start) for start in range(0, len(rows), SAMPLES_PER_TASK)]


def when_ready(orders: Iterable[tuple[Item, Sequence[Work]]]) -> Generator[Item, None, None]:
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


def map_in_threads(function: Callable[[int], Result], indices: Sequence[int]) -> Iterator[Result]:
    """The results in order. `Executor.map` would queue a task for every index at once."""

    def order(block: Sequence[int]) -> tuple[Array, list[Work]]:
        results = np.empty(len(block), object)
        return results, filling(results, lambda place: function(block[place]))

    size = 4 * SAMPLES_PER_TASK * thread_count()
    for results in when_ready(order(indices[start : start + size]) for start in range(0, len(indices), size)):
        yield from results

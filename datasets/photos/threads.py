"""Runs one function over many files, on threads, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from singa.engine.home import thread_count

Result = TypeVar("Result")

_BLOCK = 16


def map_blocks(function: Callable[[int], Result], indices: Sequence[int]) -> Iterator[Result]:
    """The results in order. `Executor.map` would queue a task for every file at once."""
    threads = thread_count()
    waiting: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(threads, "singa-photos") as pool:
        for start in range(0, len(indices), _BLOCK):
            waiting.append(pool.submit(list, map(function, indices[start : start + _BLOCK])))
            if len(waiting) > 2 * threads:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()

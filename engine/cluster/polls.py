"""Waiting for MPI without holding a core. MPI's own waits spin, which starves the kernels and the other workers."""

import math
import time
from typing import Any

EAGER_SECONDS = 2e-4
SHORTEST_NAP, LONGEST_NAP = 2e-5, 2e-3


def wait_for(request: Any, longest_nap: float = LONGEST_NAP, deadline: float = math.inf) -> None:
    """Data moves only while the request is tested, so a large transfer wants a short `longest_nap`.

    Raises `TimeoutError` once `time.monotonic()` passes the deadline.

    Not all of mpi4py's requests keep their arguments alive, so the caller holds the buffers. That rules out
    Iallgatherv: mpi4py frees its own copy of the counts at once, while MPI may read them until the end.
    """
    started = time.monotonic()
    while not request.Test():
        now = time.monotonic()
        if now > deadline:
            raise TimeoutError
        if now - started > EAGER_SECONDS:
            time.sleep(min(longest_nap, max(SHORTEST_NAP, (now - started) / 50)))

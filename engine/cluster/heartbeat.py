"""Notices a worker that has fallen silent. MPI would wait for it for ever."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mpi4py import MPI

from singa.engine.errors import UserError

USUAL_TIMEOUT_SECONDS = 20
BEAT_SECONDS = 0.25
FOLLOWERS_GRACE_SECONDS = 2
"""The others wait longer than the leader, so that its message is the one that ends the job."""
EXCUSED_SECONDS = 600
"""How much longer a worker may be silent when it has said that it is loading."""
_ALIVE, _LEAVING, _LOADING = 0, 1, 2
_NOTHING = [None, 0, MPI.BYTE]


def timeout_seconds() -> int:
    chosen = os.environ.get("SINGA_WORKER_TIMEOUT", "").strip()
    if chosen and not (chosen.isdecimal() and 1 <= int(chosen) <= 10**6):
        raise UserError(f"SINGA_WORKER_TIMEOUT is {chosen!r}. Set it to a whole number of seconds, or unset it.")
    return int(chosen or USUAL_TIMEOUT_SECONDS)


class Heartbeat:
    """A thread through which the leader and each other worker keep hearing from one another."""

    def __init__(self, communicator: Any, seconds: int, on_silence: Callable[[list[int]], None]) -> None:
        self._communicator, self._on_silence = communicator, on_silence
        leads = communicator.Get_rank() == 0
        self._peers = range(1, communicator.Get_size()) if leads else range(1)
        # Counting beats instead of reading the clock lets a job be suspended as a whole.
        self._missed = dict.fromkeys(self._peers, 0.0)
        self._most_missed = (seconds + (0 if leads else FOLLOWERS_GRACE_SECONDS)) / BEAT_SECONDS
        self._sending: list[Any] = []
        self._state, self._telling = _ALIVE, threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="singa-heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Returns once the peers have stopped too, so that no message is left under way."""
        self._stopping.set()
        self._thread.join()

    @contextmanager
    def excused(self) -> Iterator[None]:
        """A library that holds Python's lock silences the thread, so the peers are told before it can."""
        self._tell(_LOADING)
        try:
            yield
        finally:
            self._tell(_ALIVE)

    def _run(self) -> None:
        while not self._stopping.wait(BEAT_SECONDS):
            self._tell()
            self._listen(1)
        self._tell(_LEAVING)
        while self._missed:
            time.sleep(BEAT_SECONDS / 100)
            self._listen(1 / 100)
        MPI.Request.Waitall(self._sending)

    def _tell(self, new_state: int | None = None) -> None:
        with self._telling:
            self._state = self._state if new_state is None else new_state
            # MPI may refuse a message for a lost peer. Its silence tells which one that is.
            with suppress(MPI.Exception):
                self._sending = [request for request in self._sending if not request.Test()]
            for peer in self._peers:
                with suppress(MPI.Exception):
                    self._sending.append(self._communicator.Isend(_NOTHING, peer, self._state))

    def _listen(self, beats: float) -> None:
        self._missed = {peer: missed + beats for peer, missed in self._missed.items()}
        with suppress(MPI.Exception):
            self._take_messages()
        if any(missed > self._most_missed for missed in self._missed.values()):
            self._on_silence([peer for peer, missed in self._missed.items() if missed > self._most_missed / 2])

    def _take_messages(self) -> None:
        status = MPI.Status()
        # A probe may only start to fetch a message, which the next one then finds.
        while any(self._communicator.Iprobe(status=status) for _ in range(3)):
            self._communicator.Recv(_NOTHING, status.source, status.tag)
            self._missed[status.source] = -EXCUSED_SECONDS / BEAT_SECONDS if status.tag == _LOADING else 0
            if status.tag == _LEAVING:
                del self._missed[status.source]

"""Starts workers on this machine through mpiexec, and stands for them: it shows their progress, hands them signals,
and returns their result or raises their error. mpiexec itself would hide the terminal and garble the signals."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from pickle import PicklingError
from typing import Any, TypeVar

from singa.datasets.sources.builtin import Progress
from singa.engine.cluster.failures import Failure
from singa.engine.errors import RunError, UserError
from singa_cli.cluster.launchers import local_environment, local_launcher
from singa_cli.cluster.membership import import_mpi
from singa_cli.cluster.messages import DEATHS, SOCKET, Downloaded, Finished, Notice, Setting, Work, unknown_part
from singa_cli.job import plugins
from singa_cli.training.events import Observer, Started
from singa_cli.training.signals import StopRequest, catching_signals

Result = TypeVar("Result")

POLL_SECONDS = 0.05
LEAVING_SECONDS = 5


def supervise(count: int, work: Work[Result], observer: Observer, progress: Progress | None) -> Result:
    if sys.platform == "win32":
        raise UserError(f"--workers needs Linux or macOS. Here, run: mpiexec -n {count} singa ...")
    import_mpi("mpi4py")
    with ExitStack() as stack:
        supervisor = _Supervisor(stack, count, work, observer, progress)
        result: Result = supervisor.run()
    return result


@contextmanager
def _launched(count: int, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    # -P keeps the working folder off the module path. A session of its own keeps Ctrl-C from mpiexec.
    mpiexec = subprocess.Popen(
        [*local_launcher(count), sys.executable, "-P", "-m", f"{__package__}.worker", str(folder)],
        env=local_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        yield mpiexec
    finally:
        try:
            mpiexec.communicate(timeout=LEAVING_SECONDS)
        except subprocess.TimeoutExpired:
            mpiexec.kill()
            mpiexec.wait()


class _Supervisor:
    def __init__(
        self, stack: ExitStack, count: int, work: Work[Any], observer: Observer, progress: Progress | None
    ) -> None:
        self._stack, self._absent, self._observer, self._progress = stack, count, observer, progress
        try:
            self._work = ForkingPickler.dumps(work)
        except (AttributeError, PicklingError) as error:  # A part that was declared inside a function.
            raise unknown_part(error) from error
        self._folder = tempfile.TemporaryDirectory(prefix="singa-")
        folder = Path(stack.enter_context(self._folder))
        os.mkfifo(folder / DEATHS)
        self._deaths = os.open(folder / DEATHS, os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, self._deaths)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(folder / SOCKET))
        self._listener.listen(count)
        self._connections: list[Connection] = []
        self._mpiexec = stack.enter_context(_launched(count, folder))
        stack.callback(self._hang_up)
        self._stop = StopRequest()
        self._outcome: Finished | Failure | None = None
        self._leader: Connection | None = None
        self._death = ""

    def _hang_up(self) -> None:
        """Workers leave at once when this happens."""
        self._listener.close()
        for connection in self._connections:
            connection.close()

    def run(self) -> Any:
        assert self._mpiexec.stdout is not None
        output = self._mpiexec.stdout.fileno()
        while True:
            ready = wait([self._listener, *self._connections, output], POLL_SECONDS)
            if self._listener in ready:
                self._welcome()
            for connection in [each for each in self._connections if each in ready]:
                self._hear(connection)
            self._pass_on_signal()
            if output in ready and not self._relay(os.read(output, 1 << 16)) and ready == [output]:
                return self._result()

    def _welcome(self) -> None:
        connection = Connection(self._listener.accept()[0].detach())
        self._connections.append(connection)
        with suppress(OSError):
            connection.send(Setting(sys.path, plugins.loaded_files()))
            connection.send_bytes(self._work)
        self._absent -= 1
        if not self._absent:  # Nothing is left behind then, however this process ends.
            self._folder.cleanup()

    def _hear(self, connection: Connection) -> None:
        try:
            message = connection.recv()
        except (EOFError, OSError):
            self._connections.remove(connection)
            connection.close()
            return
        if isinstance(message, Finished | Failure):
            self._outcome = self._outcome or message
        elif isinstance(message, Notice):
            logging.getLogger(message.logger).log(message.level, "%s", message.text)
        elif isinstance(message, Downloaded):
            if self._progress is not None:
                self._progress(message.name, message.done, message.total)
        else:
            if isinstance(message, Started):  # Until now there was nothing to save.
                self._stop, self._leader = self._stack.enter_context(catching_signals()), connection
            self._observer(message)

    def _pass_on_signal(self) -> None:
        """Once: it is this process that answers a second Ctrl-C."""
        if self._stop.signal is not None and self._leader is not None:
            with suppress(OSError):
                self._leader.send(self._stop.signal)
            self._leader = None

    def _relay(self, output: bytes) -> bool:
        """Shows what the workers print, but not mpiexec's own account of a failure that we can name."""
        with suppress(BlockingIOError):
            self._death = self._death or os.read(self._deaths, 1 << 16).decode(errors="replace").partition("\n")[0]
        if not (self._death or isinstance(self._outcome, Failure)):
            with suppress(OSError):
                sys.stderr.write(output.decode(errors="replace"))
        return bool(output)

    def _result(self) -> Any:
        if isinstance(self._outcome, Finished):
            return self._outcome.result
        if self._outcome is not None:
            raise self._outcome.error()
        if self._death:
            raise RunError(self._death)
        status = self._mpiexec.wait()
        if status == 128 + signal.SIGINT:
            raise KeyboardInterrupt
        raise RunError(f"The workers ended without a result, and mpiexec with status {status}.")

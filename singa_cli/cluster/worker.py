"""The program that `--workers` runs under mpiexec. It takes its work from the command, and reports back to it."""

import logging
import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

from singa.engine.cluster.failures import Failure
from singa.engine.errors import SingaError
from singa_cli.cluster.launchers import launched_rank
from singa_cli.cluster.membership import joined
from singa_cli.cluster.messages import DEATHS, SOCKET, Downloaded, Finished, Notice, Setting, Work, unknown_part
from singa_cli.job import plugins
from singa_cli.training.events import unobserved


class _Command(logging.Handler):
    """The process that started this one."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection, self._sending = connection, threading.Lock()
        self._setting: Setting = connection.recv()
        self._work = connection.recv_bytes()
        threading.Thread(target=self._obey, name="singa-command", daemon=True).start()

    def tell(self, message: object) -> None:
        with self._sending, suppress(OSError):
            self._connection.send(message)

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(Notice(record.name, record.levelno, record.getMessage()))

    def load_work(self) -> Work[Any]:
        sys.path[:] = self._setting.module_path
        for file in self._setting.plugin_files:
            plugins.load_file(file)
        plugins.load_installed()
        try:
            work: Work[Any] = ForkingPickler.loads(self._work)
        except (AttributeError, ImportError) as error:
            raise unknown_part(error) from error
        return work

    def _obey(self) -> None:
        """Takes the signals that the command passes on. A worker never outlives it."""
        with suppress(EOFError, OSError):
            while True:
                os.kill(os.getpid(), self._connection.recv())
        os._exit(1)


def main(folder: Path) -> None:
    deaths = os.open(folder / DEATHS, os.O_WRONLY | os.O_NONBLOCK)
    command, leads = _Command(Client(str(folder / SOCKET))), launched_rank() == 0
    for logger in map(logging.getLogger, ("singa", "singa_cli")):
        logger.addHandler(command if leads else logging.NullHandler())
        logger.setLevel(logging.INFO)
    try:
        with joined(command.tell, deaths) as workers:
            result = command.load_work()(
                workers=workers,
                observer=command.tell if leads else unobserved,
                progress=lambda *figures: command.tell(Downloaded(*figures)),
            )
        outcome: Finished | Failure = Finished(result)
    except SingaError as error:
        outcome = Failure.of(error)
    if leads:
        command.tell(outcome)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Becoming one of the workers that mpiexec or srun has started."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from singa.engine.cluster.failures import Failure
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.errors import UserError, import_extra
from singa.engine.home import usable_cores
from singa_cli.cluster.launchers import launched_size, speaks_only_pmix
from singa_cli.ui import terminal

_STDERR = 2
# It reads one line, and shows that when the pipe closes.
_WITNESS = """trap '' INT TERM HUP USR1; read -r message && { read -r _; printf '%s\\n' "$message"; }"""
_LAUNCHER_ADVICE = (
    "With the MPICH of singa's mpi extra, use `srun --mpi=pmi2` or the mpiexec beside Python. "
    "For a cluster's Open MPI, uninstall the mpich package, and use `srun --mpi=pmix` or that MPI's mpiexec."
)

_joined: ContextVar[Workers | None] = ContextVar("joined", default=None)


def import_mpi(module: str = "mpi4py.MPI") -> None:
    try:
        import_extra(module, "mpi", "Running several workers")
    except RuntimeError as error:  # mpi4py is there, but no MPI library is.
        raise UserError(f'{error}\nIn singa\'s source folder, run: pip install ".[mpi]"') from error


def _start_mpi() -> None:
    """An MPICH without PMIx would abort in MPI_Init under a launcher that has nothing else, so it is asked first."""
    if speaks_only_pmix():
        import_mpi("mpi4py")
        sys.modules["mpi4py"].rc(initialize=False, finalize=True)
    import_mpi()
    from mpi4py import MPI

    if not MPI.Is_initialized():
        library = MPI.Get_library_version()
        if library.startswith("MPICH") and "pmix" not in library.lower():
            raise UserError(f"The launcher speaks PMIx, which this MPICH does not. {_LAUNCHER_ADVICE}")
        MPI.Init_thread()


def _show(failure: Failure) -> None:
    lines = map(terminal.safe, f"Error: {failure.error()}".split("\n"))
    os.write(_STDERR, ("\n".join(lines) + "\n").encode(errors="replace"))


@contextmanager
def joined(show: Callable[[Failure], None] = _show, deaths: int | None = None) -> Iterator[Workers]:
    """The workers that this process is one of; without a launcher, itself alone. It may be entered again inside.

    `show` gets the reason for ending the job by force. If this process dies, that is written to the file descriptor
    `deaths`, by default as an error on stderr.
    """
    current, size = _joined.get(), launched_size()
    if current is not None or size == 1:
        yield current or ALONE
        return
    with _Witness(_STDERR if deaths is None else deaths) as witness:
        _start_mpi()
        from singa.engine.cluster.heartbeat import timeout_seconds
        from singa.engine.cluster.mpi import MpiWorkers

        def last_words(failure: Failure | None) -> None:
            witness.dismiss()
            if failure is not None:
                show(failure)

        workers = MpiWorkers(timeout_seconds(), last_words)
        witness.brief(
            f"{'Error: ' * (deaths is None)}{workers.name(workers.rank)} (process {os.getpid()}) died. "
            "It crashed or was killed, perhaps for lack of memory. The same command continues from the last snapshot."
        )
        token = _joined.set(workers)
        try:
            with workers.working(), _threads(max(1, usable_cores() // workers.on_cores)):
                _require_size(workers, size)
                yield workers
        finally:
            _joined.reset(token)


def _require_size(workers: Workers, size: int | None) -> None:
    if size not in (None, workers.size):
        raise UserError(
            f"The launcher started {size} processes, but MPI joined {workers.size}, so they do not match. "
            f"{_LAUNCHER_ADVICE}"
        )


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """SINGA_THREADS, where the user has set it, is each worker's."""
    if os.environ.get("SINGA_THREADS", "").strip():
        yield
        return
    os.environ["SINGA_THREADS"] = str(count)
    try:
        yield
    finally:
        del os.environ["SINGA_THREADS"]


class _Witness:
    """A shell that outlives a worker just long enough to name it.

    No other worker could: on a death, launchers kill them all at once, each with its witness.
    """

    def __init__(self, output: int) -> None:
        self._shell = None
        if sys.platform != "win32":
            # It keeps the launcher's connections open, so that the launcher acts only after it has spoken.
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _WITNESS], stdin=subprocess.PIPE, stdout=output, bufsize=0, close_fds=False
            )

    def __enter__(self) -> "_Witness":
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def brief(self, line: str) -> None:
        if self._shell is not None and self._shell.stdin is not None:
            self._shell.stdin.write(f"{line}\n".encode())

    def dismiss(self) -> None:
        if self._shell is not None:
            with suppress(OSError):
                self._shell.kill()
                self._shell.communicate()
            self._shell = None

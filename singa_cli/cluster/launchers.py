"""What MPICH's and Open MPI's mpiexec, and Slurm's srun, tell a process, and how to call mpiexec."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from singa.engine.errors import UserError

# SLURM_NTASKS is not among them: a batch script has it too, and is one process.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID")
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")
_MPIEXECS_OWN = ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_SIZE")
_LAUNCHERS_OWN = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MV2_COMM_WORLD_", "SLURM_")


def _number(names: Sequence[str]) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), None)


def launched_size() -> int | None:
    """How many processes the launcher started: 1 without one, and `None` if only MPI can tell."""
    if _is_typed_in_slurm_shell():
        return 1
    return _number(_SIZES) or (None if "PMIX_RANK" in os.environ else 1)


def _is_typed_in_slurm_shell() -> bool:
    """A command in `srun -n 4 --pty bash` inherits a task's variables, though no other task runs it.

    Only an interactive shell gives its commands a process group of their own.
    """
    task = _number(["SLURM_TASK_PID"])
    if task is None or "SLURM_PTY_PORT" not in os.environ or _number(_MPIEXECS_OWN):
        return False
    try:
        return os.getpgid(task) != os.getpgrp()
    except OSError:  # A container hides the shell.
        return True


def speaks_only_pmix() -> bool:
    return "PMIX_RANK" in os.environ and not {"PMI_FD", "PMI_PORT"} & os.environ.keys()


def launched_rank() -> int:
    return 0 if launched_size() == 1 else _number(_RANKS) or 0


def launched_local_rank() -> int:
    local = _number(_LOCAL_RANKS)
    return launched_rank() if local is None else local


def local_launcher(count: int) -> list[str]:
    """The start of a command that runs `count` processes on this machine, whatever its cores and whoever the user."""
    import subprocess  # `singa --help` loads this module.

    beside_python = shutil.which("mpiexec", path=str(Path(sys.executable).parent))
    mpiexec = beside_python or shutil.which("mpiexec")
    if mpiexec is None:
        raise UserError('Running several workers needs mpiexec. In singa\'s source folder, run: pip install ".[mpi]"')
    version = subprocess.run([mpiexec, "--version"], capture_output=True, text=True, errors="replace").stdout
    options = []
    if "HYDRA" in version:
        # A machine's own name does not always resolve.
        options = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    elif any(name in version for name in ("Open MPI", "OpenRTE", "PRRTE")):
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--host", f"localhost:{count}"]
    return [mpiexec, *options, "-n", str(count)]


def local_environment() -> dict[str, str]:
    """For `local_launcher`: shared memory only, and no trace of an allocation that this process may be part of."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_LAUNCHERS_OWN)}
    return {"UCX_TLS": "self,sm", "OPENBLAS_NUM_THREADS": "1"} | inherited

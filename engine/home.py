"""Where data sets and caches live, and how many threads and how much memory there are to use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from singa.engine.errors import UserError

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def singa_home() -> Path:
    """`SINGA_HOME`, else the platform's cache folder. It may not exist yet."""
    chosen = os.environ.get("SINGA_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("singa")


def thread_count() -> int:
    """`SINGA_THREADS`, else as many threads as the affinity mask and the cgroup allow."""
    chosen = os.environ.get("SINGA_THREADS", "").strip()
    if not chosen:
        return usable_cores()
    if not chosen.isdecimal() or not 1 <= int(chosen) <= 1024:
        raise UserError(f"SINGA_THREADS is {chosen!r}. Set it to a whole number from 1 to 1024, or unset it.")
    return int(chosen)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_core_quotas()])


def _core_quotas() -> Iterator[int]:
    for controller, names in (("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
        for folder in cgroup_folders(controller):
            try:
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            except (OSError, ValueError):  # Another cgroup version, or the quota is "max".
                continue
            if quota > 0:
                yield math.ceil(quota / period)


def cgroup_folders(controller: str) -> list[Path]:
    """This process's cgroup and those above it, whose limits all hold. In version 2, the controller is "".

    A container sees its own limits at the top, but systemd and Slurm set theirs further down.
    """
    own = Path()
    with suppress(OSError, ValueError):
        for _, controllers, place in (line.split(":", 2) for line in _OWN_CGROUPS.read_text().splitlines()):
            if controller in controllers.split(","):
                own = Path(place.lstrip("/"))
    return [_CGROUPS / controller / place for place in (own, *own.parents)]


def available_host_bytes() -> int:
    """What the system could give without swapping, within the limits of the cgroups and of `ulimit -v`."""
    import psutil

    available: int = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        available = min(available, max(0, limit - psutil.Process().memory_info().vms))
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        for folder in cgroup_folders(controller):
            with suppress(OSError, ValueError):  # Another cgroup version, or the limit is "max".
                available = min(available, int((folder / name).read_text()))
    return available

"""Where data sets and caches live, and how many threads to use."""

import math
import os
from pathlib import Path

import platformdirs

from singa.engine.errors import UserError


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
    return min(cores, _cgroup_cores() or cores)


def _cgroup_cores() -> int | None:
    root = Path("/sys/fs/cgroup")
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
        except (OSError, ValueError):  # Another cgroup version, or the quota is "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None

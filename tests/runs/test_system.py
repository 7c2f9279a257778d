"""What runs ask of the system: locks, synced files and a share of the cores."""

import errno
import os
import stat
import threading
from contextlib import ExitStack

import pytest

from singa.engine import home
from singa.engine.files import exclusive, replacing
from singa.engine.home import available_host_bytes


def refuse():
    raise LookupError


def test_a_held_lock_is_refused_or_waited_for(tmp_path):
    order = []
    with ExitStack() as first:
        assert first.enter_context(exclusive(tmp_path / "lock", refuse))
        with pytest.raises(LookupError), exclusive(tmp_path / "lock", refuse):
            pass
        release = threading.Timer(0.1, lambda: (order.append("released"), first.close()))
        with exclusive(tmp_path / "lock", release.start) as is_locked:
            order.append(is_locked)
        release.join()
    assert order == ["released", True]


def test_a_file_system_without_locks_is_still_usable(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    with exclusive(tmp_path / "lock", refuse) as is_locked:
        assert is_locked is False


def test_a_file_system_that_cannot_sync_a_folder_is_still_usable(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    with replacing(tmp_path / "file") as file:
        file.write(b"whole")
    assert (tmp_path / "file").read_bytes() == b"whole"


def enter_cgroups(tmp_path, monkeypatch, own, files):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(home, "_CGROUPS", tmp_path)
    monkeypatch.setattr(home, "_OWN_CGROUPS", tmp_path / "own")


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("0::/job", {"other/cpu.max": "400000 100000"}, 64),
        ("2:cpu,cpuacct:/job\n0::/", {"cpu/job/cpu.cfs_quota_us": "500", "cpu/job/cpu.cfs_period_us": "100"}, 5),
        ("2:cpu:/docker/unseen", {"cpu/cpu.cfs_quota_us": "600", "cpu/cpu.cfs_period_us": "100"}, 6),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_cores_are_what_the_processes_cgroups_allow(tmp_path, monkeypatch, own, files, cores):
    enter_cgroups(tmp_path, monkeypatch, own, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert home.usable_cores() == cores


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/slurm/job", {"slurm/memory.max": "5000", "slurm/job/memory.max": "max"}),
        ("4:memory:/job", {"memory/memory.limit_in_bytes": "9000", "memory/job/memory.limit_in_bytes": "5000"}),
    ],
)
def test_memory_is_what_the_processes_cgroups_allow(tmp_path, monkeypatch, own, files):
    enter_cgroups(tmp_path, monkeypatch, own, files)
    assert available_host_bytes() == 5000

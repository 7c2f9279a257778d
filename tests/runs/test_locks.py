import errno
import threading
from contextlib import ExitStack

import pytest

from singa.engine.files import exclusive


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

import pytest

from support.training import write_pictures


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    """Each test works in its own folder, which holds data.npz."""
    monkeypatch.chdir(tmp_path)
    return write_pictures(tmp_path / "data.npz")

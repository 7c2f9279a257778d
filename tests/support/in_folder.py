"""Fixtures for tests that run commands in a folder of their own. A conftest.py imports them."""

import json

import pytest

from singa_cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def singa(capsys):
    """Runs a command, and gives its JSON; or with `fails`, its message."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main([*map(str, arguments), "--json"])
        out, run.notices = capsys.readouterr()
        assert status == (2 if fails else 0), run.notices
        return run.notices if fails else json.loads(out)

    return run

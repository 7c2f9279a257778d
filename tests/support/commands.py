"""Fixtures that run a command in this process. A conftest.py imports them."""

import json

import pytest

from singa_cli.main import main


@pytest.fixture
def singa(capsys):
    """Runs a command that must succeed, and gives its JSON. `singa.said` is what it wrote on stderr."""

    def singa(*arguments):
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        singa.said = printed.err
        return json.loads(printed.out)

    return singa


@pytest.fixture
def refusal(capsys):
    def refusal(*arguments):
        assert main(list(map(str, arguments))) == 2
        return capsys.readouterr().err

    return refusal

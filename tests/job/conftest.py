import textwrap
from pathlib import Path

import pytest

from singa.engine.errors import UserError
from singa_cli.job.loader import load_job

LEAST = "data: {source: mnist}\nnet: {model: mlp}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder. It holds least.yaml, the smallest job."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "least.yaml").write_text(LEAST)
    return Path.cwd()


@pytest.fixture
def write(folder):
    def write(text, name="job.yaml"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return name

    return write


@pytest.fixture
def job(write):
    """Loads lines that extend the smallest job. `extends` comes last, so that line numbers are the text's own."""
    return lambda text="", *overrides: load_job(write(f"{textwrap.dedent(text)}\nextends: least.yaml"), overrides).job


@pytest.fixture
def refusal(job):
    """The message that `job` fails with."""

    def refusal(text="", *overrides):
        with pytest.raises(UserError) as caught:
            job(text, *overrides)
        return str(caught.value)

    return refusal

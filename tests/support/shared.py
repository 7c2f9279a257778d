"""Real data and Apache SINGA's own files, which are not part of the repository."""

import os
from pathlib import Path

import pytest


def shared_path(relative):
    """A path under `SINGA_TEST_DATA`, which holds `data/` and `singa/artefacts/`. Skips the test without it."""
    root = os.environ.get("SINGA_TEST_DATA")
    if not root or not Path(root, relative).exists():
        pytest.skip(f"SINGA_TEST_DATA does not name a folder with {relative}")
    return Path(root, relative).resolve()

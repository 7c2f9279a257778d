"""`SINGA_TEST_EXHAUSTIVE=1` adds the checks that take minutes of a processor between them."""

import os

import pytest

IS_EXHAUSTIVE = bool(os.environ.get("SINGA_TEST_EXHAUSTIVE"))
exhaustive = pytest.mark.skipif(not IS_EXHAUSTIVE, reason="Set SINGA_TEST_EXHAUSTIVE=1")

"""Importing the libraries that singa is compared with, or skipping the test."""

import functools
import importlib.util
import os
from importlib.metadata import version

import pytest

needs_hub = pytest.mark.skipif(os.environ.get("SINGA_TEST_HUB") != "1", reason="SINGA_TEST_HUB is not 1")


@functools.cache
def _torch():
    torch = pytest.importorskip("torch")
    if importlib.util.find_spec("torchvision") and "+" not in version("torchvision") and "+cpu" in torch.__version__:
        # A torchvision that was built for CUDA cannot load its two compiled ops here, and fails without their names.
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    return torch


def peer(name):
    _torch()
    return pytest.importorskip(name)

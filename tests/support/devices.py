"""The devices that tests run on. `SINGA_TEST_DEVICES=cpu,opencl` names them, and makes absence a failure."""

import functools
import os

import pytest

from singa.engine.devices import open_device
from singa.engine.devices.base import DeviceOptions
from singa.engine.errors import UserError

PRECISIONS = {
    "reference": ["float32"],
    "cpu": ["float32", "bfloat16"],
    "opencl": ["float32", "bfloat16", "float16"],
    "cuda": ["float32", "tf32", "bfloat16", "float16"],
}
REQUIRED = [name for name in os.environ.get("SINGA_TEST_DEVICES", "").split(",") if name]
# PoCL takes minutes to compile the kernels, so opencl has to be asked for. The mock GPU runs the same source.
NAMES = REQUIRED or ["reference", "cpu", "cuda"]
SETTINGS = [(name, precision) for name in NAMES for precision in PRECISIONS[name]]


@functools.cache
def device_or_skip(name, precision="float32"):
    try:
        return open_device(name, DeviceOptions(precision))
    except UserError as error:
        if name in REQUIRED:
            raise
        pytest.skip(str(error))

import pytest

from singa.engine.devices.cpu import CpuDevice
from singa.engine.devices.cpu.library import load_library, runnable_variants
from singa.engine.devices.cpu.variants import variants
from support.devices import device_or_skip


@pytest.fixture
def cpu():
    return device_or_skip("cpu")


@pytest.fixture(params=[variant.name for variant in variants()])
def open_variant(request, cpu):
    """Opens each variant that this machine can run."""
    if request.param not in runnable_variants():
        pytest.skip(f"This machine cannot run {request.param}")
    return lambda threads=2, winograd=True: CpuDevice(load_library(request.param), threads, winograd)

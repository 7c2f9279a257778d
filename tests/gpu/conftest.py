import pytest
from gpu import mock_cuda

from singa.engine.devices import open_device
from singa.engine.devices.base import DeviceOptions
from support.devices import NAMES, device_or_skip


@pytest.fixture
def mocks(monkeypatch):
    return mock_cuda.install(monkeypatch)


@pytest.fixture(params=["mock", *(name for name in ("opencl", "cuda") if name in NAMES)])
def open_gpu(request):
    """Opens, with the options given, the cuda device on the mock and then each real GPU device."""

    def opened(precision="float32", **options):
        if request.param == "mock":
            request.getfixturevalue("mocks")
        else:
            device_or_skip(request.param, precision)
        return open_device(request.param.replace("mock", "cuda"), DeviceOptions(precision, **options))

    return opened

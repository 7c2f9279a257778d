"""A stand-in for CuPy and cuDNN, so that the cuda device runs end to end without a GPU.

Device memory is host memory. The kernels' CUDA source is compiled as C++ for the host, and convolutions are NumPy.
"""

import importlib
import shutil
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest
from gpu.mock_cuda.cublas import Cublas
from gpu.mock_cuda.cudnn import Cudnn
from gpu.mock_cuda.cupy import Cuda

from singa.engine.devices.gpu.cuda import libraries
from singa_cli.selfcheck import server, trials

USERS = [
    *(f"singa.engine.devices.gpu.cuda.{name}" for name in ("compiler", "copies", "device", "plans", "streams")),
    "singa.engine.cluster.nccl_link",
]


def install(patch, capabilities=(90,), driver=12080):
    """Returns the mocks, whose attributes tests may set and inspect. Checks run in this process, to find them."""
    if not shutil.which("c++") or sys.platform != "linux":
        pytest.skip("The mock GPU needs Linux and a C++ compiler")
    with suppress(Exception):  # Where there is a real GPU, later tests must find its libraries behind the mock.
        libraries.load_libraries()
        list(map(importlib.import_module, USERS))
    cuda = Cuda(capabilities)
    modules = {"cupy": SimpleNamespace(cuda=cuda, __version__="14.2.0"), "cudnn": Cudnn(cuda)}
    for name, module in modules.items():
        patch.setitem(sys.modules, name, module)
    for user in map(importlib.import_module, USERS):
        for name in modules.keys() & vars(user):
            patch.setattr(user, name, modules[name])
    patch.setenv("CUDNN_FRONTEND_CUDART_LIB_NAME", "")  # So that what the device sets is undone.
    patch.delenv("CUDNN_FRONTEND_CUDART_LIB_NAME")
    patch.setattr(libraries, "driver_version", lambda: driver)
    patch.setattr(libraries, "load_from_wheel", lambda name: None)
    cublas = Cublas(cuda)
    patch.setattr(libraries, "load_cublas", lambda: cublas)
    patch.setattr(trials.TrialRunner, "run", lambda _, trial: server.run_trial(trial, lambda _: None))
    return SimpleNamespace(cuda=cuda, cudnn=modules["cudnn"], cublas=cublas)

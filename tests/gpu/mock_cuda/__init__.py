"""A stand-in for CuPy and cuDNN, so that the cuda device runs end to end without a GPU.

Device memory is host memory. The kernels' CUDA source is compiled as C++ for the host, and convolutions are NumPy.
"""

import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from gpu.mock_cuda.cudnn import Cudnn
from gpu.mock_cuda.cupy import Cuda
from gpu.mock_cuda.kernels import DriverLibrary

from singa.engine.devices.gpu.cuda.driver import Driver


def checked_launch(driver, function, groups, arguments, *rest, launch=Driver.launch):
    """The library gets only bytes, so the arguments' types are checked before it."""
    assert all(isinstance(argument, np.generic) for argument in arguments)
    assert "".join(argument.dtype.char for argument in arguments) == function.library.signature().decode()
    launch(driver, function, groups, arguments, *rest)


def install(patch, capabilities=(90,), driver=12080):
    """Returns the two mocks, whose attributes tests may set and inspect."""
    if not shutil.which("c++") or sys.platform != "linux":
        pytest.skip("The mock GPU needs Linux and a C++ compiler")
    cuda = Cuda(capabilities)
    mocks = SimpleNamespace(cuda=cuda, cudnn=Cudnn(cuda), driver=DriverLibrary(cuda, driver))
    patch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    patch.setitem(sys.modules, "cudnn", mocks.cudnn)
    patch.setenv("CUDNN_FRONTEND_CUDART_LIB_NAME", "")  # So that what the device sets is undone.
    patch.delenv("CUDNN_FRONTEND_CUDART_LIB_NAME")
    patch.setattr("singa.engine.devices.gpu.cuda.driver.open_library", lambda: mocks.driver)
    patch.setattr(Driver, "launch", checked_launch)
    return mocks

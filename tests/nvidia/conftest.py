"""Real CuPy, NVRTC and cuDNN, without a GPU. .ci/cuda installs them and runs these tests."""

import ctypes
import subprocess

import pytest

from singa.engine.devices.gpu.cuda.libraries import load_libraries

# cuDNN lists the engines that it compiles only where a driver loads.
FUNCTIONS = """
    LibraryLoadData LibraryLoadFromFile LibraryGetKernel LibraryUnload KernelSetAttribute KernelGetAttribute
    OccupancyMaxPotentialClusterSize LaunchKernel LaunchCooperativeKernel LaunchKernelEx GetErrorName GetErrorString
    CtxGetCurrent CtxGetLimit CtxPopCurrent CtxPushCurrent StreamGetCtx LinkCreate LinkAddData LinkComplete LinkDestroy
    DeviceGetCount DeviceGet
"""
DRIVER = "int cuDriverGetVersion(int *version) { *version = 13050; return 0; }\n" + "".join(
    f"int cu{name}(void) {{ return 3; /* not initialised */ }}\n" for name in FUNCTIONS.split()
)


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return folder


@pytest.fixture(scope="session")
def versions(driver_folder):
    ctypes.CDLL(str(driver_folder / "libcuda.so.1"))
    return load_libraries()

"""The right copy of each library is loaded, and the mock has nothing that the real ones lack."""

import inspect
import os
import subprocess
import sys

import pytest
from gpu.mock_cuda import cudnn as mock_cudnn
from gpu.mock_cuda import cupy as mock_cupy

from singa.engine.devices.gpu.cuda.cublas import SIGNATURES
from singa.engine.devices.gpu.cuda.libraries import load_cublas
from singa.engine.devices.gpu.source import make_kernel

LOADING = r"""
import re
from pathlib import Path
from singa.engine.devices.gpu.cuda.libraries import load_libraries
versions = load_libraries()
import cupy
print(cupy.cuda.runtime.runtimeGetVersion() // 1000, versions.nvrtc.partition(".")[0], versions.cudnn // 10000)
print(*set(re.findall(r"libcudart\.so\.(\d+)", Path("/proc/self/maps").read_text())))
"""


def loaded_with(*folders):
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run([sys.executable, "-P", "-c", LOADING], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_toolkit_is_that_of_cupys_build_though_the_other_is_installed_too(driver_folder):
    cupy, nvrtc, _, *runtimes = loaded_with(driver_folder)
    assert [nvrtc, *runtimes] == [cupy, cupy]


def test_an_old_cudnn_on_the_library_path_is_passed_over(driver_folder, tmp_path):
    source = "unsigned long cudnnGetVersion(void) { return 8907; }"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcudnn.so"], input=source, text=True, check=True
    )
    assert loaded_with(tmp_path, driver_folder)[2] == "9"


def test_cublas_has_every_function_that_we_call(versions):
    library = load_cublas()
    assert [name for name in SIGNATURES if not hasattr(library, name)] == []


def test_nccl_loads(versions):
    from singa.engine.cluster.nccl_link import has_nccl

    assert has_nccl()


@pytest.mark.parametrize("capability", [75, 90, 990])
def test_our_compiler_gets_an_image_from_cupys_nvrtc(versions, capability):
    from singa.engine.devices.gpu.cuda.compiler import Compiler

    kernel = make_kernel("shapes.repack", "", {"UNIT": "uint"}, {})
    image = Compiler(versions, capability)._image(kernel)
    assert b".entry repack" in image if capability == 990 else image.startswith(b"\x7fELF")


def test_the_mocks_methods_exist(versions):
    import cudnn
    import cupy

    own = {"enqueue", "view", "holds", "free", "get_elapsed_time", "get_local_runtime_version"}
    pairs = [
        (mock_cudnn.Graph, cudnn.pygraph()),
        (mock_cudnn.Cudnn, cudnn),
        (mock_cupy.Stream, cupy.cuda.Stream),
        (mock_cupy.Event, cupy.cuda.Event),
        (mock_cupy.Graph, cupy.cuda.Graph),
        (mock_cupy.Module, cupy.cuda.Module),
        (mock_cupy.Nvrtc, cupy.cuda.nvrtc),
        (mock_cupy.Cuda, cupy.cuda.runtime),
    ]
    for mock, real in pairs:
        names = {name for name, _ in inspect.getmembers(mock, inspect.isfunction) if not name.startswith("_")}
        assert [name for name in names - own if not hasattr(real, name)] == []

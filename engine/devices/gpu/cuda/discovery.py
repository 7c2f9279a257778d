"""Finding the driver, the libraries and the GPUs, with a one-line cure for whatever is missing."""

import ctypes
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from singa.engine.devices.gpu.cuda.driver import Driver
from singa.engine.errors import UserError

OLDEST_CUDA = 12
OLDEST_CUDNN = 90000
OLDEST_CAPABILITY = 75
AMPERE, HOPPER = 80, 90


@dataclass(frozen=True)
class Libraries:
    driver: Driver
    cuda: Any
    """`cupy.cuda`. CuPy's arrays and kernels are not used."""
    cudnn: Any
    versions: str


@dataclass(frozen=True)
class Gpu:
    number: int
    model: str
    capability: int
    """Such as 90 for 9.0."""
    processors: int
    memory_bytes: int

    @property
    def name(self) -> str:
        return f"cuda:{self.number}"

    @property
    def summary(self) -> str:
        return f"{self.model}, compute capability {self.capability / 10}, {self.memory_bytes / 2**30:.0f} GiB"

    @property
    def shortcoming(self) -> str | None:
        if self.capability < OLDEST_CAPABILITY:
            return f"{self.model} is too old for cuDNN, which needs compute capability 7.5. Use --device opencl."
        return None


def _load_driver() -> Driver:
    with suppress(OSError):
        if (driver := Driver()).version:
            return driver
    raise UserError("No NVIDIA driver was found. Install one, or use --device cpu.", ("device",))


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


@contextmanager
def _needing(library: str, install: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        is_absent = isinstance(error, ModuleNotFoundError)
        problem = f"needs {library}" if is_absent else f"could not load {library}"
        raise UserError(f"The cuda device {problem}. {install}", ("device",)) from error


def _load_runtime(cuda: Any) -> None:
    """cuDNN's frontend opens the runtime by its bare name, which finds pip's copy only once that is loaded.
    Left to guess the name, it may take a toolkit's that is too new for the driver, or warn of finding two."""
    major = cuda.get_local_runtime_version() // 1000
    if sys.platform == "linux":
        os.environ.setdefault("CUDNN_FRONTEND_CUDART_LIB_NAME", f"libcudart.so.{major}")


def _import_cudnn() -> Any:
    """The frontend looks for pip's library only in the main site-packages, so it misses a `--user` install."""
    copies = (Path(folder, "nvidia/cudnn/lib/libcudnn.so.9") for folder in filter(None, sys.path))
    if library := next(filter(Path.is_file, copies), None):
        ctypes.CDLL(str(library))
    return importlib.import_module("cudnn")


def load_libraries() -> Libraries:
    library = _load_driver()
    driver = library.version
    if driver // 1000 < OLDEST_CUDA:
        raise UserError(f"The NVIDIA driver runs only CUDA {_dotted(driver)}. Update it to 525 or newer.", ("device",))
    install = f'In singa\'s source folder, run: pip install ".[cuda{min(driver // 1000, 13)}]"'
    with _needing("CuPy", install):
        cuda = importlib.import_module("cupy").cuda
        runtime = cuda.runtime.runtimeGetVersion()
    if runtime // 1000 > driver // 1000:
        raise UserError(
            f"CuPy is built for CUDA {runtime // 1000}, but the driver runs only {_dotted(driver)}. "
            f"Update the driver, or uninstall cupy-cuda{runtime // 1000}x. {install}",
            ("device",),
        )
    with _needing("NVRTC", install):
        major, minor = cuda.nvrtc.getVersion()
    with _needing("the CUDA runtime", install):
        _load_runtime(cuda)
    with _needing("cuDNN", install):
        cudnn = _import_cudnn()
        version = cudnn.backend_version()
    if version < OLDEST_CUDNN:
        raise UserError(f"The cuda device needs cuDNN 9, and found an older one. {install}", ("device",))
    return Libraries(library, cuda, cudnn, f"NVRTC {major}.{minor}, cuDNN {version}")


def find_gpus(libraries: Libraries) -> list[Gpu]:
    runtime = libraries.cuda.runtime
    try:
        found = [runtime.getDeviceProperties(number) for number in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        message = f"CUDA can use no GPU ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        raise UserError(message, ("device",)) from error
    return [
        Gpu(
            number, it["name"].decode(), 10 * it["major"] + it["minor"], it["multiProcessorCount"], it["totalGlobalMem"]
        )
        for number, it in enumerate(found)
    ]

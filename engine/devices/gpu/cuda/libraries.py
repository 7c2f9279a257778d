"""Loading NVIDIA's driver and libraries in versions that agree, with a one-line cure for whatever is missing."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from singa.engine.errors import UserError

OLDEST_CUDA, NEWEST_CUDA = 12, 13
OLDEST_CUDNN = 90000
_KEY = ("device",)


@dataclass(frozen=True)
class Versions:
    driver: str
    cupy: str
    nvrtc: str
    cudnn: int
    frontend: str
    cublas: str

    @property
    def compilers(self) -> str:
        """Those that decide a result's bits."""
        return f"NVRTC {self.nvrtc}, cuDNN {self.cudnn}, cuBLAS {self.cublas}"

    def __str__(self) -> str:
        return f"driver {self.driver}, CuPy {self.cupy}, {self.compilers}, frontend {self.frontend}"


def driver_version() -> int:
    """The newest CUDA that the driver runs, such as 12040 for 12.4; or 0 without a driver."""
    version = ctypes.c_int()
    with suppress(OSError):
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        driver.cuDriverGetVersion(ctypes.pointer(version))
    return version.value


def _driver_name(version: int) -> str:
    with suppress(OSError):
        return f"{Path('/sys/module/nvidia/version').read_text().strip()} for CUDA {_dotted(version)}"
    return f"for CUDA {_dotted(version)}"


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _install(major: int) -> str:
    return f'In singa\'s source folder, run: pip install ".[cuda{min(major, NEWEST_CUDA)}]"'


@contextmanager
def _needing(library: str, major: int) -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        cause = str(error).strip().partition("\n")[0]
        problem = (
            f"needs {library}" if isinstance(error, ModuleNotFoundError) else f"could not load {library} ({cause})"
        )
        raise UserError(f"The cuda device {problem}. {_install(major)}", _KEY) from error


def load_from_wheel(name: str) -> ctypes.CDLL | None:
    """Whoever asks for that name later gets this copy, whatever else is installed."""
    copies = (copy for folder in filter(None, sys.path) for copy in Path(folder).glob(f"nvidia/*/lib/{name}"))
    return next((ctypes.CDLL(str(copy)) for copy in copies), None)


def load_libraries() -> Versions:
    """After it, `cupy` and `cudnn` may be imported."""
    driver = driver_version()
    if not driver:
        raise UserError("No NVIDIA driver was found. Install one, or use --device cpu.", _KEY)
    if driver // 1000 < OLDEST_CUDA:
        raise UserError(f"The NVIDIA driver runs only CUDA {_dotted(driver)}. Update it to 525 or newer.", _KEY)
    for major in range(OLDEST_CUDA, NEWEST_CUDA + 1):
        if any(distributions(name=f"cupy-cuda{major}x")):  # CuPy 14.0 looks for NVRTC as it is imported.
            _preload_toolkit(major)
    with _needing("CuPy", driver // 1000):
        import cupy

        major = cupy.cuda.runtime.runtimeGetVersion() // 1000
    if major > driver // 1000:
        raise UserError(
            f"CuPy is built for CUDA {major}, but the driver runs only {_dotted(driver)}. "
            f"Update the driver, or uninstall cupy-cuda{major}x. {_install(driver // 1000)}",
            _KEY,
        )
    return Versions(
        _driver_name(driver), cupy.__version__, _checked_toolkit(major), *_load_cudnn(major, driver), _cublas_version()
    )


def _preload_toolkit(major: int) -> None:
    """Left to itself, CuPy takes the newest that it finds, which the driver may not run."""
    with suppress(OSError):  # NVRTC 13.0 does not look beside itself for these.
        load_from_wheel(f"libnvrtc-builtins.so.{major}.*")
    for name in (f"libnvrtc.so.{major}", f"libcudart.so.{major}"):
        with suppress(OSError):  # On Windows, and under CUDA_PATH, CuPy finds them.
            load_from_wheel(name) or ctypes.CDLL(name)


def _checked_toolkit(major: int) -> str:
    """NVRTC's version."""
    import cupy

    with _needing("NVRTC", major):
        nvrtc, minor = cupy.cuda.nvrtc.getVersion()
    with _needing("the CUDA runtime", major):
        runtime = cupy.cuda.get_local_runtime_version() // 1000
    for library, found in (("NVRTC", nvrtc), ("the CUDA runtime", runtime)):
        if found != major:
            raise UserError(f"CuPy is built for CUDA {major}, but {library} is {found}. {_install(major)}", _KEY)
    if sys.platform == "linux":  # Left to guess, cuDNN's frontend may take another runtime, or warn of finding two.
        os.environ.setdefault("CUDNN_FRONTEND_CUDART_LIB_NAME", f"libcudart.so.{major}")
    return f"{nvrtc}.{minor}"


def _load_cudnn(major: int, driver: int) -> tuple[int, str]:
    """Its version and its frontend's."""
    with _needing("cuDNN", major):
        wheel = load_from_wheel("libcudnn.so.9")
        # The frontend would take any libcudnn.so on this path before the wheel's, even cuDNN 8.
        hidden = os.environ.pop("LD_LIBRARY_PATH", None) if wheel else None
        try:
            import cudnn
        finally:
            if hidden is not None:
                os.environ["LD_LIBRARY_PATH"] = hidden
        version = cudnn.backend_version()
    if version < OLDEST_CUDNN:
        raise UserError(f"The cuda device needs cuDNN 9, and found an older one. {_install(major)}", _KEY)
    # Both builds' wheels write the same files, so the one that was installed last counts.
    if wheel and (build := wheel.cudnnGetCudartVersion() // 1000) > driver // 1000:
        raise UserError(
            f"cuDNN is built for CUDA {build}, but the driver runs only {_dotted(driver)}. Update the driver, "
            f"or uninstall nvidia-cudnn-cu{build} and nvidia-cudnn-cu{major}. {_install(major)}",
            _KEY,
        )
    return version, cudnn.__version__


def load_cublas() -> ctypes.CDLL:
    import cupy

    major = cupy.cuda.runtime.runtimeGetVersion() // 1000
    with _needing("cuBLAS", major):
        if sys.platform == "win32":
            from cuda.pathfinder import load_nvidia_dynamic_lib

            load_nvidia_dynamic_lib("cublas")
            return ctypes.CDLL(f"cublas64_{major}.dll")
        return load_from_wheel(f"libcublas.so.{major}") or ctypes.CDLL(f"libcublas.so.{major}")


def _cublas_version() -> str:
    library, numbers = load_cublas(), [ctypes.c_int() for _ in range(3)]
    for kind, number in enumerate(numbers):
        library.cublasGetProperty(kind, ctypes.pointer(number))
    return ".".join(str(number.value) for number in numbers)

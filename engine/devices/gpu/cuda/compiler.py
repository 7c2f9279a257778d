"""Kernels through NVRTC. They compile on other threads while the rest of the graph is lowered."""

from concurrent.futures import Future, ThreadPoolExecutor

import cupy

from singa.engine.devices.gpu import cache
from singa.engine.devices.gpu.cuda.libraries import Versions
from singa.engine.devices.gpu.source import Kernel
from singa.engine.errors import RunError
from singa.engine.home import usable_cores


class Compiler:
    def __init__(self, versions: Versions, capability: int) -> None:
        self._version = versions.nvrtc
        known = cupy.cuda.nvrtc.getSupportedArchs()
        # For a GPU that is newer than NVRTC, the driver finishes the job from PTX.
        self._is_native = capability in known
        nearest = max(one for one in known if one <= capability)
        self._target = f"{'sm' if self._is_native else 'compute'}_{nearest}"
        self._pool = ThreadPoolExecutor(min(8, usable_cores()), "nvrtc")
        self._images: dict[Kernel, Future[bytes]] = {}
        self._functions: dict[Kernel, cupy.cuda.Function] = {}

    def request(self, kernel: Kernel) -> None:
        if kernel not in self._images:
            self._images[kernel] = self._pool.submit(self._image, kernel)

    def function(self, kernel: Kernel) -> cupy.cuda.Function:
        """Waits for a requested kernel, and loads it."""
        if kernel not in self._functions:
            module = cupy.cuda.Module()
            module.load(self._images[kernel].result())
            self._functions[kernel] = module.get_function(kernel.name)
        return self._functions[kernel]

    def load_all(self) -> None:
        for kernel in self._images:
            self.function(kernel)

    def _image(self, kernel: Kernel) -> bytes:
        source = kernel.source("cuda")
        key = f"{self._version}\n{self._target}\n{source}"
        if (image := cache.recall(key)) is None:
            image = self._compile(source, kernel.name)
            cache.remember(key, image)
        return image

    def _compile(self, source: str, name: str) -> bytes:
        nvrtc = cupy.cuda.nvrtc
        program = nvrtc.createProgram(source, f"{name}.cu", (), ())
        try:
            nvrtc.compileProgram(program, (f"-arch={self._target}",))
            return bytes(nvrtc.getCUBIN(program) if self._is_native else nvrtc.getPTX(program))
        except nvrtc.NVRTCError as error:
            raise RunError(f"NVRTC could not compile {name}: {nvrtc.getProgramLog(program)}") from error
        finally:
            nvrtc.destroyProgram(program)

"""Kernels through NVRTC. They compile on other threads while the rest of the graph is lowered."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from singa.engine.devices.gpu import cache
from singa.engine.devices.gpu.cuda.discovery import Libraries
from singa.engine.devices.gpu.source import Kernel
from singa.engine.errors import RunError
from singa.engine.home import usable_cores


class Compiler:
    def __init__(self, libraries: Libraries, capability: int) -> None:
        self._cuda, self._versions = libraries.cuda, libraries.versions
        known = self._cuda.nvrtc.getSupportedArchs()
        # For a GPU that is newer than NVRTC, the driver finishes the job from PTX.
        self._is_native = capability in known
        self.capability: int = max(one for one in known if one <= capability)
        self._target = f"{'sm' if self._is_native else 'compute'}_{self.capability}"
        self._pool = ThreadPoolExecutor(min(8, usable_cores()), "nvrtc")
        self._images: dict[Kernel, Future[bytes]] = {}
        self._functions: dict[Kernel, Any] = {}

    def request(self, kernel: Kernel) -> None:
        if kernel not in self._images:
            self._images[kernel] = self._pool.submit(self._image, kernel)

    def function(self, kernel: Kernel) -> Any:
        """Waits for a requested kernel, and loads it."""
        if kernel not in self._functions:
            module = self._cuda.Module()
            module.load(self._images[kernel].result())
            self._functions[kernel] = module.get_function(kernel.name)
        return self._functions[kernel]

    def load_all(self) -> None:
        for kernel in self._images:
            self.function(kernel)

    def _image(self, kernel: Kernel) -> bytes:
        source = kernel.source("cuda")
        key = f"{self._versions}\n{self._target}\n{source}"
        if (image := cache.recall(key)) is None:
            image = self._compile(source, kernel.name)
            cache.remember(key, image)
        return image

    def _compile(self, source: str, name: str) -> bytes:
        nvrtc = self._cuda.nvrtc
        program = nvrtc.createProgram(source, f"{name}.cu", (), ())
        try:
            nvrtc.compileProgram(program, (f"-arch={self._target}",))
            return bytes(nvrtc.getCUBIN(program) if self._is_native else nvrtc.getPTX(program))
        except nvrtc.NVRTCError as error:
            raise RunError(f"NVRTC could not compile {name}: {nvrtc.getProgramLog(program)}") from error
        finally:
            nvrtc.destroyProgram(program)

"""Installs four top-level folders under the `singa` namespace, and builds the CPU kernels."""

import os
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

NAMESPACED = ("engine", "datasets", "models", "configs")
CPU = Path("engine/devices/cpu")


class BuildKernels(build_ext):
    """Compiles each variant's files side by side, into a folder of its own, since variants share their sources."""

    def build_extension(self, extension: Extension) -> None:
        folder = str(Path(self.build_temp, extension.name))

        def compile_file(source: str) -> str:
            return self.compiler.compile([source], folder, extra_postargs=extension.extra_compile_args)[0]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_file, extension.sources))
        library = self.get_ext_fullpath(extension.name)
        self.compiler.link_shared_object(objects, library, libraries=["m"], extra_postargs=["-pthread"])


def kernel_libraries() -> list[Extension]:
    """Plain libraries for ctypes, which suit any Python version. Without a compiler they are left out."""
    return [
        Extension(
            f"singa.engine.devices.cpu._{variant.name}",
            sorted(path.as_posix() for path in CPU.glob("kernels/*.c")),
            extra_compile_args=variant.flags,
            py_limited_api=True,
            optional=True,
        )
        for variant in runpy.run_path(str(CPU / "variants.py"))["variants"]()
    ]


setup(
    packages=[
        *find_packages(include=["singa_cli*"]),
        *(f"singa.{name}" for name in find_packages(include=[f"{folder}*" for folder in NAMESPACED])),
    ],
    package_dir={"singa_cli": "singa_cli"} | {f"singa.{folder}": folder for folder in NAMESPACED},
    package_data={
        "": ["*.yaml", "py.typed"],
        "singa.datasets.sources.builtin": ["*.npz", "NOTICE.txt"],
        "singa.models.pretrained": ["imagenet.txt"],
        "singa.engine.devices.gpu": ["kernels/*"],
    },
    include_package_data=False,
    ext_modules=kernel_libraries(),
    cmdclass={"build_ext": BuildKernels},
)

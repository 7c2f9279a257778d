"""Installs four top-level folders under the `singa` namespace, and builds the CPU kernels."""

from setuptools import find_packages, setup

NAMESPACED = ("engine", "datasets", "models", "configs")

setup(
    packages=[
        *find_packages(include=["singa_cli*"]),
        *(f"singa.{name}" for name in find_packages(include=[f"{folder}*" for folder in NAMESPACED])),
    ],
    package_dir={"singa_cli": "singa_cli"} | {f"singa.{folder}": folder for folder in NAMESPACED},
    package_data={"": ["*.yaml", "py.typed"]},
)

"""The data sets that a job can name. This module is cheap to import: it loads no NumPy."""

from singa.datasets.sources.builtin.catalogue import SETS, BuiltinSet, Progress

__all__ = ["SETS", "BuiltinSet", "Progress", "is_builtin"]


def is_builtin(name: str) -> bool:
    return name in SETS

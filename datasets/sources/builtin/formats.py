"""The publishers' file formats, as arrays. The content has passed its checksum by now."""

import math
from collections.abc import Sequence

import numpy as np

from singa.datasets.sources.builtin.catalogue import BuiltinSet
from singa.engine.arrays import Array

IDX_PICTURES_HEADER = 16
IDX_LABELS_HEADER = 8


def parse(chosen: BuiltinSet, contents: Sequence[bytes]) -> dict[str, Array]:
    """The arrays of the cached `.npz`, from the content of each of `chosen.members`."""
    if chosen.format == "idx":
        train, test = _idx(chosen, *contents[:2]), _idx(chosen, *contents[2:])
    else:
        train, test = _cifar(chosen, contents[:-1]), _cifar(chosen, contents[-1:])
    return {"x_train": train[0], "y_train": train[1], "x_test": test[0], "y_test": test[1]}


def _idx(chosen: BuiltinSet, pictures: bytes, labels: bytes) -> tuple[Array, Array]:
    return (
        np.frombuffer(pictures, np.uint8, offset=IDX_PICTURES_HEADER).reshape(-1, *chosen.shape),
        np.frombuffer(labels, np.uint8, offset=IDX_LABELS_HEADER),
    )


def _cifar(chosen: BuiltinSet, files: Sequence[bytes]) -> tuple[Array, Array]:
    """A record is the label and then the colour planes. CIFAR-100 puts a coarse label before the fine one."""
    label_bytes = 2 if len(chosen.classes) == 100 else 1
    tables = [np.frombuffer(file, np.uint8).reshape(-1, label_bytes + math.prod(chosen.shape)) for file in files]
    labels = np.concatenate([table[:, label_bytes - 1] for table in tables])
    height, width, channels = chosen.shape
    pictures = np.empty((len(labels), height * width, channels), np.uint8)
    for channel in range(channels):
        start = label_bytes + channel * height * width
        np.concatenate([table[:, start : start + height * width] for table in tables], out=pictures[..., channel])
    return pictures.reshape(-1, *chosen.shape), labels

from pathlib import Path

import pytest
from PIL import Image

from support.data import read_splits


@pytest.fixture
def make(tmp_path):
    """Writes plain PNG pictures, whose red is 10, 20, 30... in the order given, and returns the folder."""

    def make(*names, size=(8, 8)):
        for number, name in enumerate(names, 1):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", size, (10 * number % 256, 0, 0)).save(tmp_path / name, "PNG")
        return tmp_path

    return make


@pytest.fixture
def read():
    return read_splits


@pytest.fixture
def labels():
    """Each file's name, with its class."""

    def labels(examples):
        names, values = examples.targets[0].outputs, examples.targets[0].values
        return [(Path(examples.where(index)).name, names[value]) for index, value in enumerate(values)]

    return labels

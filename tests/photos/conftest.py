from pathlib import Path

import pytest
from PIL import Image

from singa.datasets.examples import Request
from singa.datasets.photos import read_photos
from singa.datasets.spec import DataSpec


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
    return lambda path, **keys: read_photos(Path(path), Request(DataSpec(source=str(path), **keys)))


@pytest.fixture
def labels():
    """Each file's name, with its class."""

    def labels(examples):
        names, values = examples.answers.names, examples.answers.values
        return [(Path(examples.name(index)).name, names[value]) for index, value in enumerate(values)]

    return labels

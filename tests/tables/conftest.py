import pytest

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from support.data import everything, only
from support.in_folder import folder, singa  # noqa: F401
from support.inputs import open_inputs


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def learn(write):
    """Opens a table as training does, and gives its features, its targets and what was learned."""

    def learn(content, target="y", **keys):
        data = open_dataset(DataSpec(source=write(content), target=target, validation="none", test="none", **keys))
        return (
            data.preprocessing.inputs[0].cropped(everything(data.train)),
            only(data.train.targets),
            data.preprocessing,
        )

    return learn


@pytest.fixture
def encode(write):
    """Gives the features of new rows, as prediction does."""

    def encode(content, known):
        inputs = open_inputs([write(content, "new.csv")], DataSpec(source="unused"), known)
        return known.inputs[0].cropped(everything(inputs))

    return encode

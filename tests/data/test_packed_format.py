"""Every release reads packed data of format 1."""

from pathlib import Path

import numpy as np
import pytest

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from support.data import everything, only

FIXTURES = Path(__file__).parent / "format-1"
"""What `singa pack` made of the arrays below. Never write these files anew."""


def counting(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


# The samples, (N, H, W, C) or (N, features), then the task, the outputs and the targets.
PACKED = {
    "colour": ((counting(3, 5, 6, 3) % 251).astype(np.uint8), "classification", ("007", "née, or not"), [1, 0, 1]),
    "grey": (counting(3, 5, 6, 1).astype(np.uint8), "classification", ("0", "1", "2"), [2, 0, 1]),
    "bytes": (counting(2, 5, 6, 4).astype(np.uint8), "multi_label", ("sea", "sky"), [[1, 1], [0, 0]]),
    "floats": ((counting(2, 3) / 7 - 0.5).astype(np.float32), "regression", ("y0", "y1"), [[1.5, -2], [1e6, 0.25]]),
}


@pytest.mark.parametrize("name", PACKED)
def test_format_1_opens_whole(name):
    samples, task, outputs, targets = PACKED[name]
    data = open_dataset(DataSpec(source=str(FIXTURES / f"{name}.bin"), validation="none", test="none"))
    np.testing.assert_array_equal(everything(data.train), samples, strict=True)
    assert (data.preprocessing.targets[0].task, data.preprocessing.targets[0].outputs) == (task, outputs)
    assert only(data.train.targets).tolist() == targets

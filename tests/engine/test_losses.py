import numpy as np
import pytest

from singa.datasets.synthetic import plain_preprocessing
from singa.engine.errors import UserError
from singa.engine.losses import SoftmaxCrossEntropy

DATA = plain_preprocessing((1, 1, 1), "classification", ("a", "b"))


@pytest.mark.parametrize("weights", [[3, 1], {"a": 3}])
def test_class_weights_make_a_weighted_mean(weights):
    targets = np.eye(2)[[0, 1, 1]]
    prepared = SoftmaxCrossEntropy(class_weights=weights).prepare(targets, targets.mean(axis=0), DATA)
    np.testing.assert_allclose(prepared / 3, [[0.6, 0], [0, 0.2], [0, 0.2]])


@pytest.mark.parametrize(
    ("weights", "words"),
    [([1], "for 2 classes"), ({"c": 1}, "no class 'c'"), ([0, 0], "weight 0"), ({"a": 0, "b": 0}, "weight 0")],
)
def test_unusable_class_weights_are_refused(weights, words):
    with pytest.raises(UserError, match=words):
        SoftmaxCrossEntropy(class_weights=weights).check(DATA)

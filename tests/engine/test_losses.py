import numpy as np
import pytest

from singa.datasets.targets import Classes, Labels, Values
from singa.engine.errors import UserError
from singa.engine.nn.losses import SoftmaxCrossEntropy
from singa.engine.trainer.heads import Head
from support.heads import judged

TARGET = Classes(name="y", outputs=("a", "b"))
OUTPUTS = np.array([[2, -1], [0.5, 0], [-3, 1]], np.float32)


@pytest.mark.parametrize("weights", [[3, 1], {"a": 3}])
def test_class_weights_make_a_weighted_mean(weights, device):
    head, classes = Head(TARGET, SoftmaxCrossEntropy(class_weights=weights), []), np.array([0, 1, 1])
    plain = np.logaddexp.reduce(OUTPUTS, 1) - OUTPUTS[np.arange(3), classes]
    for stored in (classes, np.eye(2, dtype=np.float32)[classes]):
        np.testing.assert_allclose(judged(head, OUTPUTS, stored, device)[1] / 3, plain * [0.6, 0.2, 0.2], rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "stored"),
    [(Classes, [1, -1, 0]), (Labels, [[1, 0], [np.nan] * 2, [1, 1]]), (Values, [[3, 4], [np.nan] * 2, [5, 6]])],
)
def test_a_sample_without_the_target_counts_in_no_figure(kind, stored, device):
    target, stored = kind(name="y", outputs=("a", "b")), np.array(stored)
    head = Head(target, target.usual_loss(), [metric() for metric in target.usual_metrics], "y/")
    wild = np.where([[False], [True], [False]], np.float32(1e30), OUTPUTS)
    masked, others = (judged(head, wild[rows], stored[rows], device)[0] for rows in ([0, 1, 2], [0, 2]))
    assert masked.values([head]) == pytest.approx(others.values([head]))


@pytest.mark.parametrize(
    ("weights", "words"),
    [([1], "for 2 classes"), ({"c": 1}, "no class 'c'"), ([0, 0], "weight 0"), ({"a": 0, "b": 0}, "weight 0")],
)
def test_unusable_class_weights_are_refused(weights, words):
    with pytest.raises(UserError, match=words):
        SoftmaxCrossEntropy(class_weights=weights).check(TARGET)

import numpy as np
import pytest

from singa.datasets.targets import Classes, Target
from singa.engine.nn.metrics import Metric
from singa.engine.trainer.heads import Head, Tally
from support.heads import judged

OUTPUTS = np.array([[3, 1, -2, -9], [-1, 2, 1, -9], [2, 2, 1, -9], [-1, 0, 5, -9], [1, -1, -3, -9]], np.float32)
TARGETS = np.eye(4, dtype=np.float32)[[0, 2, 1, 2, 0]]


@pytest.fixture
def figures(device):
    def figures(task, metrics, parts=(slice(None),), **keys):
        target = Target.for_task(task)(name="y", outputs=tuple("abcd"), **keys)
        head = Head(target, target.usual_loss(), [Metric.model_validate(metric) for metric in metrics])
        stored = TARGETS.argmax(axis=1) if target.has_one_class else TARGETS
        found = sum((judged(head, OUTPUTS[part], stored[part], device)[0] for part in parts), Tally()).values([head])
        del found["loss"]
        return found

    return figures


def test_classes(figures):
    # Class d neither occurs nor is predicted, so it is left out of the means. The tie goes to class a.
    assert figures(
        "classification", ["accuracy", {"type": "top_k", "k": 2}, "precision", "recall", "f1"]
    ) == pytest.approx(
        {"accuracy": 0.6, "top_2": 1, "precision": (2 / 3 + 1) / 3, "recall": 0.5, "f1": (0.8 + 2 / 3) / 3}
    )


def test_several_labels(figures):
    expected = {"accuracy": 16 / 20, "precision": (2 / 3 + 1 / 3 + 2 / 3) / 3, "recall": 1}
    assert figures("multi_label", ["accuracy", "precision", "recall"]) == pytest.approx(expected)


def test_errors_are_in_the_targets_units(figures):
    errors = 10 * OUTPUTS - TARGETS
    expected = {"mae": np.abs(errors).mean(), "rmse": np.sqrt(np.square(errors).mean())}
    assert figures("regression", ["mae", "rmse"], std=(10,)) == pytest.approx(expected)


@pytest.mark.parametrize("name", [name for name in Metric.members if name not in ("perplexity", "dice", "iou")])
def test_batches_add_up(name, figures):
    task = Metric.member(name).tasks[0]
    assert figures(task, [name], [slice(2), slice(2, 5)]) == pytest.approx(figures(task, [name]))


@pytest.mark.parametrize("classes", [1, 2, 16, 17, 300])
def test_ties_go_to_the_earlier_class(classes, device):
    outputs = np.random.default_rng(0).choice([-1e30, -1, 0, 2, 1e30], (200, classes)).astype(np.float32)
    target = Classes(name="y", outputs=("a",) * classes)
    head = Head(
        target, target.usual_loss(), [Metric.model_validate(one) for one in ("accuracy", {"type": "top_k", "k": 1})]
    )
    tally, _, decoded = judged(head, outputs, outputs.argmax(axis=1), device)
    np.testing.assert_array_equal(decoded[:, 0], outputs.argmax(axis=1))
    np.testing.assert_allclose(
        decoded[:, 1], target.scores(outputs - outputs.max(1, keepdims=True)).max(axis=1), rtol=1e-5
    )
    assert tally.sums["accuracy"] == tally.sums["top_1"] == 200


def test_a_metric_in_numpy_sees_the_targets_units(figures):
    class Plain(Metric):
        type_name = "plain"

        def sums(self, outcomes):
            return np.abs(outcomes.outputs - outcomes.targets).mean(axis=1).sum()

    found = figures("regression", ["mae", Plain()], mean=(3,), std=(10,))
    assert found["plain"] == pytest.approx(found["mae"])

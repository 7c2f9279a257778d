import numpy as np
import pytest

from singa.datasets.synthetic import plain_preprocessing
from singa.engine.metrics import LONGEST_SHORT_ROW, Metric, Outcomes, Tally, TopK

OUTPUTS = np.array([[3, 1, -2, -9], [-1, 2, 1, -9], [2, 2, 1, -9], [-1, 0, 5, -9], [1, -1, -3, -9]], np.float32)
TARGETS = np.eye(4, dtype=np.float32)[[0, 2, 1, 2, 0]]


def figures(task, metrics, parts=(slice(None),), **changes):
    data = plain_preprocessing((1, 1, 1), task, tuple("abcd")).model_copy(update=changes)
    chosen = [Metric.model_validate(metric) for metric in metrics]
    tallies = (Tally.of(chosen, Outcomes(OUTPUTS[part], TARGETS[part], data), np.arange(5)[part]) for part in parts)
    return sum(tallies, Tally()).values(chosen)


def test_classes():
    # Class d neither occurs nor is predicted, so it is left out of the means. The tie goes to class a.
    assert figures(
        "classification", ["accuracy", {"type": "top_k", "k": 2}, "precision", "recall", "f1"]
    ) == pytest.approx(
        {"loss": 2, "accuracy": 0.6, "top_2": 1, "precision": (2 / 3 + 1) / 3, "recall": 0.5, "f1": (0.8 + 2 / 3) / 3}
    )


def test_several_labels():
    expected = {"loss": 2, "accuracy": 16 / 20, "precision": (2 / 3 + 1 / 3 + 2 / 3) / 3, "recall": 1}
    assert figures("multi_label", ["accuracy", "precision", "recall"]) == pytest.approx(expected)


def test_errors_are_in_the_targets_units():
    errors = 10 * (OUTPUTS - TARGETS)
    expected = {"loss": 2, "mae": np.abs(errors).mean(), "rmse": np.sqrt(np.square(errors).mean())}
    assert figures("regression", ["mae", "rmse"], target_std=(10,)) == pytest.approx(expected)


@pytest.mark.parametrize("name", Metric.members)
def test_batches_add_up(name):
    task = Metric.member(name).tasks[0]
    assert figures(task, [name], [slice(2), slice(2, 5)]) == pytest.approx(figures(task, [name]))


@pytest.mark.parametrize("classes", [1, 2, LONGEST_SHORT_ROW, LONGEST_SHORT_ROW + 1, 300])
def test_ties_go_to_the_earlier_class(classes):
    outputs = np.random.default_rng(0).choice([-np.inf, -1, 0, 2, np.inf], (200, classes)).astype(np.float32)
    outcomes = Outcomes(outputs, outputs, plain_preprocessing((1, 1, 1), "classification", ("a",) * classes))
    np.testing.assert_array_equal(outcomes.said_class, outputs.argmax(axis=1))


def test_outputs_that_are_not_numbers_are_not_among_the_highest():
    data = plain_preprocessing((1, 1, 1), "classification", tuple("abcd"))
    assert TopK(k=2).sums(Outcomes(np.full_like(OUTPUTS, np.nan), TARGETS, data)) == 0

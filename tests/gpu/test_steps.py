import math
from collections import Counter

import numpy as np
import pytest
from gpu.effort import exhaustive
from gpu.steps import compiled_on, losses_of, step_nodes, train, trainer_of

from singa.engine.devices.base import DeviceOptions
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.trainer import step, trainer


def moves_on(device, batch):
    _, moves = train(compiled_on(device, batch=batch), 3)
    return np.concatenate([move.ravel() for move in moves.values()])


def test_steps_move_the_weights_as_on_the_reference(open_gpu):
    losses, moves = train(compiled_on(open_gpu()), 4)
    expected_losses, expected_moves = train(compiled_on(ReferenceDevice()), 4)
    np.testing.assert_allclose(losses, expected_losses, atol=2e-5)
    for name, expected in expected_moves.items():
        assert np.linalg.norm(moves[name] - expected) <= 1e-4 * np.linalg.norm(expected), name


@pytest.mark.parametrize("precision", ["float16", pytest.param("bfloat16", marks=exhaustive)])
def test_half_precision_steps_stray_no_further_than_the_references(open_gpu, precision):
    """The median of three runs, because one ReLU that rounds to the other side can triple a run's error."""
    truths = {batch: moves_on(ReferenceDevice(), batch) for batch in (11, 12, 13)}

    def error(device):
        norm = np.linalg.norm
        return np.median([norm(moves_on(device, batch) - truth) / norm(truth) for batch, truth in truths.items()])

    assert error(open_gpu(precision)) <= 1.5 * error(ReferenceDevice(DeviceOptions(precision))) < 0.01


def test_deterministic_reruns_are_bit_equal(open_gpu):
    first, second = (train(compiled_on(open_gpu("float16", deterministic=True)), 3) for _ in range(2))
    np.testing.assert_equal(first, second)


def test_a_resnet_step_has_few_small_launches(open_gpu):
    compiled = compiled_on(open_gpu("float16"), {"model": "resnet18"}, (64, 64, 3))
    counts = Counter(type(node.op).__name__ for node in step_nodes(compiled))
    assert counts["ElementwiseMany"] == 3, "statistics, filters and vectors"
    assert counts["Elementwise"] <= 5, "the loss and its scale"
    assert (counts["NormalizeBoth"], counts["MaxPoolGradientOf"], counts["NormalizeGradientThrough"]) == (3, 1, 9)
    assert counts["Repack"] == 2 * counts["Unfold"] <= 2, "the first filter and its gradient"


def test_bursts_overlap_but_every_pause_finds_the_state_of_its_step(open_gpu, monkeypatch):
    monkeypatch.setattr(step, "MOST_STEPS_AHEAD", 2)
    monkeypatch.setattr(trainer, "MOST_UNSETTLED_SECONDS", math.inf)

    def bursts_and_weights(pause_every):
        running = trainer_of(compiled_on(open_gpu(deterministic=True)))
        return [(one, one.is_settled and running.state.tensors()) for one in running.run(0, 7, pause_every)]

    stepwise, overlapping = bursts_and_weights(1), bursts_and_weights(5)
    assert [burst.steps.stop for burst, _ in overlapping if burst.is_settled] == [5, 7] and len(overlapping) >= 5
    for burst, weights in overlapping:
        np.testing.assert_equal(losses_of(burst), np.concatenate([losses_of(stepwise[at][0]) for at in burst.steps]))
        if burst.is_settled:
            np.testing.assert_equal(weights, stepwise[burst.steps[-1]][1])

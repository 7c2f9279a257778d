import numpy as np
import pytest

from singa.engine.nn.initializers import Blank, Identity, Initializer
from singa.engine.randomness import generator

SHAPE, FAN_IN, FAN_OUT = (96, 3, 4, 4), 48, 1536


def pictures(count):
    noise = np.random.default_rng(1).normal(size=(200, 9, 9, 3))
    return noise + np.roll(noise, 1, axis=1) + 2 * np.roll(noise, 1, axis=3)


def fill(settings, shape=SHAPE, seed=0):
    initializer = Initializer.model_validate(settings)
    initializer.check(shape, True)
    return initializer.fill(Blank(shape, int(np.prod(shape[1:])), FAN_OUT, generator(seed), pictures))


@pytest.mark.parametrize("name", Initializer.members)
def test_result_is_finite_and_repeatable(name):
    values = fill(name)
    assert values.shape == SHAPE
    assert np.isfinite(values).all()
    np.testing.assert_array_equal(values, fill(name))


@pytest.mark.parametrize(
    ("settings", "mean", "variance", "bounded"),
    [
        ("fan_in", 0, 1 / (3 * FAN_IN), True),
        ({"type": "uniform", "low": 1, "high": 4}, 2.5, 0.75, True),
        ({"type": "gaussian", "mean": -1, "std": 3}, -1, 9, False),
        ("xavier", 0, 2 / (FAN_IN + FAN_OUT), True),
        ({"type": "xavier", "distribution": "normal", "gain": 2}, 0, 8 / (FAN_IN + FAN_OUT), False),
        ("msra", 0, 2 / FAN_IN, False),
        ({"type": "msra", "distribution": "uniform", "mode": "fan_out"}, 0, 2 / FAN_OUT, True),
        ("lecun", 0, 1 / FAN_IN, False),
        ({"type": "lecun", "distribution": "uniform"}, 0, 1 / FAN_IN, True),
    ],
    ids=str,
)
def test_distribution(settings, mean, variance, bounded):
    standard = (fill(settings) - mean) / variance**0.5
    assert standard.mean() == pytest.approx(0, abs=0.05)
    assert standard.var() == pytest.approx(1, abs=0.07)
    assert (np.abs(standard).max() <= 3**0.5 + 1e-5) == bounded


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (4, 2, 3, 3)])
def test_orthogonal(shape):
    singular = np.linalg.svd(fill({"type": "orthogonal", "gain": 2}, shape).reshape(shape[0], -1), compute_uv=False)
    np.testing.assert_allclose(singular, 2, rtol=1e-5)


def test_identity():
    np.testing.assert_array_equal(fill("identity", (3, 5)), np.eye(3, 5))
    filters = fill({"type": "identity", "rest": {"type": "constant", "value": 7}}, (3, 2, 3, 3))
    np.testing.assert_array_equal(filters[:2, :, 1, 1], np.eye(2))
    assert filters[:2].sum() == 2
    assert (filters[2] == 7).all()


def test_sparse_rows_have_exactly_so_many_non_zeros_in_different_places():
    present = fill({"type": "sparse", "non_zeros": 40}).reshape(96, -1) != 0
    assert (present.sum(axis=1) == 40).all()
    assert len(np.unique(present, axis=0)) == 96


def test_whitened_patches_are_uncorrelated():
    filters = fill({"type": "whitening", "epsilon": 1e-9}, (24, 3, 2, 2))
    windows = np.lib.stride_tricks.sliding_window_view(pictures(0), (2, 2), axis=(1, 2))
    responses = np.einsum("nhwcrs,kcrs->nhwk", windows, filters[:12]).reshape(-1, 12)
    np.testing.assert_allclose(responses.T @ responses / len(responses), np.eye(12), atol=1e-6)
    np.testing.assert_array_equal(filters[12:], -filters[:12])


@pytest.mark.parametrize("channels", [1, 2])
def test_identity_of_a_grouped_filter_copies_every_channel(channels):
    blank = Blank((4, channels, 1, 1), 1, 1, np.random.default_rng(0), pictures, groups=4 // channels)
    np.testing.assert_array_equal(Identity().fill(blank)[:, :, 0, 0], np.tile(np.eye(channels), (4 // channels, 1)))

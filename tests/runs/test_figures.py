"""The test figure, its interval and its baseline."""

from pathlib import Path

import numpy as np
import pytest

from singa.engine.nn.intervals import Sampling
from singa.engine.text import number_text
from singa_cli import api
from support.training import singa


def job(**data):
    return {
        "device": "cpu",
        "data": {"source": "t.csv", "target": "y", "batch_size": 16, **data},
        "net": {"model": {"type": "mlp", "hidden": [64]}},
        "updater": {"type": "adam", "learning_rate": 0.03},
        "train": {"epochs": 6},
        "log": {"report": False, "tensorboard": False},
        "snapshot": {"every_epochs": 100},
    }


def write(rows):
    Path("t.csv").write_text("\n".join([",".join([*(f"x{place}" for place in range(12)), "y"]), *rows]))


def noise(random, count):
    return [",".join([*(f"{x:.3f}" for x in random.normal(size=12)), "ab"[random.integers(2)]]) for _ in range(count)]


def test_on_noise_the_interval_covers_chance_as_often_as_it_claims():
    """Through copies, added rows, reordering, other seeds and warm starts. The nets learn their rows by heart."""
    covered, figures = [], []
    for seed in range(25):
        random = np.random.default_rng(seed)
        rows, overrides = noise(random, 120), [f"data.split_seed={seed}"]
        for turn in range(3):
            rows += [rows[place] for place in random.integers(len(rows), size=[0, 60, 200][(seed + turn) % 3])]
            write(random.permutation(rows))
            result = api.train(job(), [*overrides, f"seed={random.integers(99)}"], out=f"{seed}-{turn}")
            low, high = result.test_intervals["accuracy"]
            covered.append(low <= 0.5 <= high)
            figures.append(result.test_metrics["accuracy"])
            rows, overrides = noise(random, 30) + rows, [f"net.weights={result.run}/last.safetensors"]
    assert api.evaluate(result.run / "last.safetensors", split="train").metrics["accuracy"] > 0.9
    # With a true rate of 95%, fewer than 66 of 75 has a chance of 0.4%.
    assert sum(covered) >= 66 and np.mean(figures) == pytest.approx(0.5, abs=0.06)


def test_eval_repeats_the_test_figures_and_the_baseline_is_the_training_majority(capsys):
    random = np.random.default_rng(0)
    write([row[:-1] + "aaab"[place % 4] for place, row in enumerate(noise(random, 400))])
    result = api.train(job(), ["log.report=true", "metrics=[accuracy, f1]"], out="run")
    again = api.evaluate("run", split="test")
    assert (again.metrics, again.intervals, again.baseline) == (
        result.test_metrics,
        result.test_intervals,
        result.baseline,
    )
    assert (result.split, result.test_samples, result.baseline["accuracy"]) == ("validation", 40, 0.75)
    assert result.baseline["loss"] == pytest.approx(-(0.75 * np.log(0.75) + 0.25 * np.log(0.25)), rel=1e-5)
    assert all(low <= result.test_metrics[label] <= high for label, (low, high) in result.test_intervals.items())
    _, text, _ = singa(capsys, "train", "run")
    assert text.startswith("test accuracy") and "baseline 75.0%" in text and "on 40 test samples\n" in text
    assert "test accuracy<small>95%: " in Path("run/report.html").read_text()


def test_too_few_samples_are_called_so(capsys):
    write(noise(np.random.default_rng(0), 40))
    api.train(job(), out="run")
    assert "on 4 test samples: too few" in singa(capsys, "train", "run")[1]


def test_a_shares_interval_is_wilsons_and_copies_count_once():
    assert Sampling(np.arange(50)).share(0.9) == pytest.approx((0.7864, 0.9565), abs=1e-4)
    mistakes = np.repeat(np.arange(50) < 5, 4)
    assert Sampling(np.repeat(np.arange(50), 4), mistakes).share(0.9) == pytest.approx((0.7864, 0.9565), abs=1e-4)


def test_a_means_interval_covers_a_long_tail():
    random, sampling = np.random.default_rng(0), Sampling(np.arange(30))
    intervals = [sampling.mean(random.normal(size=30) ** 2) for _ in range(100)]
    assert sum(low <= 1 <= high for low, high in intervals) >= 90


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (51250.4, "51,250"),
        (1234.56, "1,235"),
        (9999.7, "10,000"),
        (0.00002, "0.00002"),
        (-3.14159, "-3.142"),
        (0, "0"),
        (3e-9, "3e-09"),
    ],
)
def test_numbers_print_as_people_write_them(number, text):
    assert number_text(number) == text

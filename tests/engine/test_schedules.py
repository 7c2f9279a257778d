import pytest
from pydantic import ValidationError

from singa.engine.updater.schedules import Clock, Schedule

CLOCK = Clock(steps_per_epoch=10, total_steps=100)

EXPECTED = [
    ({"type": "constant", "warmup_steps": 4}, {0: 0.25, 3: 1, 99: 1}),
    ({"type": "cosine"}, {0: 1, 50: 0.5, 100: 0}),
    ({"type": "cosine", "warmup_epochs": 2, "final": 0.2}, {9: 0.5, 20: 1, 60: 0.6, 100: 0.2}),
    ({"type": "linear", "steps": 40, "final": 0.5}, {0: 1, 20: 0.75, 40: 0.5, 90: 0.5}),
    ({"type": "piecewise_linear", "points": [[0, 0.2], [0.2, 1], [1, 0]]}, {0: 0.2, 10: 0.6, 60: 0.5}),
    ({"type": "step", "every_epochs": 3}, {29: 1, 30: 0.1, 60: 0.01}),
    ({"type": "exponential", "every_steps": 10, "gamma": 0.25}, {0: 1, 5: 0.5, 20: 0.0625}),
    ({"type": "multi_step", "at_epochs": [1, 5], "gamma": 0.5}, {9: 1, 10: 0.5, 99: 0.25}),
    ({"type": "multi_step", "at_steps": [0, 7], "factors": [2, 0.3]}, {0: 2, 6: 2, 7: 0.3}),
    ({"type": "inverse", "gamma": 0.5, "power": 2}, {0: 1, 2: 0.25}),
    ({"type": "inverse_time", "time_constant": 20}, {20: 0.5, 60: 0.25}),
]


@pytest.mark.parametrize(("settings", "factors"), EXPECTED, ids=str)
def test_factor_is_a_function_of_the_step(settings, factors):
    schedule = Schedule.model_validate(settings)
    assert {step: schedule.at(step, CLOCK) for step in reversed(factors)} == pytest.approx(factors)


def test_every_schedule_has_expected_values():
    assert {settings["type"] for settings, _ in EXPECTED} == set(Schedule.members)


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "step"},
        {"type": "cosine", "warmup_steps": 1, "warmup_epochs": 1},
        {"type": "multi_step", "at_steps": [5, 2]},
        {"type": "multi_step", "at_steps": [2, 5], "factors": [1]},
        {"type": "piecewise_linear", "points": [[0.5, 1], [0.5, 0]]},
    ],
    ids=str,
)
def test_contradiction_is_refused(settings):
    with pytest.raises(ValidationError):
        Schedule.model_validate(settings)

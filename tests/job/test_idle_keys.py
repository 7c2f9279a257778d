"""An updater's key takes effect, or the job is refused. A schedule that a short run cuts off gets a warning."""

import pytest

from singa.engine.updater.schedules import Clock
from support.training import singa, write_job, write_pictures

BIASES = "match: '*.bias', weight_decay_multiplier: 0"
L1 = "regularizer: {type: l1, coefficient: 0.1}"


@pytest.mark.parametrize(
    ("updater", "words"),
    [
        ("momentum: 0.9, dampen_first_step: true", "`dampen_first_step` has no effect without `dampening`"),
        ("rate_in_velocity: true", "`rate_in_velocity` has no effect without `momentum`"),
        ("type: nesterov, momentum: 0, rate_in_velocity: true", "without `momentum`"),
        ("nesterov: true", "`nesterov` has no effect without `momentum`"),
        ("ema_warmup: true", "`ema_warmup` has no effect without `ema`"),
        (f"groups: [{{{BIASES}}}]", "updater.groups.0.weight_decay_multiplier: This has no effect"),
        (f"weight_decay: 0.1, groups: [{{{BIASES}, optimizer: adam}}]", "groups.0.weight_decay_multiplier"),
        ("schedule: {type: cosine, warmup_steps: 50, steps: 50}", "must be more than `warmup_steps`"),
        ("schedule: {type: linear, warmup_epochs: 2, epochs: 1}", "must be more than `warmup_epochs`"),
    ],
)
def test_a_key_without_its_partner_is_refused(refusal, updater, words):
    message = refusal(f"updater: {{{updater}}}")
    assert message.startswith("job.yaml:1: updater")
    assert words in message


@pytest.mark.parametrize(
    "updater",
    [
        f"type: adamw, groups: [{{{BIASES}}}]",
        f"{L1}, groups: [{{{BIASES}}}]",
        f"groups: [{{{BIASES}, {L1}}}]",
        f"groups: [{{{BIASES}, optimizer: adamw}}]",
    ],
)
def test_any_decay_can_be_multiplied(job, updater):
    assert job(f"updater: {{{updater}}}").updater.groups[0].weight_decay_multiplier == 0


@pytest.mark.parametrize(
    ("updater", "total_steps", "words"),
    [
        ("schedule: {type: cosine, warmup_epochs: 2}", 20, "warm-up of 20 steps"),
        ("schedule: {type: cosine, warmup_epochs: 2}", 21, None),
        ("schedule: {type: cosine, warmup_epochs: 2}", 0, None),
        ("schedule: {type: cosine, warmup_epochs: 2, steps: 15}", 100, "drops to `final` at once"),
        ("groups: [{match: a, schedule: {warmup_steps: 50}}]", 30, "warm-up of 50 steps"),
        ("schedule: cosine", 1, None),
    ],
)
def test_a_schedule_against_the_runs_length(job, updater, total_steps, words):
    flaws = job(f"updater: {{{updater}}}").updater.schedule_flaws(Clock(10, total_steps))
    assert [words in flaw for flaw in flaws] == ([True] if words else [])


def test_training_warns_once_of_a_schedule_that_it_cuts_off(capsys, folder):
    write_pictures(folder / "data.npz")
    write_job(folder / "job.yaml", updater={"schedule": {"type": "cosine", "warmup_steps": 9}}, train={"steps": 2})
    status, _, errors = singa(capsys, "train", "job.yaml")
    assert (status, errors.count("Warning: The run ends within the schedule's warm-up of 9 steps")) == (0, 1)
    assert "Raise train.steps" in singa(capsys, "train", "job.yaml")[2]

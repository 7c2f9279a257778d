"""`extends` and KEY=VALUE arguments."""

import logging

import pytest

from singa.engine.errors import UserError
from singa_cli.job.loader import load_job

BASE = """
data: {source: mnist, batch_size: 32, augment: [flip, {type: random_crop, padding: 4}]}
net:
  layers:
    - &conv {type: conv, filters: 8}
    - *conv
    - {type: max_pool, name: pool, kernel: 2}
    - dense
updater:
  learning_rate: 0.1
  momentum: 0.9
  schedule: {type: step, every_epochs: 2, warmup_epochs: 1}
train: {epochs: 3}
snapshot: {every_epochs: 2}
"""


@pytest.fixture
def over(write):
    write(BASE, "base.yaml")
    return lambda text="", *overrides: load_job(write(f"extends: base.yaml\n{text}"), overrides).job


def test_mappings_merge_and_lists_replace(over):
    job = over("data: {augment: [flip]}\nupdater: {momentum: 0.5}\ntrain:")
    assert (job.data.batch_size, len(job.data.augment)) == (32, 1)
    assert (job.updater.learning_rate, job.updater.momentum, job.train.epochs) == (0.1, 0.5, 3)


def test_rivals_replace_each_other(over):
    job = over("net: {model: cnn}", "train.steps=7", "updater.schedule.every_steps=5", "snapshot.every_steps=9")
    assert (job.net.layers, job.net.model.type_name) == (None, "cnn")
    assert (job.train.epochs, job.train.steps) == (None, 7)
    assert (job.updater.schedule.every_epochs, job.updater.schedule.every_steps) == (None, 5)
    assert (job.snapshot.every_epochs, job.snapshot.every_steps) == (2, 9)
    assert over("", "train.steps=null").train.epochs == 3


def test_rivals_in_one_file_are_a_mistake(over):
    with pytest.raises(UserError, match=r"job\.yaml:2: train: .*not both"):
        over("train: {epochs: 1, steps: 1}")


@pytest.mark.parametrize("change", [("updater: adam",), ("updater: {type: Adam}",), ("", "updater.type=adam")])
def test_a_new_type_keeps_the_keys_that_it_has(over, change, caplog):
    with caplog.at_level(logging.INFO):
        updater = over(*change).updater
    assert (updater.type_name, updater.learning_rate, updater.schedule) == ("adam", 0.1, over().updater.schedule)
    assert "drops momentum, and keeps learning_rate and schedule" in caplog.text


def test_a_typed_key_is_never_dropped(over):
    with pytest.raises(UserError, match=r"argument 'updater\.momentum=0\.5'.*adam has no such key"):
        over("", "updater.momentum=0.5", "updater.type=adam")


def test_a_bare_name_merges_like_a_mapping(over, job):
    assert over("updater: sgd") == over()
    assert job("", "net.model.hidden=[3, 4]").net.model.hidden == [3, 4]
    assert job("updater: adam", "updater.learning_rate=1").updater.type_name == "adam"


def test_unsetting(over):
    job = over("updater: {schedule: null}", "data.batch_size=", "data.augment=none")
    assert (job.updater.schedule, job.data.batch_size, job.data.augment) == (None, None, [])


def test_places_in_lists(over):
    changes = ["net.layers.0.filters=16", "net.layers[-1].units=10", "net.layers.pool=avg_pool", "net.layers.4=relu"]
    first, second, pool, dense, added = over("", *changes).net.layers
    assert (first.filters, second.filters, dense.units) == (16, 8, 10)
    assert (pool.type_name, pool.kernel, added.type_name) == ("avg_pool", 2, "relu")


def test_a_place_in_a_default_list(job):
    assert job("", "net.model.hidden.1=20").net.model.hidden == [100, 20]


def test_the_last_argument_wins(over):
    assert over("seed: 1", "seed=2", "seed=3").seed == 3


@pytest.mark.parametrize(
    ("argument", "advice"),
    [
        ("net.layers.9.filters=1", "places are 0 to 3"),
        ("net.layers.pol.kernel=1", "Did you mean 'pool'?"),
        ("seed", "KEY=VALUE"),
        ("train..epochs=1", "KEY=VALUE"),
        ("seed.x=1", "not a mapping"),
        ("data.ignore=[a", "not closed"),
        ("extends=least.yaml", "top of a file"),
        ("epochs=1", "Did you mean 'train.epochs'?"),
        ("lr=1", "Did you mean 'updater.learning_rate'?"),
    ],
)
def test_bad_argument(over, argument, advice):
    with pytest.raises(UserError) as caught:
        over("", argument)
    assert str(caught.value).startswith(f"argument '{argument}': ")
    assert advice in str(caught.value)


def test_a_circle_is_named(write):
    write("extends: b.yaml", "a.yaml")
    write("seed: 1\nextends: ./a.yaml", "b.yaml")
    with pytest.raises(UserError, match=r"^b\.yaml:2: extends: .*a\.yaml extends b\.yaml extends a\.yaml"):
        load_job("a.yaml")


def test_a_missing_base_is_named(write):
    with pytest.raises(UserError, match=r"^job\.yaml:2: extends: .*Did you mean 'least\.yaml'"):
        load_job(write("seed: 1\nextends: lest.yaml"))

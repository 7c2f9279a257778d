"""Which samples are held out: by content, by group, by time, by a column; and after a warm start."""

import logging
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from singa.datasets import keys
from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.preprocessing import Inheritance
from singa.datasets.spec import DataSpec
from singa.datasets.splits.choice import EarlierSplit
from singa.engine.errors import UserError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(count, seed=0, classes="ab"):
    random = np.random.default_rng(seed)
    return [f"{random.normal():.4f},{random.normal():.4f},{random.choice(list(classes))}" for _ in range(count)]


def opened(rows, header="u,v,y", earlier=None, **settings):
    """The data, and each split's rows as text."""
    Path("t.csv").write_text("\n".join([header, *rows]))
    before = earlier and earlier.preprocessing
    inheritance = before and Inheritance(before.inputs, before.targets, EarlierSplit(before.split))
    data = open_dataset(DataSpec(source="t.csv", target="y", **settings), earlier=inheritance)
    lines = {
        name: [int(split.sample_name(at).split(":")[1]) for at in range(len(split))]
        for name, split in data.splits.items()
    }
    return data, {name: sorted(rows[line - 2] for line in own) for name, own in lines.items()}


def sizes(parts):
    return [len(parts.get(name, ())) for name in ("train", "validation", "test")]


def test_keys_never_change():
    rows = np.arange(6, dtype=np.uint8).reshape(2, 3)
    found = keys.as_shares(
        keys.combined(keys.keys_of_rows(rows), keys.keys_of_texts("ab"), keys.keys_of_numbers(np.ones(2))), 7
    )
    assert found.tolist() == [0.9875213107656219, 0.08069669777781996]


def test_classes_give_in_proportion_and_order_and_notation_move_nothing():
    rows = noise(160, classes="a") + noise(30, 1, "b") + noise(10, 2, "c")
    data, parts = opened(rows)
    for split in (data.validation, data.test):
        assert np.bincount(split.targets["y"]).tolist() == [16, 3, 1]
    assert opened(rows[::-1])[1] == parts
    semicolons = opened([row.replace(",", ";").replace(".", ",") for row in rows], "U;V;y")[0]
    assert np.array_equal(semicolons.test.rows, data.test.rows)
    assert opened(rows, split_seed=1)[1]["test"] != parts["test"]
    assert opened(rows, validation=0.3)[1]["test"] == parts["test"]


@pytest.mark.parametrize("columns", [1, 2])
def test_copies_stay_together_whatever_their_identifiers(columns):
    rows = [f"row{place},{row.split(',', 2 - columns)[-1]}" for place, row in enumerate(noise(100) * 3)]
    _, parts = opened(rows, "id," + "u,v,y"[4 - 2 * columns :])
    contents = [{row.partition(",")[2] for row in own} for own in parts.values()]
    assert sum(map(len, contents)) == 100 and sizes(parts) == [240, 30, 30]


def test_copies_of_photos_and_of_arrays_stay_together():
    pictures = np.random.default_rng(0).integers(0, 256, (40, 4, 4, 3), np.uint8)
    np.savez("a.npz", x=np.tile(pictures, (2, 1, 1, 1)), y=np.arange(80) % 2)
    for place in range(80):
        Path(f"photos/{place % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pictures[place % 40]).save(f"photos/{place % 2}/{place}.png")
    for source in ("a.npz", "photos"):
        splits = open_dataset(DataSpec(source=source)).splits.values()
        seen = [
            {sample.tobytes() for batch in split.batches(9) for sample in next(iter(batch.values()))}
            for split in splits
        ]
        assert list(map(len, seen)) == [32, 4, 4]


@pytest.mark.parametrize("slips", [0, 0.2])
def test_rows_that_are_equal_by_nature_are_spread_over_the_splits(slips):
    random = np.random.default_rng(0)
    rows = [f"{'fm'[row % 2]},{'pqr'[row % 3]},{int((row % 2) ^ (random.random() < slips))}" for row in range(1200)]
    _, parts = opened(rows)
    assert sizes(parts) == [960, 120, 120]
    assert all(len({row[:3] for row in own}) == 6 for own in parts.values())


def test_a_category_with_amounts_is_met_in_training():
    random = np.random.default_rng(0)
    _, parts = opened([f"shop{row % 30},{random.normal():.5f}" for row in range(600)] * 2, "shop,y")
    assert len({row.split(",")[0] for row in parts["train"]}) == 30 and not set(parts["train"]) & set(parts["test"])


def test_groups_stay_together_and_are_no_input():
    rows = [f"c{place % 40},{row}" for place, row in enumerate(noise(400))]
    data, parts = opened(rows, "customer,u,v,y", split_by="customer")
    assert [len({row.split(",")[0] for row in own}) for own in parts.values()] == [32, 4, 4]
    assert data.preprocessing.inputs[0].column_names == ["u", "v"] and len(set(data.test.clusters)) == 4
    np.savez("a.npz", x=np.arange(400.0), y=np.arange(400) % 2, patient=np.arange(400) // 10)
    test = open_dataset(DataSpec(source="a.npz", split_by="patient")).test
    assert np.bincount(test.rows // 10).max() == 10 == len(test) / 4


def dated(days, values):
    return [f"{date(2000, 1, 1) + timedelta(int(day))},{value:.3f}" for day, value in zip(days, values, strict=True)]


RANDOM = np.random.default_rng(0)
UNEVEN = np.sort(RANDOM.integers(0, 9000, 400))
SERIES = {
    "daily": dated(range(400), RANDOM.normal(size=400)),
    "a panel": dated(np.arange(400) // 4 * 7, RANDOM.normal(size=400)),
    "a walk at uneven times": dated(UNEVEN, RANDOM.normal(size=400).cumsum()),
}


@pytest.mark.parametrize("name", SERIES)
def test_a_series_is_cut_by_time_in_any_order(name):
    _, parts = opened(list(RANDOM.permutation(SERIES[name])), "day,y")
    assert sizes(parts) == pytest.approx([320, 40, 40], abs=1)
    assert (
        parts["train"][-1][:10] < parts["validation"][0][:10] and parts["validation"][-1][:10] < parts["test"][0][:10]
    )
    assert opened(SERIES[name], "day,y", split_by="none")[1]["test"] != parts["test"]


def test_birthdays_are_no_series_though_age_matters():
    rows = dated(UNEVEN, UNEVEN / 3000 + RANDOM.normal(size=400))
    assert opened(rows, "born,y")[0].preprocessing.split.type_name == "content"
    assert opened(rows, "born,y", split_by="Born")[1]["test"] == sorted(rows)[-40:]


@pytest.mark.parametrize("name", ["Split", "fold_name"])
def test_a_split_column_is_obeyed(name):
    splits = ["Train"] * 50 + ["dev"] * 7 + ["TEST"] * 9
    data, parts = opened([f"{split},{row}" for split, row in zip(splits, noise(66), strict=True)], f"{name},u,v,y")
    assert sizes(parts) == [50, 7, 9] and data.preprocessing.inputs[0].column_names == ["u", "v"]


def test_what_a_given_source_shares_with_training_is_left_out_and_counted(caplog):
    rows, fresh = noise(50), noise(20, 1)
    Path("v.csv").write_text("\n".join(["u,v,y", *rows[:5], *fresh[:10]]))
    Path("w.csv").write_text("\n".join(["y,v,u", *(",".join(row.split(",")[::-1]) for row in rows[:2] + fresh[7:])]))
    data, _ = opened(rows, validation="v.csv", test="w.csv")
    assert (len(data.train), len(data.validation), len(data.test)) == (50, 10, 10)
    assert "5 of the 15 validation samples" in caplog.text and "5 of the 15 test samples" in caplog.text


@pytest.mark.parametrize("seed", range(8))
def test_a_warm_start_scores_nothing_that_was_learned_or_chose(seed):
    random, rows = np.random.default_rng(seed), noise(60, seed, "abc")
    data, parts = opened(rows)
    learned, chose = set(parts["train"]), set(parts["validation"])
    for turn in range(3):
        rows = list(
            random.permutation(rows[5:] + rows[-9:] + noise(int(random.integers(1, 90)), 100 * seed + turn + 9, "abcd"))
        )
        rows = [row.replace("c", "e") for row in rows] if turn == 1 else rows
        data, parts = opened(rows, earlier=data, split_seed=turn, validation=0.3, test=0.3)
        inputs = {
            name: {row[:-2] for row in own} for name, own in (parts | {"learned": learned, "chose": chose}).items()
        }
        assert not inputs["learned"] & (inputs["validation"] | inputs["test"]) and not inputs["chose"] & inputs["test"]
        learned, chose = learned | set(parts["train"]), chose | set(parts["validation"])


def test_weights_that_learned_from_everything_leave_nothing_to_score_but_other_data(caplog):
    caplog.set_level(logging.INFO)
    first, _ = opened(noise(100), validation="none", test="none")
    assert (
        sizes(opened(noise(100) + noise(20, 1), earlier=first)[1]) == [120, 0, 0] and "may have learned" in caplog.text
    )
    assert sizes(opened(noise(100, 2), earlier=first)[1]) == [80, 10, 10]


def test_the_cuts_of_a_series_move_on_with_it():
    rows = dated(range(600), RANDOM.normal(size=600))
    first, _ = opened(rows[:400], "day,y")
    assert sizes(opened(rows, "day,y", earlier=first)[1]) == [480, 60, 60]
    assert sizes(opened(rows[:400], "day,y", earlier=first, test=0.4)[1]) == [320, 40, 40]


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"split_by": "w"}, "no column 'w'"), ({"validation": 0.5, "test": 0.5}, "nothing to train on")],
)
def test_mistakes(settings, words):
    with pytest.raises(UserError, match=words):
        opened(noise(30), **settings)


def test_copies_stay_together_though_some_have_another_label():
    rows = noise(200)
    slips = [row[:-1] + "ab"[row[-1] == "a"] for row in rows[::6]]
    parts = opened(rows * 2 + rows[::2] + slips)[1]
    train, validation, test = ({row[:-2] for row in parts[name]} for name in ("train", "validation", "test"))
    assert test and not train & (validation | test)


def test_a_given_test_source_scores_only_what_the_weights_had_held_out(caplog):
    first, parts = opened(noise(200))
    Path("old.csv").write_text("u,v,y\n" + "\n".join(noise(200)))
    rule = EarlierSplit(first.preprocessing.split)
    Path("new.csv").write_text("u,v,y\n" + "\n".join(noise(100, 1)))
    dataset = open_dataset(DataSpec(source="new.csv", target="y", test="old.csv"), earlier=Inheritance(split=rule))
    assert sorted(noise(200)[row] for row in dataset.test.rows) == sorted(parts["test"])
    assert "have learned from the test data" in caplog.text


def test_a_warm_start_refuses_other_groups_than_its_weights_had():
    first, _ = opened(noise(100))
    with pytest.raises(UserError, match="under another split"):
        opened([f"{row},g{place % 20}" for place, row in enumerate(noise(100))], "u,v,y,g", first, split_by="g")


def test_a_warm_start_promises_nothing_of_samples_that_it_does_not_know_again(caplog):
    caplog.set_level(logging.INFO)
    opened(noise(100, 1), earlier=opened(noise(100))[0])
    assert "will flatter" in caplog.text and "nothing that they learned" not in caplog.text

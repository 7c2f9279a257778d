"""What each kind of column gives the net, and what the target becomes."""

import json
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from singa.datasets.inputs import Columns
from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.spec import DataSpec
from singa.datasets.tables.dates import read_dates
from singa.datasets.tables.numbers import read_numbers
from singa.engine.errors import UserError
from singa.engine.parts import describe
from support.data import only, read_splits
from support.shared import shared_path


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO)


def table(**columns):
    count = len(next(iter(columns.values())))
    columns.setdefault("y", ["ab"[row % 2] for row in range(count)])
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


def kinds(known):
    return {feature.column: feature.type for feature in known.inputs[0].features}


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "null", "None", "?", "-", "#DIV/0!"])
def test_a_missing_number_takes_the_median_and_a_flag(gap, learn):
    assert learn(table(x=[1.5, gap, 4, 10]))[0].tolist() == [[1.5, 0], [4, 1], [4, 0], [10, 0]]


def test_only_the_training_rows_are_learned_from(write):
    path = write(table(x=[1, 2, 3, 1000, ""], c=["p", "p", "q", "r", "r"]))
    examples = read_splits(path, target="y")["train"]
    features = Columns.learn(examples.inputs[0], np.arange(3), DataSpec(source=path), is_first=True)[1].array()
    assert features.dtype == np.float32
    assert features.tolist() == [[0, 1], [0, 2], [-1, 3], [-1, 7], [-1, 2]], (
        "1000 counts as two spans beyond the 1 to 3 of training"
    )


def test_new_rows_follow_the_recipe_after_a_trip_through_json(learn, encode, caplog):
    *_, known = learn(table(size=[1.5, 2, 3, 4], colour=["red", "red", "None", "None"]))
    known = Preprocessing.model_validate_json(json.dumps(describe(known)))
    assert encode("extra,Colour,SIZE\nq,RED,7\nq,none,\nq,pink,8\n", known).tolist() == [
        [0, 1, 7],
        [1, 0, 2.5],
        [0, 0, 8],
    ]
    assert "'pink'" in caplog.text
    with pytest.raises(UserError, match=r"has no column 'size'. Did you mean 'sizes'"):
        encode("colour,sizes\nred,1\n", known)


def test_new_row_without_any_input_is_named(learn, encode, caplog):
    *_, known = learn(table(size=[1.5, 2, 3, 4], colour=["red", "red", "blue", "blue"]))
    assert len(encode("colour,size\nred,\n-,NA\n", known)) == 2
    assert "1 row without any input (line 3)" in caplog.text


def test_another_unit_is_refused(learn, encode):
    *_, known = learn(table(x=["1 kg", "2 kg"]))
    assert encode("x\n3\n", known).tolist() == [[3]]
    with pytest.raises(UserError, match="is in 'lb', but the net was trained on 'kg'"):
        encode("x\n3 lb\n", known)


@pytest.mark.parametrize(
    ("dates", "periods"),
    [
        ([f"{year}-01-01" for year in range(1970, 1980)], []),
        ([f"2020-{month:02}" for month in range(1, 13)], [365.2425]),
        ([f"2020-03-{day:02}" for day in range(1, 13)], [7]),
        ([f"2020-03-01 {hour}:00" for hour in range(12)], [1]),
    ],
)
def test_dates_get_the_cycles_that_they_can_show(dates, periods, learn):
    features, _, known = learn(table(when=dates))
    assert known.inputs[0].features[0].periods == periods
    assert features.shape[1] == 1 + 2 * len(periods)


def test_a_cycle_comes_round(learn):
    features, *_ = learn(table(when=[f"2020-03-{day:02}" for day in range(1, 13)]))
    np.testing.assert_allclose(features[7:, 1:], features[:5, 1:], atol=1e-6)


def test_identifiers_free_text_and_constants_are_left_out_with_a_notice(learn, caplog):
    rows = range(60)
    *_, known = learn(
        table(
            line=[row + 1 for row in rows],
            customerID=[7919 * row % 1000 for row in rows],
            ticket=[f"T{row}" for row in rows],
            review=[f"it was day {row} of the trip" for row in rows],
            planet=["Earth"] * 60,
            blank=[""] * 60,
            store_id=[row % 3 for row in rows],
            area=[("007", "010")[row % 2] for row in rows],
            rooms=[(1, 2, 3, 4, "5+")[row % 5] for row in rows],
            opinion=[("agree very much indeed", "neither agree nor disagree")[row % 2] for row in rows],
            income=[1000 + row * row for row in rows],
            month=[f"{row % 12 + 1:02}" for row in rows],
            secret=[row / 2 for row in rows],
        ),
        ignore=["Secret"],
    )
    categories = dict.fromkeys(["area", "opinion", "rooms", "store_id"], "category")
    assert kinds(known) == categories | {"income": "number", "month": "number"}
    for name in ("line", "customerID", "ticket"):
        assert f"'{name}' (an identifier)" in caplog.text
    for reason in ("'review' (free text)", "'planet' (the same in every row)", "'blank' (empty)"):
        assert reason in caplog.text


def test_a_table_with_nothing_to_learn_from_or_no_target_is_refused(learn):
    with pytest.raises(UserError, match="no column to learn from"):
        learn(table(name=["p", "q", "r"]))
    with pytest.raises(UserError, match=r"Set data\.target .* 'x', 'y'") as caught:
        learn(table(x=[1, 2]), target=None)
    assert caught.value.key == ("data", "target")


@pytest.mark.parametrize("label", ["NA", "null", "None", "nan", "no", "007", "1e3", "2024-01-01"])
def test_labels_are_text(label, learn):
    _, targets, known = learn(table(x=[1.5, 2, 3, 4], y=[label, "EU", "EU", "AS"]))
    assert [known.targets[0].outputs[place] for place in targets] == [label, "EU", "EU", "AS"]


def test_rows_without_a_target_are_counted_and_left_out(learn, caplog):
    features, targets, known = learn(table(x=[1, 2, 3, 4, 5], y=[1.5, "", 3.5, "NA", 0]))
    assert (known.targets[0].task, known.targets[0].outputs) == ("regression", ("y",))
    assert (features.ravel().tolist(), targets.ravel().tolist()) == ([1, 3, 5], [1.5, 3.5, 0])
    assert "left out 2 rows with no 'y' (lines 3, 5)" in caplog.text


def test_listing_the_classes_makes_na_a_gap(learn, caplog):
    content = table(x=[1.5, 2, 3, 4], y=["f", "NA", "m", "f"])
    assert learn(content)[2].targets[0].outputs == ("NA", "f", "m")
    assert "'NA' in column 'y' counts as a class" in caplog.text
    assert learn(content, classes=["m", "f"])[1].tolist() == [1, 0, 1]


@pytest.mark.parametrize("gap", ["", "NA", "-", "unknown"])
def test_a_resumed_run_leaves_out_the_same_rows(gap, write):
    spec = DataSpec(source=write(f"x,y\n0.5,1\n1.5,{gap}\n2.5,0\n3.5,1\n"), target="y", validation="none", test="none")
    first = open_dataset(spec)
    again = open_dataset(spec, first.preprocessing)
    assert (only(again.train.targets).tolist(), again.fingerprint) == ([1, 0, 1], first.fingerprint)


@pytest.mark.parametrize(("classes", "targets"), [(["yes", "no"], [1, 0, 1]), (["1", "0"], [0, 1, 0])])
def test_numbered_labels_are_places_unless_the_classes_are_numbers(classes, targets, learn):
    assert learn("x,y\n0.5,1\n1.5,0.0\n2.5,1\n", classes=classes)[1].tolist() == targets


def test_several_labels_may_be_numbers(learn):
    _, targets, known = learn("x,y\n0.5,1;10\n1.5,2\n2.5,10\n3.5,1\n")
    assert (known.targets[0].outputs, targets.tolist()) == (
        ("1", "2", "10"),
        [[1, 0, 1], [0, 1, 0], [0, 0, 1], [1, 0, 0]],
    )
    assert learn("x;y\n0.5;1,0\n1.5;0\n", task="multi_label")[1].tolist() == [[1, 1], [1, 0]]


def test_na_among_several_labels_is_a_label_until_the_classes_are_listed(learn, caplog):
    table = "x,y\n0.5,a;b\n1.5,NA\n2.5,b\n3.5,\n"
    assert learn(table)[2].targets[0].outputs == ("NA", "a", "b")
    assert "'NA' in column 'y' counts as a class" in caplog.text
    assert learn(table, classes=["a", "b"])[1].tolist() == [[1, 1], [0, 1], [0, 0]]


def test_few_whole_numbers_are_classes_unless_the_job_says_otherwise(learn):
    content = table(x=np.arange(8) / 2, y=[10, 2, "2.0", 1, 10, 1, 2, 1])
    assert learn(content)[2].targets[0].outputs == ("1", "2", "10")
    assert learn(content, task="regression")[1].ravel().tolist() == [10, 2, 2, 1, 10, 1, 2, 1]
    assert learn(table(x=np.arange(50) / 2, y=range(100, 150)))[2].targets[0].task == "regression"


def test_several_labels_a_row(learn):
    _, targets, known = learn(table(x=[1.5, 2, 3], y=["b|a", "b", ""]))
    assert (known.targets[0].task, known.targets[0].outputs, targets.tolist()) == (
        "multi_label",
        ("a", "b"),
        [[1, 1], [0, 1], [0, 0]],
    )


def test_labels_that_differ_only_in_case_get_a_warning(learn, caplog):
    learn(table(x=[1.5, 2, 3, 4], y=["Cat", "Cat", "cat", "dog"]))
    assert "table.csv:4: 'cat' in column 'y' and 'Cat' count as two classes" in caplog.text


def test_names_are_lines_and_the_fingerprint_follows_the_cells(write):
    def opened(content, name):
        return open_dataset(DataSpec(source=write(content, name), target="y", validation="none", test="none"))

    data = opened('x,y\n1.5,"a\nb"\n\n2,c\n', "one.csv")
    assert data.train.sample_name(1).endswith("one.csv:5")
    assert data.fingerprint == opened("y;x\r\na b;1.5\r\nc;2\r\n", "two.csv").fingerprint
    assert data.fingerprint != opened("x,y\n1.5,a b\n3,c\n", "three.csv").fingerprint


@given(st.integers(-(10**12), 10**12))
def test_grouped_numbers_read_back_in_either_notation(cents):
    english = f"{cents / 100:,.2f}"
    assert read_numbers([english])[0]["point"][0] == cents / 100
    assert read_numbers([english.translate(str.maketrans(",.", ".,"))])[0]["comma"][0] == cents / 100


@given(st.lists(st.text("0123456789.,-+/:eE ()%$'TZ²٣jan", max_size=24) | st.text(max_size=8), max_size=10))
def test_any_text_is_a_finite_value_or_none(texts):
    for values in (*read_numbers(texts)[0].values(), *read_dates(texts).values()):
        assert len(values) == len(texts)
        assert not np.isinf(values).any()


@pytest.mark.real_data
def test_real_tables():
    def opened(name, target):
        return open_dataset(DataSpec(source=str(shared_path(f"data/csv/{name}.csv")), target=target))

    cars = opened("cars", "Miles_per_Gallon")
    assert sum(map(len, cars.splits.values())) == 398
    assert kinds(cars.preprocessing).items() >= {"Year": "date", "Origin": "category", "Horsepower": "number"}.items()
    assert "Name" not in kinds(cars.preprocessing)
    raw = kinds(opened("penguins-raw", "Species").preprocessing)
    assert len(raw) == 11
    assert not {"Sample Number", "Individual ID", "Comments", "Region", "Stage"} & set(raw)

"""Cells and files that would give a wrong result without a word."""

import numpy as np
import pytest

from singa.datasets.sources.base import Request
from singa.datasets.sources.choice import source_at
from singa.datasets.spec import DataSpec
from singa.datasets.tables import rows
from singa.engine.errors import UserError


def table(*cells, targets="ab"):
    return "x,y\n" + "".join(f"{cell},{targets[place % len(targets)]}\n" for place, cell in enumerate(cells))


def test_thousands_and_millions_are_numbers_but_kelvin_is_a_unit(learn, encode):
    features, _, known = learn(table("900", "50K", "1.5M", "2k"))
    assert features.ravel().tolist() == [900, 50_000, 1_500_000, 2000]
    assert encode("x\n7K\n", known).item() == encode("x\n7K\n", learn(table(900, 50_000))[2]).item() == 7000
    assert learn(table("273K", "300K"))[0].ravel().tolist() == [273, 300]
    assert learn(table(1, 2, 3, targets=["900", "50K", "1.5K"]), task="regression")[1].ravel().tolist() == [
        900,
        50_000,
        1500,
    ]


def test_percentages_and_shares_meet(learn, encode):
    assert encode("x\n0.3\n0.45\n", learn(table("5%", "60%"))[2]).ravel() == pytest.approx([30, 45])
    assert encode("x\n30%\n", learn(table(0.05, 0.6))[2]).item() == pytest.approx(0.3)
    assert encode("x\n30\n", learn(table("5%", "60%"))[2]).item() == 30


def test_a_value_far_outside_training_is_named_and_bounded(learn, encode, caplog):
    assert encode("x\n25\n1500000\n", learn(table(10, 20))[2]).ravel().tolist() == [25, 40]
    assert "new.csv:3: '1500000' in column 'x' is far outside the 10 to 20" in caplog.text


@pytest.mark.parametrize(
    ("cells", "new"), [((1.5, 2.5), '""'), ("ppqqppqqr", "P.O."), (("2024-01-31", "2024-05-01"), "NA")]
)
def test_a_column_that_has_become_useless_is_named(learn, encode, caplog, cells, new):
    known = learn(table(*cells))[2]
    encode(f"z,x\n1,{cells[0]}\n2,{cells[1]}\n", known)
    assert not caplog.text
    encode(f"z,x\n1,{new}\n2,{new}\n", known)
    assert "column 'x'" in caplog.text


def test_a_spreadsheets_error_is_no_class(learn):
    assert learn(table(1, 2, 3, 4, targets=["a", "#N/A", "b", "#REF!"]))[2].targets[0].outputs == ("a", "b")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["брак", "годен"]),
        ("shift_jis", ["はい", "不良"]),
        ("gbk", ["不合格", "合格"]),
        ("cp1250", ["biały", "Łódź"]),
    ],
)
def test_another_code_page_is_asked_for_and_never_garbled(learn, encode, encoding, names):
    content = table(1, 2, targets=names).encode(encoding)
    with pytest.raises(UserError, match=r"data\.encoding"):
        learn(content)
    assert set(learn(content, encoding=encoding)[2].targets[0].outputs) == set(names)


@pytest.mark.parametrize(
    "names", [["élevé", "modéré"], ["São João", "Größe"], ["£5 – €7", "12°C “ok”"], ["AÇÃO", "créée"]]
)
def test_western_text_needs_no_setting(learn, names):
    for encoding in ("cp1252", "utf-8"):
        assert set(learn(table(1, 2, targets=names).encode(encoding))[2].targets[0].outputs) == set(names)


def test_a_file_of_two_encodings_and_a_wrong_setting_are_refused(learn):
    with pytest.raises(UserError, match="not all UTF-8"):
        learn(table(1, 2, targets=["élevé", "bas"]).encode() + "3,élevé\n".encode("cp1252"))
    with pytest.raises(UserError, match="is not in ascii"):
        learn(table(1, 2, targets=["élevé", "bas"]), encoding="ascii")


def test_a_cell_past_the_limit_is_refused(learn):
    with pytest.raises(UserError, match=r"table\.csv:3: a cell has over"):
        learn(table(1, "x" * (rows.LONGEST_CELL + 1)))


def test_numbers_without_a_header_whose_last_column_is_the_class_are_asked_about(learn):
    with pytest.raises(UserError, match="its last looks like the classes"):
        learn("".join(f"{row / 7:.3f},{row * 1.1:.1f},{row % 3}\n" for row in range(30)), target=None)


def test_columns_that_give_the_answer_away_are_found(write):
    random = np.random.default_rng(0)
    size, sold = random.uniform(1, 9, 100), random.integers(2, size=100)
    price = 10 * size + random.normal(size=100)
    columns = {
        "size": size, "price": price, "tax": 0.19 * price, "sold": sold, "standing": np.array(["listed", "gone"])[sold],
        "buyer": np.where(sold, random.choice(["firm", "person"], 100), ""), "colour": random.choice(list("rgb"), 100),
    }  # fmt: skip
    path = write("\n".join(",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)]))
    for target, expected in (("sold", ["buyer", "standing"]), ("price", ["tax"])):
        spec = DataSpec(source=path, target=target)
        assert source_at(path, Request(spec)).survey(spec).give_aways == expected

"""However a spreadsheet or a person saves a table, it gives the same numbers, or a message that names the cause."""

import numpy as np
import pytest

from singa.datasets.inputs.columns import learned_features
from singa.datasets.sources.base import Request
from singa.datasets.sources.table import Table
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError

CLEAN = """\
Body Mass,town,seen,y
3750.5,Zürich,2024-01-31,crème
-12.25,Bern,2024-02-01,flan
1200,Zürich,2024-03-15,flan
7,Bern,2023-12-02,crème
"""
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, *ROWS = CLEAN.splitlines()


def lines(*rows):
    return "\n".join(rows) + "\n"


def with_dates(*dates):
    return lines(HEADER, *(row.replace(row.split(",")[2], date) for row, date in zip(ROWS, dates, strict=True)))


UNIX_TIMES = 1706659200, 1706745600, 1710460800, 1701475200
SAME = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("è", "e\u0300", 1).replace("ü", "u\u0308", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("3750", "3.750").replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("3750", "3\u00a0750"),
    "thousands commas": CLEAN.replace("3750.5", '"3,750.5"').replace("1200", '"1,200"'),
    "brackets": CLEAN.replace("-12.25", "(12.25)"),
    "typographic minus": CLEAN.replace("-12.25", "\u221212.25"),
    "trailing minus": CLEAN.replace("-12.25", "12.25-"),
    "exponent": CLEAN.replace("1200", "1.2E+03"),
    "currency": CLEAN.replace("1200", "$1200").replace("-12.25", "-$12.25"),
    "units": lines(HEADER, *(row.replace(",", " g,", 1) for row in ROWS)),
    "separator line": "sep=|\n" + CLEAN.replace(",", "|"),
    "bars": CLEAN.replace(",", "|"),
    "two files joined": lines(HEADER, *ROWS[:2], "\ufeff" + HEADER, *ROWS[2:]),
    "title": "Field notes, spring\n\n" + CLEAN,
    "padded title": "Field notes;;;\n;;;\n" + SEMICOLONS,
    "comments": "# Exported: 2024-05-01\n# Source: here\n" + CLEAN,
    "group names": "Details,,,Result\n" + CLEAN,
    "empty rows": lines(HEADER, "", ROWS[0], ",,,", "  ", *ROWS[1:], ",,,", ""),
    "footnote": CLEAN + "Source: the field book\n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes": lines(*(",".join(f'"{cell}"' for cell in row.split(",")) for row in [HEADER, *ROWS])),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "header case": lines("body_mass ,TOWN, Seen,Y", *ROWS),
    "value case": CLEAN.replace("Bern", "BERN", 1),
    "column order": lines(*(",".join(row.split(",")[::-1]) for row in [HEADER, *ROWS])),
    "row numbers": lines("," + HEADER, *(f"{number},{row}" for number, row in enumerate(ROWS))),
    "day first": with_dates("31/01/2024", "01/02/2024", "15/03/2024", "02/12/2023"),
    "month first": with_dates("1/31/24", "2/1/24", "3/15/24", "12/2/23"),
    "dotted dates": with_dates("31.01.2024", "1.2.2024", "15.03.2024", "02.12.2023"),
    "month names": with_dates("31 Jan 2024", "1-Feb-24", '"March 15, 2024"', "2nd December 2023"),
    "offsets": with_dates("2024-01-31T00:00Z", "2024-02-01 05:30+05:30", "2024-03-14T20:00-0400", "2023/12/2 12:00 AM"),
    "serial dates": with_dates("45322", "45323", "45366", "45262").replace("seen", "seen date"),
    "unix seconds": with_dates(*map(str, UNIX_TIMES)).replace("seen", "seen date"),
    "unix milliseconds": with_dates(*(f"{one}000" for one in UNIX_TIMES)).replace("seen", "seen date"),
}


def test_the_clean_table(learn):
    features, targets, known = learn(CLEAN)
    assert known.targets[0].outputs == ("crème", "flan")
    assert targets.tolist() == [0, 1, 1, 0]
    assert features[:, 0].tolist() == [3750.5, -12.25, 1200, 7]
    assert np.diff(features[:, 1]).tolist() == [1, 43, -104]
    assert features[:, -2:].tolist() == [[0, 1], [1, 0], [0, 1], [1, 0]]


def test_unix_times_from_before_the_recognised_years_stay_numbers(learn):
    features, _, _ = learn(with_dates(*map(str, UNIX_TIMES[:3]), "-86400").replace("seen", "seen date"))
    assert features[:, 1].tolist() == [*UNIX_TIMES[:3], -86400]


@pytest.mark.parametrize("way", SAME)
def test_a_way_of_saving_trains_the_same(way, learn):
    features, targets, known = learn(CLEAN)
    other_features, other_targets, other = learn(SAME[way])
    np.testing.assert_array_equal(other_features, features)
    assert (other_targets.tolist(), other.targets[0].outputs) == (targets.tolist(), known.targets[0].outputs)


@pytest.mark.parametrize("way", sorted(set(SAME) - {"serial dates", "unix seconds", "unix milliseconds"}))
def test_a_way_of_saving_predicts_the_same(way, learn, encode):
    features, _, known = learn(CLEAN)
    np.testing.assert_array_equal(encode(SAME[way], known), features)


@pytest.mark.parametrize("separator", ",;\t")
def test_spaces_apostrophes_and_other_separators_in_values_do_not_part_cells(separator, learn):
    rest = ";" if separator == "," else ","
    labels = [f"it's Joe's{rest} isn't it", f"O'Neil's dog{rest} I'd say"]
    features, _, known = learn(lines(f"x{separator}y", *(f"{n}.5{separator}{labels[n % 2]}" for n in range(6))))
    assert known.targets[0].outputs == tuple(sorted(labels))
    assert features.ravel().tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,kind"])
def test_a_header_may_hold_numbers(header, learn):
    features, targets, _ = learn(lines(header, "0.5,7,1", "1.5,9,0", "2.5,8,1"), target=header.split(",")[-1])
    assert (features.tolist(), targets.tolist()) == ([[0.5, 7], [1.5, 9], [2.5, 8]], [1, 0, 1])


def test_bars_between_labels_do_not_part_cells(learn):
    _, targets, known = learn("x,y\n0.5,a|b\n1.5,b|c\n2.5,a|c\n")
    assert (known.targets[0].outputs, targets.tolist()) == (("a", "b", "c"), [[1, 1, 0], [0, 1, 1], [1, 0, 1]])


def test_totals_are_left_out_but_a_class_called_total_is_not(learn, caplog):
    features, *_ = learn("y,x\na,1.5\nb,2\na,3\nTotal,6.5\n")
    assert features.ravel().tolist() == [1.5, 2, 3]
    assert "table.csv:5: this row sums up" in caplog.text
    assert learn("y,x\npartial,1.5\ntotal,2\npartial,3\ntotal,6.5\n")[2].targets[0].outputs == ("partial", "total")


def test_rows_that_omit_their_last_cells_have_them_empty(learn, caplog):
    features, *_ = learn("y;a;b\np;1,5;2\nq;2,5\np;3,5;4\n")
    assert features.tolist() == [[1.5, 2, 0], [2.5, 3, 1], [3.5, 4, 0]]
    assert "line 3" in caplog.text


def test_a_doubtful_decimal_mark_is_settled_or_refused(learn, encode):
    doubtful = "x;y\n1.234;a\n2.500;b\n"
    with pytest.raises(UserError, match=r"table\.csv:2: '1\.234' in column 'x' .*data\.decimal_mark"):
        learn(doubtful)
    assert learn(doubtful, decimal_mark="comma")[0].ravel().tolist() == [1234, 2500]
    assert learn(doubtful, decimal_mark="point")[0][1, 0] == 2.5
    assert learn(doubtful.replace(";", ","))[0][1, 0] == 2.5
    features, _, known = learn("x;z;y\n1.234;0,5;a\n2.500;1,5;b\n")
    assert features[:, 0].tolist() == [1234, 2500]
    assert encode("x;z\n3.000;1,250\n", known).tolist() == [[3000, 1.25]]
    assert encode("x,z\n3.000,1.250\n", known).tolist() == [[3, 1.25]]


def test_a_doubtful_date_order_is_settled_or_refused(learn, encode):
    doubtful = "day,y\n01/02/2024,a\n01/03/2024,b\n"
    with pytest.raises(UserError, match=r"table\.csv:2: '01/02/2024' .*data\.date_order"):
        learn(doubtful)
    assert np.diff(learn(doubtful, date_order="day_first")[0][:, 0]) == 29
    assert np.diff(learn(doubtful, date_order="month_first")[0][:, 0]) == 1
    features, _, known = learn(doubtful + "13/03/2024,a\n")
    np.testing.assert_array_equal(encode("day\n01/02/2024\n", known), features[:1])


MANY = [f"{n}.5,{'ab'[n % 2]}" for n in range(30)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "is empty"),
        ("x,y\n", "no rows below it"),
        ("1,2\n3,4\n", r"table\.csv:1: the table starts with numbers"),
        ("5.1,3.5,0.2,a\n4.9,3,0.2,b\n4.7,3.2,0.2,a\n", r"table\.csv:1: the table starts with numbers"),
        ("0,n/a,0\n1,2,3\n", r"table\.csv:1: the table starts with numbers"),
        ("x,x,y\n1,2,a\n", "two columns are called 'x'"),
        ("x,y\n1,a\n2,b\n3,a,c\n4,b\n5,a\n", r"table\.csv:4: this row has 3 cells"),
        ('x,z,y\n1,2,a\n2,"3,b\n3,4,a\n', r"table\.csv:3: a double quote"),
        ('x,y\n1,a\n2,b\n3,"a\n4,b\n', r"table\.csv:4: a double quote"),
        (lines("x,y", *MANY, "about 3,a"), r"table\.csv:32: 'about 3' in column 'x' is not a number"),
        (lines("x,y", *MANY, "1e39,a"), "'1e39' in column 'x' is not a number"),
        (lines("x,y", *(row.replace(",", " kg,") for row in MANY), "3 lb,a"), "'3 lb' in column 'x'"),
        ("x,y\n13/01/2024,a\n14/01/2024,b\n01/15/2024,a\n", "'01/15/2024' in column 'x' is not a date"),
        (b"PK\x03\x04\x14\x00", "cut short or damaged"),
        (b"\x89\xff\xfe\x01\x00\x02", "is not text"),
        ("x,yy\n1,a\n", "has no column 'y'. Did you mean 'yy'"),
        ("x,y\n1,\n2,\n", "no row has a value in column 'y'"),
    ],
)
def test_a_table_that_cannot_be_read_gets_its_cause_named(content, message, write):
    spec = DataSpec(source=write(content), target="y")
    with pytest.raises(UserError, match=message):
        examples = Table(location=spec.source).read(Request(spec))["train"]
        learned_features(examples.inputs[0], np.arange(len(examples)), is_first=True)

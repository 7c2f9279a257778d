"""Other forms of a table, and large ones, give what a small CSV gives."""

import bz2
import csv
import datetime
import gc
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pytest

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.pipeline.unlabelled import open_inputs
from singa.datasets.spec import DataSpec
from singa.datasets.tables import files, reader
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.reader import TableFile
from singa.engine.errors import UserError
from support.data import everything, only

pa = pytest.importorskip("pyarrow")
NAMES = ["id", "size", "count", "kind", "day", "paid", "y"]


def rows(count=400):
    random = np.random.default_rng(0)
    return [
        [
            f"c{row}",
            None if row % 9 == 0 else round(random.normal() * 50, 3),
            int(random.integers(10**6)),
            ["red", 'a "b", c', "grün", None][row % 4],
            datetime.date(2020, 1, 1) + datetime.timedelta(int(random.integers(900))),
            row % 3 == 0,
            round(random.normal(), 4),
        ]
        for row in range(count)
    ]


def as_csv(table, names=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([names, *table])
    return text.getvalue().encode()


def workbook(path, **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(path)


def save(name, table):
    objects = [json.dumps(dict(zip(NAMES, row, strict=True)), default=str) for row in table]
    ending = Path(name).suffix
    if ending == ".xlsx":
        workbook(name, rows=[["A title"], [], NAMES, *table])
    elif ending in (".parquet", ".feather"):
        arrow = pa.table(dict(zip(NAMES, zip(*table, strict=True), strict=True)))
        module = pytest.importorskip(f"pyarrow{ending}")
        module.write_table(arrow, name) if ending == ".parquet" else module.write_feather(arrow, name)
    elif ending == ".zip":
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("rows.csv", as_csv(table))
    else:
        texts = {".jsonl": "\n".join(objects).encode(), ".json": f"[{','.join(objects)}]".encode()}
        pack = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}.get(ending, bytes)
        Path(name).write_bytes(pack(texts.get(Path(name).suffixes[0]) or as_csv(table)))
    return name


@pytest.fixture
def as_large(monkeypatch):
    """From its call on, any file goes through Arrow, in many blocks."""

    def switch():
        monkeypatch.setattr(files, "LARGE_BYTES", 0)
        monkeypatch.setattr("singa.datasets.tables.batches.BLOCK_BYTES", 14_000)
        monkeypatch.setattr(reader, "_CELLS_A_PIECE", 500)

    return switch


def opened(source, **keys):
    data = open_dataset(DataSpec(source=source, target="y", **keys))
    learned = data.preprocessing.inputs[0].model_dump()
    return (
        learned,
        data.fingerprint,
        [(everything(one).tolist(), only(one.targets).tolist()) for one in data.splits.values()],
    )


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "a.data",
        "a.csv.gz",
        "a.csv.bz2",
        "a.csv.xz",
        "a.zip",
        "a.jsonl",
        "a.jsonl.gz",
        "a.json",
        "a.xlsx",
        "a.parquet",
        "a.feather",
    ],
)
def test_a_form_gives_what_the_csv_gives(singa, as_large, name, is_large):
    expected = opened(save("plain.csv", rows()))
    if is_large:
        as_large()
    assert opened(save(name, rows())) == expected
    assert [one["column"] for one in expected[0]["features"]] == ["count", "day", "kind", "paid", "size"]


FLAWS = {
    "blank rows": lambda lines: [*lines[:300], "", ",,,,,,", " ", *lines[300:]],
    "a break in a cell": lambda lines: [line.replace("red", '"r\ned"') for line in lines],
    "spaces": lambda lines: [line.replace(",", ", ").replace('""b"",  c', "b") for line in lines],
    "joined files": lambda lines: [*lines[:350], lines[0], *lines[350:]],
    "a total": lambda lines: [*lines, "Total,5,6,,,,7"],
    "short rows": lambda lines: [*lines[:390], "c,1.5,2", "a note", *lines[390:]],
    "a title": lambda lines: ["\ufeffsep=,", "Sales", "", *lines],
    "late units": lambda lines: [*lines, "c,(5),0012,red,2020-01-01,True,1.5", "c,$7,1e3,red,2020-01-01,True,1.5"],
    "late words": lambda lines: [*lines, "c,unknown,-,red,NA,True,n/a"],
}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("flaw", FLAWS)
def test_arrow_reads_as_the_plain_reader_does(singa, as_large, flaw, ending):
    Path("a.csv").write_bytes(ending.join(FLAWS[flaw](as_csv(rows()).decode().splitlines())).encode())

    def cells(sheets):
        return [
            (line, *row)
            for one in sheets
            for line, *row in zip(one.lines, *(each.cells() for each in one.columns), strict=True)
        ]

    plain, expected = cells([TableFile(Path("a.csv")).read()]), opened("a.csv")
    as_large()
    assert cells([TableFile(Path("a.csv")).read()]) == cells(TableFile(Path("a.csv")).pieces()) == plain
    assert opened("a.csv") == expected


def test_many_numbers_are_held_as_numbers(singa, as_large):
    as_large()
    sheet = TableFile(Path(save("a.csv", rows()))).read()
    assert [one.name for one in sheet.columns if one.numbers is not None] == ["size", "count", "y"]


@pytest.mark.parametrize("is_large", [False, True])
def test_damage_is_named(singa, as_large, is_large):
    if is_large:
        as_large()
    table = rows()
    table[380][1] = "about 40"
    for name in ("a.csv", "a.jsonl"):
        with pytest.raises(UserError, match=rf"{name}:38[12]: 'about 40' in column 'size'"):
            opened(save(name, table))
    for name in ("a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "a.parquet", "a.feather", "a.xlsx"):
        Path(name).write_bytes(Path(save(name, rows())).read_bytes()[:-300])
        assert "cut short" in singa("init", name, fails=True)
    Path("a.csv").write_bytes(as_csv(rows()) + b'c,1,2,red,2020-01-01,True,"1')
    assert "a.csv:402: a double quote" in singa("init", "a.csv", fails=True)


def test_sheets_and_nesting(singa):
    workbook("a.xlsx", notes=[["=1+1", "x"], ["y", "z"]], rows=[NAMES, *rows()])
    assert "'notes', 'rows'" in singa("init", "a.xlsx", fails=True)
    assert opened("a.xlsx", sheet="rows") == opened(save("a.csv", rows()))
    Path("a.jsonl").write_text('{"a": {"b": 1.50}, "tags": ["p", "q"]}\n\n{"late": null, "a": {"b": 2}}\n')
    sheet = TableFile(Path("a.jsonl")).read()
    assert {one.name: one.cells() for one in sheet.columns} == {
        "a.b": ["1.50", "2"],
        "tags": ["p;q", ""],
        "late": ["", ""],
    }
    Path("a.jsonl").write_text('{"a": 1}\n{"a": [{"b": 1}]}\n')
    assert "a.jsonl:2: 'a' is a list of lists" in singa("init", "a.jsonl", fails=True)
    Path("a.jsonl").write_text('{"a": 1}\n{"a": 2\n')
    assert "a.jsonl:2:" in singa("init", "a.jsonl", fails=True)


def test_predictions_stream_and_keep_columns_exactly(singa, as_large):
    table = rows()
    singa("init", save("a.csv", table), "--target", "y")
    singa("train", "a.yaml", "train.epochs=1", "log.report=false")
    odd = ["007", "1e3", "12.50", "NA", "a,b", "two  spaces ", "=1+1"]
    for row, name in zip(table, odd, strict=False):
        row[0] = name
    whole = singa("predict", "runs/a", save("new.csv", table), "--keep", "id", "--keep", "Size")
    assert [one["keep"]["id"] for one in whole[:7]] == odd and whole[1]["keep"]["Size"] == str(table[1][1])
    as_large()
    pieces = singa("predict", "runs/a", "new.csv", "--keep", "id", "--keep", "Size", "--output", "out.csv")
    assert [one | {"value": pytest.approx(one["value"], abs=1e-5)} for one in pieces] == whole
    written = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [row["id"] for row in written[:7]] == [*odd[:6], "'=1+1"] and len(written) == 400
    assert "Did you mean" in singa("predict", "runs/a", "new.csv", "--keep", "idd", fails=True)


def test_a_comment_above_json_lines_is_named(singa):
    Path("rows.jsonl").write_text('# exported today\n{"a":1,"y":"p"}\n{"a":2,"y":"q"}\n')
    assert "rows.jsonl:1: this is not one JSON object" in singa("init", "rows.jsonl", fails=True)


def test_streamed_pieces_are_freed_without_the_collector(as_large):
    spec = DataSpec(source=save("a.csv", rows()), target="y")
    known = open_dataset(spec).preprocessing
    as_large()
    gc.collect()
    gc.disable()
    try:
        before = sum(type(one) is Cells for one in gc.get_objects())
        count = sum(1 for _ in open_inputs(["a.csv"], spec, known))
        assert count > 1 and sum(type(one) is Cells for one in gc.get_objects()) == before
    finally:
        gc.enable()

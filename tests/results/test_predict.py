"""`singa predict`."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from singa_cli.api import predict
from support.results import DENSE, trained_run
from support.training import singa


def read_table(path, **options):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def test_it_agrees_with_eval_on_every_photo(capsys, photo_run):
    photos = photo_run.parent / "photos"
    _, measured, _ = singa(capsys, "eval", photo_run, "--data", photos, "--json")
    status, predictions, _ = singa(capsys, "predict", photo_run, photos, "--json")
    assert status == 0
    classes, confusion, losses = measured["classes"], np.zeros((3, 3), int), []
    for item in predictions:
        true = Path(item["input"]).parent.name
        assert list(item["scores"]) == classes
        confusion[classes.index(true), classes.index(item["label"])] += 1
        losses.append(-np.log(item["scores"][true]))
    assert confusion.tolist() == measured["confusion"]
    assert np.mean(losses) == pytest.approx(measured["metrics"]["loss"], abs=1e-6)


def test_inputs_keep_their_order_and_company_makes_no_difference(photo_run):
    photos = photo_run.parent / "photos"
    one = str(photos / "hen" / "3.png")
    (alone,) = predict(photo_run, [one])
    together = predict(photo_run, [one, str(photos / "cat"), one])
    assert [item.input for item in together] == [one, *(str(photos / "cat" / f"{n}.png") for n in range(8)), one]
    assert together[-1].scores == pytest.approx(alone.scores, abs=1e-6)


def test_top_ranks_the_classes(capsys, photo_run):
    photo = photo_run.parent / "photos" / "dog" / "0.png"
    (whole,) = predict(photo_run, [str(photo)])
    ranked = sorted(whole.scores, key=whole.scores.get, reverse=True)
    assert list(predict(photo_run, [str(photo)], top=99)[0].scores) == ranked
    _, text, _ = singa(capsys, "predict", photo_run, photo, "--top", 2)
    assert text.split()[1::2] == ranked[:2]
    singa(capsys, "predict", photo_run, photo, "--top", 2, "--output", "new/top.tsv")
    (row,) = read_table("new/top.tsv", delimiter="\t")
    assert [row["label"], row["class_1"], row["class_2"]] == [ranked[0], *ranked[:2]]
    assert float(row["score_2"]) == pytest.approx(whole.scores[ranked[1]])


def test_a_table_needs_neither_its_target_nor_its_order(capsys, table_run):
    source = table_run.parent / "table.csv"
    rows = read_table(source)
    Path("new.csv").write_text("Day;Colour;Size\n" + "".join(f"{r['day']};{r['colour']};{r['size']}\n" for r in rows))
    _, predictions, _ = singa(capsys, "predict", table_run, "new.csv", "--json", "--output", "out.csv")
    assert predictions[0].keys() == {"input", "value"}
    assert predictions[0]["input"] == "new.csv:2"
    errors = [item["value"] - float(row["price"]) for item, row in zip(predictions, rows, strict=True)]
    _, measured, _ = singa(capsys, "eval", table_run, "--data", source, "--json")
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(measured["metrics"]["rmse"], rel=1e-4)
    assert [float(row["value"]) for row in read_table("out.csv")] == pytest.approx([p["value"] for p in predictions])


def test_several_labels(capsys, labels_run):
    np.savez("new.npz", x=np.array([[3, -3, 3], [-3, -3, -3]], np.float32))
    first, second = predict(labels_run, ["new.npz"])
    singa(capsys, "predict", labels_run, "new.npz", "--output", "out.csv")
    assert (sorted(first.label), second.label) == (["a", "c"], [])
    assert first.scores["b"] < 0.5 < first.scores["a"]
    assert [row["label"] for row in read_table("out.csv")] == [";".join(first.label), ""]
    assert "(no label)" in singa(capsys, "predict", labels_run, "new.npz")[1]


def test_several_values(capsys, values_run):
    np.savez("new.npz", x=np.zeros((1, 3), np.float32))
    (prediction,) = predict(values_run, ["new.npz"])
    singa(capsys, "predict", values_run, "new.npz", "--output", "out.csv")
    assert list(prediction.value.values()) == pytest.approx([5, -100], rel=0.2)
    (row,) = read_table("out.csv")
    assert list(row) == ["input", *(f"value_{name}" for name in prediction.value)]
    assert float(list(row.values())[-1]) < 0
    status, _, errors = singa(capsys, "predict", values_run, "new.npz", "--top", 1)
    assert (status, "predicts values" in errors) == (2, True)


def test_names_stay_text_in_spreadsheets_and_terminals(capsys, tmp_path):
    names = ["=1+1", "@SUM(A1)", "+a", "-b", "a;=2", "-1", "\x1b[31mré", 'x,"y"']
    np.savez("data.npz", x=np.eye(8, dtype=np.float32).repeat(2, axis=0), y=np.arange(16) // 2)
    run = trained_run(tmp_path, data={"classes": names, "validation": "none", "test": "none"}, net=DENSE)
    shutil.copy("data.npz", "=new.npz")
    singa(capsys, "predict", run, "=new.npz", "--top", 8, "--output", "out.csv")
    row = read_table("out.csv")[0]
    assert row["input"] == "'=new.npz:0"
    written = {row[f"class_{rank}"] for rank in range(1, 9)}
    assert written == {"'=1+1", "'@SUM(A1)", "'+a", "'-b", "a;'=2", *names[5:]}
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert "\x1b" not in singa(capsys, "predict", run, "=new.npz", "--top", 8)[1]


@pytest.mark.parametrize("output", ["new.csv", "./sub/../new.csv", "link.csv", "hard.csv", "TRAINING"])
def test_an_input_is_never_overwritten(capsys, table_run, output):
    source = table_run.parent / "table.csv"
    before = source.read_bytes()
    Path("new.csv").write_bytes(before)
    Path("link.csv").symlink_to("new.csv")
    os.link("new.csv", "hard.csv")
    status, _, errors = singa(
        capsys, "predict", table_run, "new.csv", "--output", output.replace("TRAINING", str(source))
    )
    assert (status, "must not be overwritten" in errors) == (2, True)
    assert source.read_bytes() == Path("new.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.png"], "no file or folder absent.png"),
        (["good.png", "bad.png", "--output", "old.csv"], "bad.png: it is not a picture"),
        (["good.png", "--output", "good.png"], "must end in .csv"),
        (["good.png", "--output", "old.csv/inner.csv"], "Cannot make the folder"),
    ],
)
def test_a_mistake_loses_nothing(capsys, photo_run, arguments, words):
    Image.new("RGB", (9, 9)).save("good.png")
    Path("bad.png").write_text("text")
    Path("old.csv").write_text("kept")
    status, _, errors = singa(capsys, "predict", photo_run, *arguments)
    assert (status, words in errors) == (2, True)
    assert Path("old.csv").read_text() == "kept"


def test_an_output_that_overflows_is_not_passed_off_as_a_class(capsys, tmp_path):
    np.savez("data.npz", x=np.linspace(0, 1e-3, 32, dtype=np.float32).reshape(16, 2), y=np.arange(16) % 2)
    run = trained_run(tmp_path, net={"layers": ["dense"]})
    np.savez("new.npz", x=np.array([[0, 0], [3e38, 3e38]], np.float32))
    status, _, errors = singa(capsys, "predict", run, "new.npz")
    assert (status, "new.npz:1 is not finite" in errors) == (1, True)


def test_an_input_in_the_snapshots_place(capsys, table_run):
    status, _, errors = singa(capsys, "predict", table_run.parent / "table.csv", table_run)
    assert (status, "table.csv is damaged, or is not a safetensors file: it does not start" in errors) == (2, True)

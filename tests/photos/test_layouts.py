"""Finding photos and their labels, in folders and in lists."""

import logging
import os

import pytest

from singa.datasets.pipeline.dataset import open_dataset, open_for_evaluation
from singa.datasets.sources.photos.lists import lists_photos
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError
from support.data import only


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO)


def test_class_folders_are_sorted_and_searched_in_depth(make, read, labels):
    root = make("dog/b.png", "dog/a.png", "cat/2023/z.png", "cafe\u0301/c.png")
    assert labels(read(root)["train"]) == [("c.png", "café"), ("z.png", "cat"), ("a.png", "dog"), ("b.png", "dog")]


def test_numbered_classes_keep_their_text_and_come_in_order(make, read):
    assert read(make("10/a.png", "2/a.png", "007/a.png"))["train"].targets[0].outputs == ("2", "007", "10")


def test_photos_are_found_whatever_their_ending_and_other_files_are_counted(make, read, labels, caplog):
    root = make("a/IMG_1.JPG", "a/x.JpEg", "a/scan", "b/y.PNG", "b/download.php")
    for name in ("a/clip.MOV", "b/clip.mov", "b/notes.txt"):
        (root / name).write_text("no picture")
    assert [name for name, _ in labels(read(root)["train"])] == ["IMG_1.JPG", "scan", "x.JpEg", "download.php", "y.PNG"]
    assert "ignored 3 files (2 '.mov', 1 '.txt')" in caplog.text


@pytest.mark.parametrize("above", ["", "train/"])
def test_hidden_entries_and_sidecars_are_neither_classes_nor_photos(above, make, read, labels, caplog):
    hidden = [".ipynb_checkpoints/x.png", "__MACOSX/a/x.png", "a/.thumbnails/x.png", "a/@eaDir/x.png"]
    root = make(*(above + name for name in ["a/cat.png", "b/dog.png", *hidden]), "__MACOSX/train/a/x.png")
    for name in ("a/._cat.png", "a/.DS_Store", ".DS_Store", "b/Thumbs.db"):
        (root / above / name).write_bytes(b"\0\5\x16\7")
    assert labels(read(root)["train"]) == [("cat.png", "a"), ("dog.png", "b")]
    assert not caplog.text


@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("Training", "Validation", "Testing"), ("train_set", "valid", "TEST")]
)
@pytest.mark.parametrize("wrapper", ["", "archive/pets/"])
def test_split_folders(names, wrapper, make, read, labels):
    found = read(make(*(f"{wrapper}{name}/{label}/{place}.png" for place, name in enumerate(names) for label in "ab")))
    assert {split: labels(examples)[1] for split, examples in found.items()} == {
        "train": ("0.png", "b"),
        "validation": ("1.png", "b"),
        "test": ("2.png", "b"),
    }


def test_a_class_may_be_called_train(make, read):
    assert read(make("bus/a.png", "train/a.png"))["train"].targets[0].outputs == ("bus", "train")
    assert read(make("train/steam/a.png", "train/diesel/a.png"))["train"].targets[0].outputs == ("bus", "train")


def test_an_unlabelled_test_folder_is_ignored_with_a_notice(make, read, caplog):
    assert list(read(make("train/a/1.png", "train/b/1.png", "test/1.png"))) == ["train"]
    assert "ignored 'test'" in caplog.text


def test_empty_folders_and_loose_photos_get_a_warning(make, read, caplog):
    root = make("a/1.png", "b/1.png", "cover.png")
    (root / "c").mkdir()
    assert read(root)["train"].targets[0].outputs == ("a", "b")
    assert "holds no photos" in caplog.text
    assert "'cover.png'" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_links_are_followed_but_not_in_circles(make, read, labels):
    root = make("set/a/1.png", "elsewhere/2.png")
    (root / "set/b").symlink_to(root / "elsewhere")
    (root / "set/a/up").symlink_to(root / "set")
    assert labels(read(root / "set")["train"]) == [("1.png", "a"), ("2.png", "b")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png", "2.png"], "has no class folders"),
        (["train/1.png", "test/2.png"], "train has no class folders"),
        (["train/a/1.png", "val/a/1.png", "valid/a/1.png"], "both the validation split"),
    ],
)
def test_a_folder_of_no_known_layout_is_refused(names, message, make, read):
    with pytest.raises(UserError, match=message):
        read(make(*names))


def test_classes_are_matched_by_name_across_splits(make):
    root = make(*(f"train/{label}/1.png" for label in "abc"), "val/a/1.png", "val/c/1.png", "test/c/1.png")
    data = open_dataset(DataSpec(source=str(root)))
    assert (only(data.validation.targets).tolist(), only(data.test.targets).tolist()) == ([0, 2], [2])
    with pytest.raises(UserError, match="has the class 'd'"):
        open_dataset(DataSpec(source=str(make("val/d/1.png"))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_singas_layout_numbers_classes_by_line(encoding, make, read):
    root = make("Data/bée/no_ending", "Data/ant/1.jpg")
    (root / "classes.txt").write_bytes("zebra\r\n bée \r\nant\r\n\r\n".encode(encoding))
    answers = read(root)["train"].targets[0]
    assert (answers.outputs, answers.values.tolist()) == (("zebra", "bée", "ant"), [2, 1])
    with pytest.raises(UserError, match=r"folder 'ants', which .* does not name. Did you mean 'ant'"):
        read(make("Data/ants/1.jpg"))


@pytest.fixture
def listed(make):
    def listed(content):
        path = make("images/a.jpg", "images/b  2.JPG", "images/ce\u0301.jpg") / "list.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return listed


ROWS = "images/a.jpg,NA\nimages/b  2.JPG,it's a dog\nimages/cé.jpg,NA\n"


@pytest.mark.parametrize(
    "content",
    [
        "path,label\n" + ROWS,
        ROWS,
        ("path,label\n" + ROWS).encode("utf-8-sig"),
        ("path\tlabel\r\n" + ROWS.replace(",", "\t")).encode("utf-16"),
        ("My photos\n\nFile;Breed\n" + ROWS.replace(",", ";")).encode("cp1252"),
        "path,label\n" + ROWS.replace("/", "\\"),
        "path,label\n" + ROWS.replace("images/", ""),
        ",path,breed\n" + "".join(f"{number},{row}\n" for number, row in enumerate(ROWS.splitlines())),
        "path,Class,author,year\n" + ROWS.replace("\n", ",me,2020\n"),
    ],
)
def test_a_list_of_paths_and_labels(content, listed, read, labels):
    path = listed(content)
    assert lists_photos(path)
    examples = read(path)["train"]
    assert [label for _, label in labels(examples)] == ["NA", "it's a dog", "NA"]
    assert examples.inputs[0].samples().array()[:, 0, 0, 0].tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    "content",
    [
        "path,labels\na.jpg,sea;sky\nb  2.JPG,sky\ncé.jpg,\n",
        "path,labels\na.jpg,sky | sea\nb  2.JPG,sky\ncé.jpg,\n",
        'path,labels\na.jpg,"sea, sky"\nb  2.JPG,sky\ncé.jpg,\n',
        "path,sky,sea\na.jpg,1,TRUE\nb  2.JPG,1.0,FALSE\ncé.jpg,0,FALSE\n",
    ],
)
def test_several_labels_a_photo(content, listed, read):
    answers = read(listed(content))["train"].targets[0]
    assert (answers.task, answers.outputs) == ("multi_label", ("sea", "sky"))
    assert answers.values.tolist() == [[1, 1], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("content", "targets"),
    [
        ("path,breed,owner\na.jpg,pug,me\ncé.jpg,cur,you\n", [1, 0]),
        ("path,sea,sky,owner\na.jpg,1,1,1\ncé.jpg,0,1,0\n", [[1, 1], [0, 1]]),
    ],
)
def test_ignored_columns_stay_so_for_a_trained_net(content, targets, listed):
    spec = DataSpec(source=str(listed(content)), ignore=["owner"], validation="none", test="none")
    known = open_dataset(spec).preprocessing
    assert only(open_dataset(spec, known).train.targets).tolist() == targets
    without = listed("".join(line.rpartition(",")[0] + "\n" for line in content.splitlines()))
    assert only(open_for_evaluation(str(without), spec, known).targets).tolist() == targets


def test_some_column_must_be_kept(listed, read):
    with pytest.raises(UserError, match="leaves out every column"):
        read(listed("path,label\n" + ROWS), ignore=["path", "label"])


def test_a_list_may_give_numbers_and_splits(listed, read):
    found = read(listed("path,age,split\na.jpg,1.5,train\nb  2.JPG,3,val\ncé.jpg,4,train\n"))
    assert found["train"].targets[0].task == "regression"
    assert {split: examples.targets[0].values.ravel().tolist() for split, examples in found.items()} == {
        "train": [1.5, 4],
        "validation": [3],
    }
    assert read(listed("path,label\na.jpg,7\nb  2.JPG,30\ncé.jpg,4\n"))["train"].targets[0].outputs == ("4", "7", "30")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label\na.jpg,cat\nb  2.JPG,\ncé.jpg,dog\n", "no label on line 3"),
        ("a.jpg,\nb  2.JPG,cat\ncé.jpg,dog\n", "no label on line 1"),
        ("path,label\na.jpg,cat\n,dog\ncé.jpg,dog\n", "no photo is named on line 3"),
        ("path,label\na.jpg,cat\ngone.jpg,dog\n", r"gone\.jpg: No such file"),
        ("path,label\ngone.jpg,cat\nlost.jpg,dog\n", r"list\.csv:2: 'gone\.jpg' in column 'path' is not there"),
        ("path,breed,owner\na.jpg,pug,me\n", r"Set data\.target .* 'breed', 'owner'"),
        ("path\na.jpg\n", "no labels"),
    ],
)
def test_a_faulty_list_gets_its_row_named(content, message, listed, read):
    with pytest.raises(UserError, match=message):
        read(listed(content))


@pytest.mark.parametrize(
    "content",
    ["x,y\n1,2\n", "url,y\nhttps://example.org/a.jpg,1\n", "photo,rooms,area,price\ngone.jpg,1,2,3\nlost.jpg,2,3,4\n"],
)
def test_a_table_is_no_list_of_photos(content, listed):
    assert not lists_photos(listed(content))

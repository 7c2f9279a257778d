"""Folders and lists as people download them, and pictures of over 8 bits."""

import unicodedata

import numpy as np
import pytest
from PIL import Image

from singa.engine.errors import UserError


def test_splits_without_classes_are_never_taken_for_classes(make, read):
    with pytest.raises(UserError, match="no class folders"):
        read(make("train/1.png", "test/2.png", "extra/3.png"))


def test_a_class_on_a_disk_that_is_not_mounted_is_named(make, read):
    root = make("fox/1.png", "owl/2.png")
    (root / "lynx").symlink_to("/nowhere/lynx")
    with pytest.raises(UserError, match="lynx is a link to /nowhere/lynx"):
        read(root)


def test_a_split_may_be_labelled_by_a_list_or_not_at_all(make, read, labels):
    root = make(
        "train/a/images/1.png", "train/b/images/2.png", "val/images/3.png", "val/images/4.png", "test/images/5.png"
    )
    (root / "val/val_annotations.txt").write_text("3.png\tb\t0\t1\t5\t5\n4.png\ta\t0\t1\t5\t5\n")
    found = read(root)
    assert list(found) == ["train", "validation"] and labels(found["validation"]) == [("3.png", "b"), ("4.png", "a")]


@pytest.mark.parametrize(
    "content",
    [
        "id,label\nhéron 1,7\nb,3\n",
        "pics/héron 1.png 7\npics/b.JPG  3\n",
        "file,label\nPICS/HÉRON 1.PNG,7\npics\\\\b.jpg,3\n".replace("\\\\", "\\"),
    ],
    ids=["no endings", "spaces", "case"],
)
def test_a_list_finds_its_photos_however_it_spells_them(make, read, labels, content):
    names = [unicodedata.normalize("NFD", "héron 1.png"), "b.JPG"]
    root = make(*(f"pics/{name}" for name in names))
    (root / "list.txt").write_text(content)
    assert labels(read(root / "list.txt")["train"]) == [(names[0], "7"), (names[1], "3")]


@pytest.mark.parametrize(
    ("header", "cells", "outputs"),
    [
        ("tags", ["clear", "clear road", "haze road", "haze"], ("clear", "haze", "road")),
        ("label", ["New York", "York", "New Delhi", "Delhi"], ("Delhi", "New Delhi", "New York", "York")),
    ],
)
def test_tags_may_be_parted_by_spaces_but_names_keep_theirs(make, read, header, cells, outputs):
    root = make(*(f"{place}.png" for place in range(4)))
    (root / "list.csv").write_text(
        f"file,{header}\n" + "".join(f"{place}.png,{cell}\n" for place, cell in enumerate(cells))
    )
    assert read(root / "list.csv")["train"].targets[0].outputs == outputs


@pytest.mark.parametrize(
    ("dtype", "ending", "start"), [("uint16", "png", 990), ("uint16", "tif", 40_000), ("float32", "tif", -1000)]
)
def test_deep_pictures_are_scaled_by_the_levels_that_they_use(tmp_path, read, dtype, ending, start):
    for place, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        Image.fromarray((start + 16 * place + np.arange(16).reshape(4, 4)).astype(dtype)).save(
            tmp_path / f"{name}/1.{ending}"
        )
    greys = read(tmp_path)["train"].inputs[0].samples().array()[..., 0].ravel()
    assert (np.diff(greys.astype(int)) >= 7).all()


def test_a_size_past_memory_is_refused_before_any_photo_is_enlarged(make, read):
    root = make(*(f"{'ab'[place % 2]}/{place}.png" for place in range(4000)), size=(1, 1))
    with pytest.raises(UserError, match=r"Lower data\.image_size"):
        read(root, image_size=8000, batch_size=4000)

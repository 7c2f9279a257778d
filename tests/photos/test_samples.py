"""Checking before the first step, the cache, and agreement between training, evaluation and prediction."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from singa.datasets.pipeline.dataset import open_dataset, open_for_evaluation
from singa.datasets.sources.photos import samples, verdicts
from singa.datasets.spec import DataSpec
from singa.engine.errors import RunError, UserError
from support.data import first_sample
from support.inputs import open_inputs

NAMES = [f"set/{label}/{number}.png" for label in "ab" for number in range(3)]


@pytest.fixture
def decoded(monkeypatch):
    """The paths that have been decoded."""
    paths, pixels = [], samples.pixels
    monkeypatch.setattr(samples, "pixels", lambda path, rule: paths.append(path) or pixels(path, rule))
    return paths


def reds(examples):
    loaded = examples.inputs[0].samples()
    return [int(loaded.load(index)[0, 0, 0]) for index in range(len(examples))]


def cut(path):
    path.write_bytes(path.read_bytes()[:45])


def test_bad_files_of_every_split_are_named_together(make, read):
    root = make("train/a/1.png", "train/a/2.png", "train/b/1.png", "val/a/1.png", "val/b/3.png")
    cut(root / "train/a/2.png")
    (root / "val/b/3.png").write_bytes(b"")
    with pytest.raises(UserError, match=r"(?s)2 files .*2\.png: it is cut short.*3\.png: it is empty.*skip_bad_files"):
        read(root)


@pytest.mark.parametrize("megabytes", ["0", "1", "512"])
def test_skipped_files_are_counted_and_shift_no_label(megabytes, make, read, labels, caplog, monkeypatch):
    monkeypatch.setenv("SINGA_PHOTO_CACHE_MB", megabytes)
    root = make(*NAMES)
    cut(root / NAMES[1])
    cut(root / NAMES[3])
    examples = read(root / "set", skip_bad_files=True, image_size=300)["train"]
    assert labels(examples) == [("0.png", "a"), ("2.png", "a"), ("1.png", "b"), ("2.png", "b")]
    assert reds(examples) == [10, 30, 50, 60]
    assert "Skipped 2 files" in caplog.text


def test_photos_that_fit_the_cache_are_decoded_once(make, read, decoded):
    examples = read(make(*NAMES) / "set")["train"]
    assert reds(examples) == examples.inputs[0].samples().array()[:, 0, 0, 0].tolist() == [10, 20, 30, 40, 50, 60]
    assert len(decoded) == 6


def test_the_cache_is_bounded_and_the_rest_is_streamed(make, read, decoded, monkeypatch):
    monkeypatch.setenv("SINGA_PHOTO_CACHE_MB", "1")
    loaded = read(make(*NAMES) / "set", image_size=400)["train"].inputs[0].samples()
    assert loaded.array() is None
    assert loaded.cache_bytes == 2 * 400 * 400 * 3
    decoded.clear()
    with ThreadPoolExecutor(3) as pool:
        assert [picture[0, 0, 0] for picture in pool.map(loaded.load, range(6))] == [10, 20, 30, 40, 50, 60]
    assert len(decoded) == 4


def test_a_check_is_remembered_until_a_file_changes(make, read, decoded, monkeypatch):
    monkeypatch.setattr(verdicts, "REMEMBER_FROM", 1)
    root = make(*NAMES)
    first = read(root / "set")["train"].digest
    decoded.clear()
    again = read(root / "set")["train"]
    assert (again.digest, decoded) == (first, [])
    assert again.inputs[0].samples().array()[:, 0, 0, 0].tolist() == [10, 20, 30, 40, 50, 60]
    cut(root / NAMES[4])
    for _ in range(2):
        with pytest.raises(UserError, match=r"1\.png: it is cut short"):
            read(root / "set")


def test_a_passing_fault_is_not_remembered(make, read, monkeypatch):
    def away(path, rule):
        raise samples.BadPhoto("Input/output error")

    monkeypatch.setattr(verdicts, "REMEMBER_FROM", 1)
    root = make(*NAMES)
    with monkeypatch.context() as outage:
        outage.setattr(samples, "pixels", away)
        with pytest.raises(UserError, match="Input/output error"):
            read(root / "set")
    assert len(read(root / "set")["train"]) == 6


def test_a_file_that_goes_during_a_run_is_named(make, read, monkeypatch):
    monkeypatch.setenv("SINGA_PHOTO_CACHE_MB", "0")
    root = make(*NAMES)
    loaded = read(root / "set")["train"].inputs[0].samples()
    (root / NAMES[0]).unlink()
    with pytest.raises(RunError, match=r"0\.png was sound"):
        loaded.load(0)


def test_the_fingerprint_follows_content_and_labels_but_not_place(make, read):
    root = make(*NAMES)
    prints = [read(root / "set")["train"].digest]
    copy = shutil.copytree(root / "set", root / "copy", copy_function=shutil.copyfile)
    assert read(copy)["train"].digest == prints[0]
    (copy / "b/0.png").rename(copy / "a/3.png")
    prints.append(read(copy)["train"].digest)
    Image.new("RGB", (8, 8), "green").save(copy / "a/0.png")
    assert len({*prints, read(copy)["train"].digest}) == 3


@pytest.mark.parametrize(("size", "shape"), [((28, 20), (20, 28, 3)), ((300, 240), (224, 224, 3))])
def test_small_pictures_of_one_size_keep_it(size, shape, make, read):
    assert read(make(*NAMES, size=size) / "set")["train"].inputs[0].samples().shape == shape


def test_a_region_has_the_originals_detail(make, read):
    root = make(*NAMES)
    fine = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(fine).save(root / NAMES[0])
    loaded = read(root / "set", image_size=8)["train"].inputs[0].samples()
    np.testing.assert_array_equal(loaded.picture(0, lambda width, height: (width - 8, 0, width, 8)), fine[:8, -8:])
    np.testing.assert_array_equal(loaded.picture(0), loaded.load(0))


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_training_evaluation_and_prediction_see_the_same_pixels(fit, make):
    root = make(*NAMES) / "set"
    exif = Image.Exif()
    exif[0x0112] = 6
    noise = np.random.default_rng(0).integers(0, 256, (90, 160, 3), np.uint8)
    Image.fromarray(noise).save(root / "a/0.png", "JPEG", exif=exif)
    (root / "list.csv").write_text("path\na/0.png\n")
    data = open_dataset(DataSpec(source=str(root), image_size=(12, 16), fit=fit, validation="none", test="none"))
    known, bare = data.preprocessing, DataSpec(source="unused")
    others = [open_for_evaluation(str(root), bare, known)]
    for inputs in (["a/0.png"], ["a/0.png", "b/1.png"], ["a"], ["."], ["list.csv"]):
        others.append(open_inputs([str(root / name) for name in inputs], bare, known))
    for split in others:
        np.testing.assert_array_equal(first_sample(split), first_sample(data.train))


@pytest.mark.parametrize(("channels", "wanted"), [(1, [76]), (3, [255, 0, 0])])
def test_a_net_trained_on_arrays_takes_photos(channels, wanted, tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (4, 6, 10, channels), np.uint8)
    np.savez(tmp_path / "set.npz", x=pictures, y=[0, 1, 0, 1])
    spec = DataSpec(source=str(tmp_path / "set.npz"))
    Image.new("RGB", (50, 50), "red").save(tmp_path / "red.png")
    inputs = open_inputs([str(tmp_path / "red.png")], spec, open_dataset(spec).preprocessing)
    assert first_sample(inputs).tolist() == [[wanted] * 10] * 6

"""Opening data: splits, classes, normalisation, and data for a net that exists."""

import json
import logging
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from singa_files.writing import zipped

from singa.datasets.inputs import moments
from singa.datasets.pipeline.dataset import open_dataset, open_for_evaluation, peek
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError
from singa.engine.parts import describe
from support.data import everything, only, with_target
from support.inputs import open_inputs

PICTURES = np.random.default_rng(0).integers(0, 256, (100, 6, 8, 3), np.uint8)
LABELS = np.repeat([0, 1, 2], [70, 20, 10])


@pytest.fixture
def save(tmp_path):
    def save(name="data.npz", **arrays):
        np.savez(tmp_path / name, **arrays)
        return str(tmp_path / name)

    return save


def opened(source, seed=0, known=None, **keys):
    test = "auto" if source == "quickstart" else "none"
    return open_dataset(DataSpec(source=source, split_seed=seed, **{"test": test} | keys), known)


def test_the_split_is_stratified_disjoint_and_seeded(save):
    source = save(x=PICTURES, y=LABELS)
    data = opened(source)
    assert np.bincount(only(data.validation.targets)).tolist() == [7, 2, 1]
    assert sorted([*data.train.rows, *data.validation.rows]) == list(range(100))
    assert np.array_equal(everything(data.validation), PICTURES[data.validation.rows])
    assert data.validation.sample_name(0) == f"{source}:{data.validation.rows[0]}"
    assert np.array_equal(opened(source).validation.rows, data.validation.rows)
    assert not np.array_equal(opened(source, seed=1).validation.rows, data.validation.rows)
    assert data.test is None


def test_every_class_keeps_a_training_sample(save):
    data = opened(save(x=PICTURES[:12], y=[0] * 9 + [1, 2, 2]), validation=0.9)
    assert sorted(only(data.train.targets)) == [0, 1, 2]
    with pytest.raises(UserError, match="cannot spare"):
        opened(save(x=PICTURES[:2], y=[0, 1]), validation=0.5)
    assert opened(save(x=PICTURES[:2], y=[0, 1])).validation is None


def test_a_sources_own_validation_split_serves_only_auto(save):
    source = save(x=PICTURES, y=LABELS, x_val=~PICTURES[:3], y_val=[2, 1, 0])
    sizes = {choice: opened(source, validation=choice) for choice in ("auto", 0.2, "none", 0)}
    assert [(len(data.train), data.validation and len(data.validation)) for data in sizes.values()] == [
        (100, 3),
        (80, 20),
        (100, None),
        (100, None),
    ]


def test_a_validation_source_is_matched_by_name(save):
    source = save(x=PICTURES[:3], y=["a", "b", "c"])
    data = opened(source, validation=save("held.npz", x=PICTURES[3:5], y=["c", "a"]))
    assert only(data.validation.targets).tolist() == [2, 0]
    with pytest.raises(UserError, match=r"held.npz:1 has the class 'd'") as caught:
        opened(source, validation=save("held.npz", x=PICTURES[3:5], y=["c", "d"]))
    assert caught.value.key == ("data", "validation")


def test_classes_order_text_labels_and_name_numbers(save):
    keys = {"classes": ["no", "yes"], "validation": "none", "test": "none"}
    assert only(opened(save(x=PICTURES[:2], y=["yes", "no"]), **keys).train.targets).tolist() == [1, 0]
    data = opened(save(x=PICTURES[:2], y=[1, 0]), **keys)
    assert (only(data.train.targets).tolist(), data.preprocessing.targets[0].outputs) == ([1, 0], ("no", "yes"))
    data = opened(save(x=PICTURES[:2], y=[1, -1]), classes=["-1", "1"], validation="none", test="none")
    assert only(data.train.targets).tolist() == [1, 0]


def test_a_class_without_samples_is_pointed_out(save, caplog):
    with caplog.at_level(logging.WARNING):
        opened(save(x=PICTURES[:2], y=[1, 2]))
    assert "No training sample has the class '0'" in caplog.text


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_moments_come_from_the_training_rows(save, dtype):
    pictures = PICTURES.astype(dtype)
    pictures[..., 1] = 77
    data = opened(save(x=pictures, y=LABELS))
    values = pictures[data.train.rows].reshape(-1, 3).astype(float) / (255 if dtype == "uint8" else 1)
    assert data.preprocessing.inputs[0].mean == pytest.approx(values.mean(axis=0), rel=1e-12)
    assert data.preprocessing.inputs[0].std == pytest.approx([values[:, 0].std(), 1, values[:, 2].std()], rel=1e-12)


def test_a_large_offset_costs_no_precision(save):
    x = (1e6 + np.arange(100) % 2).astype(np.float32)
    assert opened(save(x=x, y=LABELS), validation="none", test="none").preprocessing.inputs[0].std == pytest.approx(
        [0.5]
    )


def test_given_moments_are_spread_over_the_channels(save):
    source = save(x=PICTURES, y=LABELS)
    learned = opened(source, normalize={"mean": [0.5], "std": [1, 2, 3]}).preprocessing
    assert (learned.inputs[0].divisor, learned.inputs[0].mean, learned.inputs[0].std) == (255, (0.5,) * 3, (1, 2, 3))
    assert opened(source, normalize="none").preprocessing.inputs[0].std == (1, 1, 1)


def test_regression_targets_keep_their_units_and_are_scaled_for_the_net(save):
    y = np.linspace(100, 200, 100)
    data = opened(save(x=PICTURES, y=y))
    assert only(data.train.targets)[:, 0] == pytest.approx(y[data.train.rows])
    scaled = data.preprocessing.targets[0].encode(only(data.train.targets))["expected"]
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=1e-5)


def test_cached_moments_follow_the_rows_and_survive_damage(save, tmp_path, monkeypatch):
    monkeypatch.setenv("SINGA_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(moments, "WORTH_CACHING", 1)
    source = save(x=PICTURES, y=LABELS)
    first = opened(source).preprocessing
    (cached,) = (tmp_path / "home/moments").iterdir()
    cached.write_text("[[1, 2, 3], [4, 5, 6]]")
    assert opened(source).preprocessing.inputs[0].mean == (1, 2, 3)
    for damage in ("[[1], [2]]", "[[0.5", "{}", "[[1, 2, 3], [0, 0, 0]]"):
        cached.write_text(damage)
        assert opened(source).preprocessing == first
    assert opened(source, seed=1).preprocessing.inputs[0].mean != first.inputs[0].mean


def test_the_fingerprint_follows_content_not_place(save):
    first = opened(save(x=PICTURES, y=LABELS)).fingerprint
    assert opened(save("moved.npz", x=PICTURES, y=LABELS)).fingerprint == first
    assert opened(save(x=PICTURES, y=LABELS[::-1])).fingerprint != first
    assert opened(save(x=PICTURES ^ 1, y=LABELS)).fingerprint != first


def test_known_preprocessing_is_followed_not_learned(save):
    source = save(x=PICTURES, y=LABELS)
    first = opened(source)
    known = Preprocessing.model_validate_json(json.dumps(describe(first.preprocessing)))
    known = with_target(known, outputs=("2", "1", "0"))
    known.inputs[0] = known.inputs[0].model_copy(update={"mean": (0.1, 0.2, 0.3)})
    again = opened(source, known=known)
    assert again.preprocessing == known
    assert np.array_equal(again.validation.rows, first.validation.rows)
    assert np.array_equal(only(again.train.targets), 2 - only(first.train.targets))
    assert again.fingerprint == first.fingerprint


def test_batches_cover_a_range_with_a_short_last_one(save):
    split = opened(save(x=PICTURES, y=LABELS), validation="none", test="none").train
    batches = list(map(only, split.batches(4, range(10, 19))))
    assert [len(batch) for batch in batches] == [4, 4, 1]
    assert np.array_equal(np.concatenate(batches), PICTURES[10:19])
    assert list(split.batches(4, range(5, 5))) == []


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"ignore": ["y"]}, "ignore", "or a table"),
        ({"image_size": 32}, "image_size", "is an .npz"),
        ({"skip_bad_files": True}, "skip_bad_files", "Remove the key"),
        ({"shape": [3, 6, 8]}, "shape", "SINGA"),
        ({"classes": ["a", "b", "a"]}, "classes", "'a' twice"),
        ({"classes": ["a"], "task": "regression"}, "classes", "no effect"),
        ({"balance": True, "task": "regression"}, "balance", "one class a sample"),
        ({"balance": True, "shuffle": False}, "balance", "shuffle"),
        ({"normalize": {"mean": [0, 0], "std": [1]}}, "normalize", "2 numbers"),
        ({"validation": "nowhere.npz"}, "validation", "no file or folder"),
        ({"augment": [{"type": "random_crop", "size": 7}]}, "augment", "does not fit"),
    ],
)
def test_a_key_that_cannot_take_effect_is_an_error(save, keys, key, words):
    with pytest.raises(UserError, match=words) as caught:
        opened(save(x=PICTURES, y=LABELS), **keys)
    assert caught.value.key[:2] == ("data", key)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cifar-10", None, "Did you mean 'cifar10'"),
        ("empty.csv", b"", "is empty"),
        ("sheet.xlsx", b"PK\x03\x04", "cut short"),
        ("photos.zip", zipped({"a/1.jpg": b"\xff\xd8", "b/2.jpg": b"\xff\xd8"}), "Unpack"),
        ("x.npy", b"\x93NUMPY", "numpy.savez"),
        ("net.onnx", b"\x08\x08\x12\x00", "as --model"),
        ("one.jpg", b"\xff\xd8", "a folder of photos for each class"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_source_that_cannot_be_read_gets_advice(tmp_path, name, content, words):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=words) as caught:
        opened(str(tmp_path / name))
    assert caught.value.key == ("data", "source")


def test_evaluation_prefers_test_then_validation(save):
    arrays = {"x": PICTURES, "y": LABELS}
    spec = DataSpec(source=save(**arrays))
    known = open_dataset(spec).preprocessing
    for suffix, name, count in [("", "all", 100), ("_val", "validation", 5), ("_test", "test", 3)]:
        arrays |= {f"x{suffix}": PICTURES[:count], f"y{suffix}": LABELS[:count]}
        split = open_for_evaluation(save("other.npz", **arrays), spec, known)
        assert (split.name, len(split)) == (name, count)


def test_other_number_types_are_fitted_to_the_net_or_refused(save):
    spec = DataSpec(source=save(x=PICTURES, y=LABELS))
    on_bytes = open_dataset(spec).preprocessing
    on_floats = opened(save(x=PICTURES / 255, y=LABELS)).preprocessing
    on_centred = opened(save(x=PICTURES / 255 - 0.5, y=LABELS)).preprocessing

    def read(known, x):
        return everything(open_inputs([save("new.npz", x=x)], spec, known))

    assert np.array_equal(read(on_bytes, PICTURES.astype(np.int64).transpose(0, 3, 1, 2)), PICTURES)
    assert read(on_floats, PICTURES) == pytest.approx(PICTURES / 255)
    for known, x, words in [
        (on_bytes, PICTURES / 255, "trained on bytes"),
        (on_centred, PICTURES, "how those were made"),
        (on_bytes, PICTURES[:, :5], "3 x 5 x 8 .* trained on 3 x 6 x 8"),
    ]:
        with pytest.raises(UserError, match=words):
            read(known, x)


@pytest.mark.parametrize("scale", [None, 1 / 255])
def test_photos_and_arrays_mix_in_prediction(save, tmp_path, scale):
    x = PICTURES if scale is None else (PICTURES * scale).astype(np.float32)
    spec = DataSpec(source=save(x=x, y=LABELS))
    known = open_dataset(spec).preprocessing
    (tmp_path / "folder").mkdir()
    for name, index in [("first.png", 0), ("folder/last.png", 3)]:
        Image.fromarray(PICTURES[index]).save(tmp_path / name)
    paths = [str(tmp_path / "first.png"), save("some.npz", anything=x[1:3]), str(tmp_path / "folder")]
    split = open_inputs(paths, spec, known)
    assert not split.targets
    assert everything(split) == pytest.approx(x[:4])
    names = [split.sample_name(index).removeprefix(f"{tmp_path}/") for index in range(4)]
    assert names == ["first.png", "some.npz:0", "some.npz:1", "folder/last.png"]


def test_folders_and_tables_reach_their_readers(tmp_path):
    for index, name in enumerate("aabb"):
        (tmp_path / "photos" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(PICTURES[index]).save(tmp_path / f"photos/{name}/{index}.png")
    photos = opened(str(tmp_path / "photos"))
    assert np.array_equal(everything(photos.train), PICTURES[:4])
    assert photos.preprocessing.inputs[0].mean == pytest.approx(PICTURES[:4].mean(axis=(0, 1, 2)) / 255)

    (tmp_path / "list.csv").write_text("file,label\nphotos/a/0.png,cat\nphotos/b/2.png,dog\n")
    assert opened(str(tmp_path / "list.csv")).preprocessing.targets[0].outputs == ("cat", "dog")

    (tmp_path / "table.CSV").write_text(
        "size,kind\n" + "".join(f"{row % 7 / 2},{'xy'[row % 2]}\n" for row in range(20))
    )
    table = opened(str(tmp_path / "table.CSV"), target="kind")
    assert (table.preprocessing.inputs[0].type_name, len(table.train), len(table.validation)) == ("columns", 18, 2)


def test_quickstart_needs_no_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SINGA_HOME", str(tmp_path / "file"))
    data = opened("quickstart")
    assert np.bincount(only(data.train.targets)).tolist() == [500] * 10
    assert np.bincount(only(data.test.targets)).tolist() == [100] * 10
    assert data.validation is None
    assert data.preprocessing.targets[0].outputs[only(data.train.targets)[0]] == "Ankle boot"
    assert (data.preprocessing.inputs[0].type_name, data.preprocessing.inputs[0].stored_shape) == (
        "picture",
        (28, 28, 1),
    )


def test_classes_rename_or_reorder_a_built_in_set():
    plain = opened("quickstart")
    renamed = opened("quickstart", classes=list("abcdefghij"))
    assert np.array_equal(only(renamed.test.targets), only(plain.test.targets))
    reordered = opened("quickstart", classes=list(plain.preprocessing.targets[0].outputs[::-1]))
    assert np.array_equal(only(reordered.test.targets), 9 - only(plain.test.targets))
    numbered = with_target(plain.preprocessing, outputs=tuple("0123456789"))
    split = open_for_evaluation("quickstart", DataSpec(source="trained.npz"), numbered)
    assert np.array_equal(only(split.targets), only(plain.test.targets))


def test_peeking_gives_facts_and_errors_without_the_data():
    data, count = peek(DataSpec(source="cifar100", augment=[{"type": "random_crop", "size": 24}]))
    shape, task, outputs = data.inputs[0].sample_shape, data.targets[0].task, data.targets[0].outputs
    assert count == 50_000
    assert (shape, task, len(outputs), outputs[-1]) == ((24, 24, 3), "classification", 100, "worm")
    assert peek(DataSpec(source="mine.npz")) is None
    for key, value in [("task", "regression"), ("classes", ["cat", "dog"]), ("layout", "nchw"), ("fit", "pad")]:
        with pytest.raises(UserError) as caught:
            peek(DataSpec(source="cifar10", **{key: value}))
        assert caught.value.key == ("data", key)


def test_the_catalogue_loads_no_numpy():
    code = (
        "import sys, singa.datasets.sources.builtin as b; sys.exit(not b.is_builtin('mnist') or 'numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

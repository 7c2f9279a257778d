"""The `.npz` reader."""

import io
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.sources.arrays import archive
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError
from support.data import everything, only

X = np.arange(8.0).reshape(4, 2)
Y = np.array([0, 1, 1, 0])


def opened(path, **keys):
    return open_dataset(DataSpec(source=str(path), **{"validation": "none", "test": "none"} | keys))


@pytest.fixture
def read(tmp_path):
    def read(keys=(), **arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return opened(tmp_path / "data.npz", **dict(keys))

    return read


@pytest.mark.parametrize(
    ("shape", "layout", "axes"),
    [
        ((4, 3, 5, 6), "auto", (0, 2, 3, 1)),
        ((4, 5, 6, 3), "auto", (0, 1, 2, 3)),
        ((4, 1, 4, 4), "auto", (0, 2, 3, 1)),
        ((4, 9, 9, 12), "auto", (0, 1, 2, 3)),
        ((4, 3, 3, 3), "nchw", (0, 2, 3, 1)),
        ((4, 3, 5, 6), "nhwc", (0, 1, 2, 3)),
    ],
)
def test_pictures_end_with_channels_last(read, shape, layout, axes):
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    batch = everything(read({"layout": layout}, x=x, y=Y).train)
    assert batch.dtype == np.uint8
    assert np.array_equal(batch, x.transpose(axes))


@pytest.mark.parametrize("dtype", ["bool", "int8", ">i4", "uint64", "float16", ">f8"])
@pytest.mark.parametrize(("shape", "stored"), [((4,), (1,)), ((4, 6), (6,)), ((4, 2, 3), (2, 3, 1))])
def test_any_number_type_and_memory_order_is_read(read, dtype, shape, stored):
    x = np.asfortranarray(np.random.default_rng(0).integers(0, 3, shape).astype(dtype))
    batch = everything(read(x=x, y=Y).train)
    assert batch.dtype == np.float32
    assert np.array_equal(batch, x.reshape(4, *stored))


def test_keras_names_and_compression(tmp_path):
    with (tmp_path / "no-ending").open("wb") as file:
        np.savez_compressed(file, X_train=X, y_train=Y[:, None], X_test=X[:1] + 1, y_test=[[1]])
    data = open_dataset(DataSpec(source=str(tmp_path / "no-ending"), validation="none"))
    assert (only(data.train.targets).tolist(), only(data.test.targets).tolist()) == (Y.tolist(), [1])
    assert data.test.sample_name(0).endswith("no-ending:X_test:0")


@pytest.mark.parametrize(
    ("y", "keys", "task", "outputs", "targets"),
    [
        (Y.astype(bool), {}, "classification", "01", Y),
        (Y.astype(float), {}, "classification", "01", Y),
        (Y.astype(np.uint8) * 2, {}, "classification", "012", Y * 2),
        (np.array(["b", "é", "é ", "b"]), {}, "classification", "bé", Y),
        (np.array([b"b", b"c", b"c", b"b"]), {}, "classification", "bc", Y),
        (np.eye(2)[Y], {}, "classification", "01", Y),
        (np.eye(2)[Y] * 0.5 + 0.25, {}, "classification", "01", np.eye(2)[Y] * 0.5 + 0.25),
        (np.tri(4, 2, dtype=int), {}, "multi_label", "01", np.tri(4, 2)),
        (np.eye(2)[Y], {"task": "multi_label"}, "multi_label", "01", np.eye(2)[Y]),
        (Y + 0.5, {}, "regression", "y", Y[:, None] + 0.5),
        (Y * 1990.0, {}, "regression", "y", Y[:, None] * 1990),
        (Y, {"task": "regression"}, "regression", "y", Y[:, None]),
        (X, {}, "regression", ["y0", "y1"], X),
    ],
)
def test_targets_are_understood(read, y, keys, task, outputs, targets):
    data = read(keys, x=X, y=y)
    assert (data.preprocessing.targets[0].task, data.preprocessing.targets[0].outputs) == (task, tuple(outputs))
    assert np.array_equal(only(data.train.targets), targets)
    assert only(data.train.targets).dtype == (np.int32 if targets.ndim == 1 else np.float32)


@pytest.mark.parametrize(
    ("arrays", "keys", "words"),
    [
        ({"x": np.where(X == 5, np.nan, X)}, {}, r"npz:2 holds a NaN"),
        ({"x": np.where(X == 7, 1e300, X)}, {}, r"npz:3 .* too large"),
        ({"y": [0, np.inf, 1, 1]}, {}, r"npz:1 has a target that is NaN or infinite"),
        ({"y": [0, 1, -1, 1]}, {}, r"npz:2 has the label -1"),
        ({"y": [0, 1, 1, 2**40]}, {}, r"npz:3 has the label 1099511627776"),
        ({"y": [0, 1, 1, 2**40]}, {"task": "classification"}, r"out of the range 0 to 999999"),
        ({"y": [0, 1, 2, 1]}, {"classes": ["a", "b"]}, r"npz:2 has the label 2, out of the range 0 to 1"),
        ({"y": [0, 1, 0.5, 1]}, {"task": "classification"}, r"npz:2 .* not a whole number"),
        ({"y": np.tri(4, 2)}, {"task": "classification"}, r"npz:1 .* do not add up"),
        ({"y": ["a", "", "b", "a"]}, {}, r"npz:1 has an empty label"),
        ({"y": list("abab")}, {"task": "regression"}, "text"),
        ({"y": [0, 0, 0, 0]}, {}, "nothing to tell apart"),
        ({"y": Y[:3]}, {}, r"\(3,\), but 4 samples"),
        ({"x_test": X, "y_test": [0, 1, 0, 2]}, {"test": "auto"}, r"x_test:3 has the class '2'"),
        ({"x_test": X[:, :1], "y_test": Y}, {"test": "auto"}, r"x_test:0 has the shape 1,"),
        ({"x_test": X}, {}, "no 'y_test'"),
        ({"x_train": X}, {}, "both 'x' and 'x_train'"),
        ({"x": X[:0], "y": Y[:0]}, {}, "no samples"),
        ({"x": X[:, :0]}, {}, r"shape \(4, 0\)"),
        ({"x": np.float32(1)}, {}, r"shape \(\)"),
        ({"x": X.astype(complex)}, {}, "real numbers"),
        ({"x": X.astype(object)}, {}, "pickled"),
        ({"x": np.zeros((4, 3, 3, 3))}, {}, "data.layout"),
        ({}, {"layout": "nchw"}, "Remove `layout`"),
    ],
)
def test_bad_arrays_are_named(read, arrays, keys, words):
    with pytest.raises(UserError, match=words):
        read(keys, **{"x": X, "y": Y} | arrays)


def test_other_names_are_listed(read):
    with pytest.raises(UserError, match="only 'scans', 'answers'"):
        read(scans=X, answers=Y)


def lying_archive(path, shape, method):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"shape": shape, "fortran_order": False, "descr": "|u1"})
    with zipfile.ZipFile(path, "w", method) as packed:
        packed.writestr("x.npy", header.getvalue() + bytes(100))
        packed.writestr("y.npy", b"")
    return header.tell()


def test_a_header_that_lies_is_refused(tmp_path):
    lying_archive(tmp_path / "lie.npz", (10**9, 10**3), zipfile.ZIP_STORED)
    with pytest.raises(UserError, match="does not match its 100 bytes"):
        opened(tmp_path / "lie.npz")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_an_index_that_backs_the_lie_is_refused(tmp_path, method):
    path = tmp_path / "lie.npz"
    header_size = lying_archive(path, (10**6, 10**3), method)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 10**9 + header_size)
    path.write_bytes(content)
    with pytest.raises(UserError, match=r"more bytes than the file can hold|NumPy does not write"):
        opened(path)


def test_the_unpacked_size_has_a_limit(read, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 100)
    with pytest.raises(UserError, match="the limit is"):
        read(x=X, y=Y)


@settings(max_examples=300)
@given(st.sampled_from([np.savez, np.savez_compressed]), st.integers(0, 10**6), st.integers(0, 255), st.booleans())
def test_damage_gives_an_error_or_the_right_data(tmp_path_factory, write, place, byte, cut):
    file = io.BytesIO()
    write(file, x=X, y=Y)
    content = bytearray(file.getvalue())
    place %= len(content)
    content[place] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    path.write_bytes(content[:place] if cut else content)
    try:
        split = opened(path).train
    except UserError:
        return
    assert np.array_equal(everything(split), X)
    assert np.array_equal(only(split.targets), Y)


def test_a_large_stored_array_is_read_in_threads_and_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "THREAD_PIECE_BYTES", 100)
    path, x = tmp_path / "large.npz", np.random.default_rng(0).random((4, 333), np.float32)
    np.savez(path, y=Y, x=x)
    assert np.array_equal(everything(opened(path).train), x)

    content = bytearray(path.read_bytes())
    content[content.index(x[-1].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(UserError, match=r"'x\.npy' fails its CRC"):
        opened(path)

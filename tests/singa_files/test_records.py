import io
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from singa_files.writing import binfile, byte_records, jpeg, kvfile, pictures, record, save, snapshot

from singa.datasets.pipeline.dataset import open_dataset, open_for_evaluation
from singa.datasets.sources.base import Request
from singa.datasets.sources.choice import source_at
from singa.datasets.spec import DataSpec
from singa.engine.errors import RunError, UserError
from singa.engine.formats.singa.framing import records
from support.data import everything, first_sample, only
from support.inputs import open_inputs
from support.shared import shared_path

SAMPLES, LABELS = pictures(12, (3, 4, 5), classes=3)
SEEN = SAMPLES.transpose(0, 2, 3, 1)
ROWS = [[label, *sample.ravel()] for sample, label in zip(SAMPLES, LABELS, strict=True)]


def opened(path, **keys):
    return open_dataset(DataSpec(source=str(path), validation="none", test="none", **keys))


def lines(separator=",", end="\n", cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in ROWS)


@pytest.fixture(params=["resident", "on demand"])
def either_way(request, monkeypatch):
    if request.param == "on demand":
        for module in ("index", "lines"):
            monkeypatch.setattr(f"singa.datasets.sources.records.{module}.RESIDENT_BYTES", 0)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("kvfile", kvfile(byte_records(SAMPLES, LABELS))),
        ("keyless.bin", binfile((b"", value) for value in byte_records(SAMPLES, LABELS))),
        ("plain.csv", lines()),
        ("no-last-break.csv", lines().rstrip()),
        ("windows.csv", ("\ufeff" + lines(end="\r\n") + ",,,\r\n\r\n")),
        ("old-mac.csv", lines(end="\r")),
        ("wide.txt", lines("\t", "\r\n").encode("utf-16")),
        ("semicolons.csv", lines(";", ";\n\n")),
        ("spaces.data", lines("  ")),
        ("quoted.csv", lines(cell='"{}.0"')),
        ("padded.csv", lines(cell=" {:.3e} ")),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_every_form_gives_the_same_samples(name, content):
    dataset = opened(save(name, content), shape=[3, 4, 5])
    assert dataset.preprocessing.inputs[0].stored_type == "uint8"
    np.testing.assert_array_equal(everything(dataset.train), SEEN)
    np.testing.assert_array_equal(only(dataset.train.targets), LABELS)


@pytest.mark.parametrize(
    ("stored", "given", "seen", "dtype"),
    [
        ((3, 4, 5), None, (4, 5, 3), "uint8"),
        ((6, 10), None, (6, 10, 1), "uint8"),
        ((), None, (60,), "float32"),
        ((6, 10), [60], (60,), "float32"),
        ((), [2, 6, 5], (6, 5, 2), "uint8"),
    ],
)
def test_the_jobs_shape_goes_before_the_files(stored, given, seen, dtype):
    path = save("a.bin", kvfile(record(stored, index % 2, bytes(range(60))) for index in range(4)))
    known = opened(path, shape=given).preprocessing
    assert (known.inputs[0].stored_shape, known.inputs[0].stored_type) == (seen, dtype)


def test_floats_go_before_pixels():
    path = save("a.bin", kvfile(record([2], index, b"\1\2", [index - 0.5, 1e-7]) for index in range(2)))
    np.testing.assert_array_equal(everything(opened(path).train), np.float32([[-0.5, 1e-7], [0.5, 1e-7]]))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("shape", [(6, 8, 3), (3, 6, 8)])
def test_channel_0_is_the_jpegs_blue_whatever_the_records_shape(shape):
    colours = [(200, 100, 10), (0, 50, 250)]
    path = save("a.bin", binfile((b"k", record(shape, label, jpeg(rgb))) for label, rgb in enumerate(colours)))
    samples = everything(opened(path).train)
    assert samples.shape == (2, 6, 8, 3)
    np.testing.assert_allclose(samples[:, 3, 4, ::-1], colours, atol=2)


def test_a_png_from_another_writer():
    def png(sample):
        file = io.BytesIO()
        Image.fromarray(sample[..., ::-1]).save(file, "PNG")
        return file.getvalue()

    path = save("a.bin", binfile((b"", record((3, 4, 5), row % 2, png(sample))) for row, sample in enumerate(SEEN)))
    np.testing.assert_array_equal(everything(opened(path).train), SEEN)


def test_whole_numbers_of_any_size_are_read():
    train = opened(save("a.csv", "0,1,123456789012345678901234\n1,-2,3\n"), normalize="none").train
    np.testing.assert_array_equal(everything(train), np.float32([[1, 123456789012345678901234], [-2, 3]]))


def test_pictures_of_several_sizes_need_a_shape():
    sizes = [(8, 6), (5, 9)]
    values = [record((size[1], size[0], 3), label, jpeg("white", size)) for label, size in enumerate(sizes)]
    path = save("a.bin", binfile((b"", value) for value in values))
    with pytest.raises(UserError, match=r"a.bin:1 has the shape .* Set `data.shape`"):
        opened(path)
    np.testing.assert_array_equal(everything(opened(path, shape=[3, 4, 4]).train), np.full((2, 4, 4, 3), 255))


def test_raw_pixels_that_start_like_a_jpeg_stay_raw_in_a_kvfile():
    path = save("a.bin", kvfile(record([2, 2], label, b"\xff\xd8\xff\xe0") for label in range(2)))
    assert first_sample(opened(path).train).ravel().tolist() == [255, 216, 255, 224]


def test_a_large_file_is_not_loaded_whole(monkeypatch):
    monkeypatch.setattr("singa.datasets.sources.records.index.RESIDENT_BYTES", 2**20)
    samples, labels = pictures(200, (3, 128, 128), classes=2)
    path = save("a.bin", kvfile(byte_records(samples, labels)))
    opened(path, normalize="none")  # Imports would count otherwise.
    tracemalloc.start()
    train = opened(path, normalize="none").train
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 10
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(train.samples["x"].load, range(200))), samples.transpose(0, 2, 3, 1)
        )
    save("a.bin", b"other")
    with pytest.raises(RunError, match="changed while it was in use"):
        first_sample(train)


def test_the_fingerprint_follows_the_content_and_not_the_name():
    def fingerprint(name, labels):
        return opened(save(name, kvfile(byte_records(SAMPLES, labels)))).fingerprint

    assert fingerprint("a.bin", LABELS) == fingerprint("b.bin", LABELS) != fingerprint("a.bin", LABELS[::-1])


def test_a_net_takes_files_without_shapes_or_labels():
    spec = DataSpec(source=str(save("a.bin", kvfile(byte_records(SAMPLES, LABELS)))))
    known = open_dataset(spec).preprocessing
    save("labelled.csv", lines())
    save("bare.csv", "".join(",".join(map(str, row[1:])) + "\n" for row in ROWS))
    save("bare.bin", kvfile(byte_records(SAMPLES, [None] * 12)))
    for name in ("labelled.csv", "bare.csv", "bare.bin"):
        np.testing.assert_array_equal(everything(open_inputs([name], spec, known)), SEEN)
    np.testing.assert_array_equal(only(open_for_evaluation("labelled.csv", spec, known).targets), LABELS)
    for name in ("bare.csv", "bare.bin"):
        with pytest.raises(UserError, match="has no label"):
            open_for_evaluation(name, spec, known)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("0,1,2\n\n1,x,3\n", {}, r"a.csv:3 has 'x' in column 2"),
        ("0,5,NA,0\n1,2,3,4\n", {}, r"a.csv:1 has 'NA' in column 3"),
        ("0,1,2\n1,−2,3\n", {}, r"a.csv:2 has '−2' in column 2"),
        ("0,1,2\n1,,3\n", {}, r"a.csv:2 has '' in column 2"),
        ("0,1,2\n1,3", {}, r"a.csv:2 \(offset 6\) has 2 numbers, and the first line 3"),
        ("0,1,2\n1,nan,3\n", {}, r"a.csv:2 holds a NaN"),
        ("0,1,2\n1,1e39,3\n", {}, r"a.csv:2 holds .* too large"),
        ("0,1,2\n1,2,3\n", {"shape": [1, 2, 2]}, r"`shape` makes 4 values, but a.csv:1 has 2"),
        ("0,1,2\n1,2,3\n", {"shape": [1, 1, 1, 2]}, r"`shape` is \[channels"),
    ],
)
def test_a_bad_line_is_named(content, keys, message):
    with pytest.raises(UserError, match=message):
        opened(save("a.csv", content), **keys)


def test_a_header_makes_a_table():
    for content in ("label,1,2\n0,1,2\n", "0,1,2,3,label\n0,1,5,4,dog\n"):
        path = str(save("a.csv", content))
        assert source_at(path, Request(DataSpec(source=path))).type_name == "table"


def test_weights_are_not_taken_for_data():
    with pytest.raises(UserError, match=r"net\.weights"):
        opened(save("a.bin", snapshot({"w": np.ones((2, 2))})))


@pytest.mark.real_data
def test_files_that_singa_wrote():
    with shared_path("singa/artefacts/binfile_known.bin").open("rb") as file:
        found = [(key, value) for key, value, _ in records(file, 100)]
    assert found == [(b"k1", b"hello"), (b"", b"nokey"), (b"k1", b"\0\1\xff")]
    dataset = opened(Path(shared_path("singa/artefacts/csv_known.csv")), classes=["3", "7"])
    assert only(dataset.train.targets).tolist() == [1]
    np.testing.assert_array_equal(first_sample(dataset.train), np.float32([1.23457, -0.5, 1e-7, 1.23457e6]))

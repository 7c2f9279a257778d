"""Cut, corrupt and lying files end in success or in one clear error, and never in a large allocation."""

import io
import random
import struct
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from singa_files import confs, writing
from singa_files.writing import binfile, chunk, floats, integers, record, save, tensor, varint, zipped

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError
from singa.engine.formats.singa.pictures import encode_picture
from singa.engine.formats.singa.snapshot import write_snapshot
from singa.engine.formats.singa.weights import read_singa_weights
from singa_cli.actions.convert.job import convert
from support.data import first_sample

TENSORS = {"a.W": np.arange(6, dtype=np.float32).reshape(2, 3), "a.b": np.ones(3, np.float32)}
PNG = encode_picture(np.arange(12, dtype=np.uint8).reshape(2, 2, 3))
NOTE = chunk(1000, b'{"format": 1, "encoding": "floats", "task": "classification", "outputs": ["a", "b"]}')


def as_data(path):
    first_sample(open_dataset(DataSpec(source=str(path), validation="none", test="none")).train)


def as_weights(path):
    read_singa_weights(path).to_bytes()


def as_job(path):
    convert(path, Path()).text.encode()


FILES = {
    "kvfile": (as_data, writing.kvfile(writing.byte_records(*writing.pictures(3, (2, 3), 2)))),
    "jpegs": (as_data, binfile((b"k", record((6, 8, 3), label, writing.jpeg("red"))) for label in range(2))),
    "packed": (as_data, binfile((b"k", record([2], label, data=[1, 2]) + NOTE) for label in range(2))),
    "pngs": (as_data, binfile((b"k", record((3, 2, 2), label, PNG)) for label in range(2))),
    "csv": (as_data, b"0,1.5,-2e3\n1,4,5\r\n0,6,7\n"),
    "snapshot": (as_weights, writing.snapshot(TENSORS)),
    "checkpoint": (as_weights, writing.checkpoint(TENSORS)),
    "archive": (as_weights, writing.states(TENSORS)),
    "conf": (as_job, confs.TINY.encode()),
}


def mutations(content, count):
    chance = random.Random(0)
    for _ in range(count):
        changed = bytearray(content)
        for _ in range(chance.choice([1, 1, 1, 3])):
            start, size = chance.randrange(len(changed)), chance.choice([1, 1, 1, 2, 8])
            other = chance.randrange(len(content))
            new = [chance.randbytes(size), b"\xff" * size, bytes(size), content[other : other + size], b"", b"-99"]
            changed[start : start + size] = chance.choice(new)
        yield bytes(changed)


@pytest.mark.parametrize("name", FILES)
def test_mutations_end_cleanly(name):
    read, content = FILES[name]
    read(save("a.bin", content))
    refused = 0
    for changed in mutations(content, 150):
        try:
            read(save("a.bin", changed))
        except UserError:
            refused += 1
    assert refused > 20


def test_a_changed_array_in_an_archive_is_refused_by_name_or_read_as_numpy_reads_it():
    read = 0
    for changed in mutations(writing.npy(TENSORS["a.W"]), 200):
        try:
            weights = read_singa_weights(save("a.zip", zipped({"tensor_dict.npz": zipped({"a.npy": changed})})))
        except UserError as error:
            assert "a.zip" in str(error)
        else:
            np.testing.assert_array_equal(safetensors.numpy.load(weights.to_bytes())["a"], np.load(io.BytesIO(changed)))
            read += 1
    assert 0 < read < 100


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"csv", "conf"}))
def test_a_cut_is_reported_with_its_offset(name):
    read, content = FILES[name]
    between_records = {len(content) * part // 6 for part in (2, 3, 4)} | {content.rfind(b"sg\1\0")}
    for length in set(range(1, len(content), 1 + len(content) // 150)) - between_records:
        with pytest.raises(UserError, match=r"a\.bin is damaged.* at offset \d+"):
            read(save("a.bin", content[:length]))


def test_the_description_shows_a_cut_between_records():
    path, _ = write_snapshot(Path("a.bin"), {"a.weight": TENSORS["a.W"], "a.bias": TENSORS["a.b"]})
    end = path.read_bytes().rindex(b"sg\1\0")
    with pytest.raises(UserError, match=f"at offset {end}, the file ends before 'a/bias'"):
        as_weights(save(path, path.read_bytes()[:end]))


def lying_archive(size):
    content = bytearray(writing.states(TENSORS))
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, size)
    return bytes(content)


def named(message):
    return binfile([(b"w", message)])


GIGABYTE = struct.pack("<Q", 2**30)
HUGE_NPY = writing.npy(TENSORS["a.W"]).replace(b"(2, 3), }        ", b"(20000, 30000), }")
HUGE_JPEG = writing.jpeg("red").replace(b"\x08\0\x06\0\x08", b"\x08\x1f\0\x1f\0")


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (as_data, b"sg\1\0" + GIGABYTE + b"k", "offset 4, a key claims 1,073,741,824 bytes, and only 1 follow"),
        (as_data, writing.counted(b"k") + GIGABYTE + b"\x08", "offset 9, a record claims 1,073,741,824 bytes"),
        (as_data, named(b"\x1a" + varint(2**40)), "offset 21, a field claims"),
        (as_data, named(record([3, 20000, 20000], 0, b"abc")), r"offset 21, a record has the shape \(3, 20000"),
        (as_data, named(record([3, 8, 8], 0, HUGE_JPEG)), "offset 21, a picture claims 7936 x 7936"),
        (as_data, named(record([1], 2**31 - 1, data=[0]) + NOTE), "offset 21, the label 2147483647 is none"),
        (as_weights, named(tensor([1])) + b"sg\2\0", "offset 33, a record starts with the bytes 73 67 02"),
        (as_weights, named(integers(1, [2**15] * 2) + floats(4, [1])), "offset 21, a tensor claims the shape"),
        (as_weights, named(tensor(TENSORS["a.W"], [2**30, 1])), "offset 21, the strides"),
        (as_weights, named(tensor(TENSORS["a.W"], [1])), "offset 21, a matrix is marked as transposed"),
        (as_weights, named(b"\x08\1\x10\1"), "offset 21, a tensor has the data type 1"),
        (as_weights, named(tensor([1])) * 2, "offset 45, a second tensor is called 'w'"),
        (as_weights, b"\x18\0\x22\1w\x2a" + varint(2**30), "offset 5, a field claims"),
        (as_weights, lying_archive(2**30), "offset 0, .* claims 1,073,741,824 bytes"),
        (as_weights, zipped({"tensor_dict.npz": zipped({"a.npy": HUGE_NPY})}), "offset 0, .* claims the shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lie_costs_no_memory(read, content, message):
    path = save("a.bin", content)
    with suppress(UserError):  # Imports would count otherwise.
        read(path)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_an_archive_may_not_unpack_past_the_limit(monkeypatch):
    monkeypatch.setattr("singa.engine.formats.singa.archive.MOST_UNPACKED_BYTES", 10_000)
    zeros = np.zeros(5000, np.float32)
    for content in (writing.states({"a": zeros}), zipped({"tensor_dict.npz": zipped({"a.npy": writing.npy(zeros)})})):
        with pytest.raises(UserError, match="the limit is 10,000"):
            as_weights(save("a.zip", content))

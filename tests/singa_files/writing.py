"""SINGA's files, written from their byte layouts and without the code under test."""

import io
import struct
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def integers(number, values):
    return b"".join(varint(number * 8) + varint(int(value)) for value in values)


def chunk(number, content):
    return varint(number * 8 + 2) + varint(len(content)) + content


def floats(number, values):
    return chunk(number, np.asarray(values, "<f4").tobytes())


def counted(content):
    return struct.pack("<Q", len(content)) + content


def binfile(pairs):
    return b"".join((b"sg\1\0" + counted(key) if key else b"sg\0\0") + counted(value) for key, value in pairs)


def kvfile(values):
    return b"".join(counted(b"%05d" % index) + counted(value) for index, value in enumerate(values))


def record(shape, label, pixel=None, data=None):
    head = integers(1, shape) + integers(2, [] if label is None else [label])
    return head + (b"" if pixel is None else chunk(3, pixel)) + (b"" if data is None else floats(4, data))


def byte_records(samples, labels):
    return [record(sample.shape, label, sample.tobytes()) for sample, label in zip(samples, labels, strict=True)]


def jpeg(rgb, size=(8, 6)):
    file = io.BytesIO()
    Image.new("RGB", size, rgb).save(file, "JPEG", quality=100)
    return file.getvalue()


def tensor(array, third=None):
    """`third` replaces the strides."""
    array = np.asarray(array, np.float32)
    third = [stride // 4 for stride in np.ascontiguousarray(array).strides] if third is None else third
    return integers(1, array.shape) + integers(2, [0]) + integers(3, third) + floats(4, array)


def snapshot(tensors):
    return binfile((name.encode(), tensor(array)) for name, array in tensors.items())


def checkpoint(tensors):
    names = b"".join(chunk(4, name.encode()) for name in tensors)
    blobs = b"".join(chunk(5, integers(1, array.shape) + floats(2, array)) for array in tensors.values())
    return integers(3, [1000] * len(tensors)) + names + blobs


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def states(tensors):
    inner = zipped({f"{name}.npy": npy(array) for name, array in tensors.items()}, zipfile.ZIP_STORED)
    return zipped({"tensor_dict.npz": inner, "states_attr.json": "{}"})


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def pictures(count, shape, classes):
    """Bytes in SINGA's order whose brightness tells their class."""
    labels = np.arange(count) % classes
    noise = np.random.default_rng(0).integers(0, 56, (count, *shape))
    return (noise + (labels * 200 // classes).reshape(-1, *[1] * len(shape))).astype(np.uint8), labels

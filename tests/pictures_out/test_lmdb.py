"""Caffe's records in an LMDB."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from singa.engine.formats.singa.wire import bytes_field, integer_fields
from support.data import everything, only

lmdb = pytest.importorskip("lmdb")
PICTURES, LABELS = np.random.default_rng(0).integers(0, 256, (300, 5, 7, 3), np.uint8), np.arange(300) % 3


def datum(picture, label, is_encoded):
    content = io.BytesIO()
    Image.fromarray(picture).save(content, "PNG")
    sizes = {7: 1} if is_encoded else {1: 3, 2: 5, 3: 7}
    pixels = content.getvalue() if is_encoded else picture.transpose(2, 0, 1).tobytes()
    return b"".join(
        integer_fields(*pair) for pair in [*((key, [one]) for key, one in sizes.items()), (5, [label])]
    ) + bytes_field(4, pixels)


def write(name, records):
    with lmdb.open(name) as environment, environment.begin(write=True) as transaction:
        for number, record in enumerate(records):
            transaction.put(b"%08d_a.jpg" % number, record)


def opened(source):
    return open_dataset(DataSpec(source=source, validation="none", test="none"))


@pytest.mark.parametrize("is_encoded", [False, True])
def test_raw_and_encoded_records(singa, is_encoded):
    write("train_lmdb", (datum(*pair, is_encoded) for pair in zip(PICTURES, LABELS.tolist(), strict=True)))
    data = opened("train_lmdb")
    assert (everything(data.train) == PICTURES).all() and (only(data.train.targets) == LABELS).all()
    assert singa("init", "train_lmdb")["samples"] == 300


@pytest.mark.parametrize(("samples", "targets"), [(PICTURES, LABELS), (PICTURES[:, 0, 0] / 7, LABELS + 0.5)])
def test_packing_loses_nothing(singa, samples, targets):
    np.savez("a.npz", x=samples, y=targets)
    assert singa("pack", "a.npz", "a.lmdb")["format"] == "lmdb"
    packed, plain = opened("a.lmdb").train, opened("a.npz").train
    assert (everything(packed) == everything(plain)).all() and (only(packed.targets) == only(plain.targets)).all()
    assert "exists already" in singa("pack", "a.npz", "a.lmdb", fails=True)


def test_damage_is_named(singa):
    write("other", [b"\xff\xff"])
    assert "is no Datum" in singa("init", "other", fails=True)
    write("cut", (datum(picture, 0, False) for picture in PICTURES))
    Path("cut/data.mdb").write_bytes(Path("cut/data.mdb").read_bytes()[:20_000])
    assert "cut short" in singa("init", "cut", fails=True)
    Path("text.mdb").write_text("not one" * 2000)
    assert "no LMDB" in singa("init", "text.mdb", fails=True)

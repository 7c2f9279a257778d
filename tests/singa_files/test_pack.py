import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from singa_files.writing import binfile, chunk, floats, pictures, record, save

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError
from singa.engine.formats.singa.framing import records
from singa.engine.formats.singa.wire import fields
from support.data import everything, only

RANDOM = np.random.default_rng(0)
NAMES = np.array(["cat", "007", "née, or not"])[np.arange(12) % 3]
SETS = {
    "colour": (pictures(12, (3, 6, 5), 3)[0], NAMES),
    "grey": (pictures(12, (6, 5), 3)[0], np.arange(12) % 3),
    "four channels": (pictures(12, (4, 6, 5), 3)[0], np.array(["10", "3", "-1"] * 4)),
    "float pictures": (RANDOM.normal(size=(12, 3, 6, 5)).astype(np.float32), np.arange(12) % 2 * 2),
    "whole values": (RANDOM.normal(size=(12, 7)) * 10.0 ** RANDOM.integers(-20, 15, (12, 7)), np.arange(12) * 100.0),
    "several values": (RANDOM.normal(size=(12, 7)), RANDOM.normal(size=(12, 2))),
    "several labels": (RANDOM.normal(size=(12, 7)), RANDOM.integers(0, 2, (12, 4))),
}


def opened(source, **keys):
    return open_dataset(DataSpec(source=source, validation="none", test="none", **keys))


def assert_alike(packed, original):
    unlike = {"name", "resize", "range", "features", "origin", "stored_shape"} | (
        {"outputs"} if len(original.preprocessing.targets[0].outputs) == 1 else set()
    )
    for end in ("inputs", "targets"):
        ours, theirs = (getattr(each.preprocessing, end)[0].model_dump(exclude=unlike) for each in (packed, original))
        assert ours == theirs
    np.testing.assert_array_equal(only(packed.train.targets), only(original.train.targets))
    np.testing.assert_array_equal(
        *(each.preprocessing.inputs[0].cropped(everything(each.train)) for each in (packed, original))
    )


@pytest.mark.parametrize("output", ["out/a.bin", "a.csv"])
@pytest.mark.parametrize("name", SETS)
def test_nothing_is_lost(singa, refusal, name, output):
    np.savez("a.npz", x=SETS[name][0], y=SETS[name][1])
    if output == "a.csv" and name.startswith("several"):
        assert "Pack them as a .bin" in refusal("pack", "a.npz", output)
        assert not Path(output).exists()
        return
    result = singa("pack", "a.npz", output)
    assert (result["samples"], result["bytes"]) == (12, Path(output).stat().st_size)
    assert output == "a.csv" or not result["data"]
    assert_alike(opened(output, **result["data"]), opened("a.npz"))


def test_photos_and_tables_take_their_settings(singa):
    for index, sample in enumerate(SETS["colour"][0]):
        Path(f"pets/{'ab'[index % 2]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.transpose(1, 2, 0)).save(f"pets/{'ab'[index % 2]}/{index}.png")
    singa("pack", "pets", "pets.bin", "data.image_size=4", "data.classes=[b, a]")
    assert_alike(opened("pets.bin"), opened("pets", image_size=4, classes=["b", "a"]))
    save("shop.csv", "size,kind,cost\n" + "".join(f"{row % 7}.5,{'ab'[row % 2]},{row}.25\n" for row in range(40)))
    singa("pack", "shop.csv", "shop.bin", "--target", "cost")
    assert_alike(opened("shop.bin"), opened("shop.csv", target="cost"))
    assert opened("shop.bin").preprocessing.targets[0].outputs == ("cost",)


def test_packed_data_trains_to_the_same_bits(singa):
    np.savez("a.npz", x=SETS["colour"][0], y=NAMES)
    singa("pack", "a.npz", "a.bin")
    save(
        "job.yaml",
        "data: {source: a.npz, batch_size: 4, validation: none, test: none, augment: [flip]}\n"
        "net: {model: mlp}\ntrain: {epochs: 2}",
    )
    first, second = (
        load_file(singa("train", "job.yaml", f"data.source={source}", "--device", "reference")["snapshot"])
        for source in ("a.npz", "a.bin")
    )
    np.testing.assert_equal(first, second)


def test_a_sources_splits_are_packed_one_at_a_time(singa, refusal):
    samples, labels = SETS["grey"]
    np.savez("a.npz", x=samples, y=labels, x_test=samples[:2], y_test=labels[:2])
    assert singa("pack", "a.npz", "train.bin")["samples"] == 12
    assert "--split packs another: test" in singa.said
    result = singa("pack", "a.npz", "test.bin", "--split", "test")
    assert (result["samples"], result["outputs"]) == (2, ["0", "1", "2"])
    assert "no validation split" in refusal("pack", "a.npz", "other.bin", "--split", "validation")


@pytest.mark.parametrize("name", ["colour", "grey"])
def test_singas_decoder_would_find_the_tensor(singa, name):
    """It decodes any picture file to blue, green and red, and fills a tensor of the record's shape with them."""
    samples, labels = SETS[name]
    np.savez("a.npz", x=samples, y=labels)
    singa("pack", "a.npz", "a.bin")
    with Path("a.bin").open("rb") as file:
        found = list(fields(next(records(file, 2**20)).value, 0))
    assert [(field.number, field.varint) for field in found[:3]] == [(1, 3), (1, 6), (1, 5)]
    assert [field.number for field in found[3:]] == [2, 3, 1000]
    blue_first = np.array(Image.open(io.BytesIO(found[4].content)).convert("RGB")).transpose(2, 0, 1)[::-1]
    np.testing.assert_array_equal(blue_first, np.broadcast_to(samples[0], (3, 6, 5)))


def packed_by_hand(**changes):
    note = {"format": 1, "encoding": "floats", "task": "regression", "outputs": ["a", "b"], "later": 0} | changes
    first = record([1], None, data=[0.5]) + chunk(1000, json.dumps(note).encode()) + floats(1001, [1, 2])
    return binfile([(b"0", first), (b"1", record([1], None, data=[1.5]) + floats(1001, [3, 4]))])


def test_format_1_stays_readable_and_a_later_one_asks_for_an_upgrade():
    dataset = opened(str(save("a.bin", packed_by_hand() * 2)))
    assert dataset.preprocessing.targets[0].outputs == ("a", "b")
    assert only(dataset.train.targets).tolist() == [[1, 2], [3, 4]] * 2
    with pytest.raises(UserError, match=r"a\.bin.* format 2.*Upgrade singa"):
        opened(str(save("a.bin", packed_by_hand(format=2))))
    with pytest.raises(UserError, match=r"a\.bin:2 starts data that was packed with other classes"):
        opened(str(save("a.bin", packed_by_hand() + packed_by_hand(outputs=["b", "a"]))))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["./a.bin"], "is the input"),
        (["b.npz"], "End it in .bin"),
        (["b.bin", "data.augment=[flip]"], "no effect on packing"),
        (["b.bin", "seed=1"], "no effect on packing"),
        (["b.bin", "data.image_size=3"], "`image_size` is for"),
    ],
)
def test_mistakes_write_nothing(refusal, arguments, message):
    save("a.bin", packed_by_hand())
    assert message in refusal("pack", "a.bin", *arguments)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a.bin": packed_by_hand()}

import json
import pickle
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from singa_files.writing import binfile, checkpoint, chunk, integers, save, snapshot, states, tensor, varint, zipped

from singa.engine.errors import UserError
from singa.engine.formats.singa.snapshot import write_snapshot
from singa.engine.formats.singa.weights import SingaWeights, read_singa_weights
from singa.engine.graph.core import Graph, Value
from singa.engine.nn.layers.scope import Training
from singa.engine.nn.net import add_net
from singa_cli.job.spec import NetSpec
from singa_cli.training.first_weights import given_weights
from singa_cli.training.trained_net import TrainedNet
from support.shared import shared_path

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
LAYERS = [
    {"type": "conv", "name": "conv_1", "filters": 2, "kernel": [2, 3]},
    {"type": "batch_norm", "name": "bn"},
    {"type": "dense", "name": "square", "units": 12},
    {"type": "dense", "name": "head"},
]


def parameters_of(net, side=4, classes=5):
    training = Training(0, Value((2,), "int32"))
    return add_net(Graph(), NetSpec(**net), {"x": Value((2, side, side, 3))}, [classes], training).parameters


def distinct_weights(parameters):
    """No two elements of a small tensor are alike. A large one is a cheap view with its own value."""
    return {
        one.name: np.float32(place) + np.arange(one.value.size, dtype=np.float32).reshape(one.shape) / 1024
        if one.value.size < 30_000
        else np.broadcast_to(np.float32(place), one.shape)
        for place, one in enumerate(parameters)
    }


def loaded(path, parameters):
    job, data = SimpleNamespace(net=SimpleNamespace(weights=str(path))), SimpleNamespace(targets=[])
    last = max(place for place, one in enumerate(parameters) if len(one.shape) > 1)
    return given_weights(job, data, SimpleNamespace(parameters=parameters, last_layers=[parameters[last:]]))


@pytest.fixture(params=["directly", "imported"])
def load(request, singa):
    def load(path, parameters):
        if request.param == "imported":
            path = singa("import", path, "imported.safetensors")["output"]
        return loaded(path, parameters)

    return load


@pytest.mark.real_data
def test_the_snapshot_that_singa_wrote(singa):
    singa("import", shared_path("singa/artefacts/snapshot_known.desc"), "a.safetensors")
    expected = {
        "w": np.float32([[0.5, -1.25, 2], [3.5, -4, 0.1]]),
        "conv1/bias": np.float32([1, 2, 3, 4]),
        "conv1/weight": np.arange(24, dtype=np.float32).reshape(2, 3, 2, 2) / 4,
        "ints": np.int32([0, -1, 300, 2**31 - 1]),
        "doubles": np.float64([0.1, -2.5]),
        "transposed": np.float32([[1, 4], [2, 5], [3, 6]]),
    }
    found = load_file("a.safetensors")
    np.testing.assert_equal(found, expected)
    assert all(found[name].dtype == array.dtype for name, array in expected.items())


@pytest.mark.real_data
def test_we_write_the_bytes_that_singa_does():
    known = shared_path("singa/artefacts/snapshot_known.bin")
    paths = write_snapshot(Path("a"), {"w": np.float32([[0.5, -1.25, 2], [3.5, -4, 0.1]]).T})
    ours = paths[0].read_bytes()
    assert known.read_bytes().startswith(ours[ours.rindex(b"sg\1\0") :])
    assert paths[1].read_text().splitlines()[::2] == known.with_suffix(".desc").read_text().splitlines()[:2]


@pytest.mark.parametrize(
    ("name", "message", "expected"),
    [
        ("1.0.model", integers(1, [2, 3]) + b"\x18\0" + b"".join(b"%" + x.tobytes() for x in MATRIX.flat), MATRIX),
        ("1.0.model", integers(1, [2]) + b"\x10\4" + b")" + struct.pack("<d", 0.1) + b")" + bytes(8), [0.1, 0]),
        ("1.0.model", integers(1, [2]) + b"\x10\2" + integers(6, [-7, 300]), [-7, 300]),
        ("1.1.bin", tensor(MATRIX, third=[0]), MATRIX),
        ("1.1.bin", tensor(MATRIX[0], third=[1]), MATRIX[0]),
        ("1.2.bin", tensor(MATRIX.reshape(3, 2), third=[1, 3]), MATRIX.T),
        ("2.0.bin", tensor(np.arange(24).reshape(4, 2, 3), [1, 12, 4]), np.moveaxis(np.r_[:24].reshape(2, 3, 4), 2, 0)),
        ("packed.bin", chunk(1, b"\1\2") + b"\x10\2" + chunk(6, varint(-(2**31)) + varint(5)), [[-(2**31), 5]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_snapshots_of_every_release(singa, name, message, expected):
    path = save(name, binfile([(b"t", message), (b"SINGA_VERSION", tensor([1200]))]))
    singa("import", path.with_suffix(""), "a.safetensors")
    np.testing.assert_equal(load_file("a.safetensors"), {"t": np.array(expected)})


def test_an_exported_snapshot_comes_back(load):
    blocks = [{"type": "separable_conv", "filters": 3, "kernel": 1}, "prelu", "layer_norm"]
    parameters = parameters_of({"layers": [{"type": "sequence", "name": "a.b", "layers": blocks}, *LAYERS]})
    weights = distinct_weights(parameters)
    assert write_snapshot(Path("net.v1"), weights) == [Path("net.v1.bin"), Path("net.v1.desc")]
    stored = read_singa_weights(Path("net.v1.bin")).tensors
    assert (stored["conv_1/weight"].shape, stored["head/weight"].shape) == ((2, 18), (12, 5))
    assert {"bn/gamma", "bn/beta", "bn/mean", "bn/var"} < stored.keys()
    np.testing.assert_equal(load("net.v1", parameters), weights)


def test_a_run_starts_from_anothers_export(singa):
    np.savez("a.npz", x=np.random.default_rng(0).normal(size=(10, 3, 4, 4)), y=np.arange(10) % 5)
    job = {"device": "reference", "data": {"source": "a.npz"}, "net": {"layers": LAYERS}, "train": {"steps": 2}}
    first = singa("train", save("job.yaml", json.dumps(job)))
    singa("export", first["run"], "net.bin")
    second = singa("train", "job.yaml", "net.weights=net.bin", "train.steps=0", "seed=1")
    np.testing.assert_equal(*(TrainedNet.open(Path(result["run"])).weights for result in (first, second)))


@pytest.mark.parametrize("joint", ["/", "_"])
def test_names_and_layouts_of_feed_forward_net(load, joint):
    parameters = parameters_of({"layers": LAYERS})
    ours = distinct_weights(parameters)
    theirs = {
        "conv_1/weight": ours["conv_1.weight"].reshape(2, 18),
        "conv_1/bias": ours["conv_1.bias"],
        "bn/gamma": ours["bn.weight"],
        "bn/beta": ours["bn.bias"],
        "bn/mean": ours["bn.running_mean"],
        "bn/var": ours["bn.running_var"],
        "square/weight": ours["square.weight"].T,
        "square/bias": ours["square.bias"][None],
        "head/weight": ours["head.weight"],  # With the dense layer's transpose option.
        "head/bias": ours["head.bias"],
    }
    path = save("a.bin", snapshot({name.replace("/", joint): array for name, array in theirs.items()}))
    np.testing.assert_equal(load(path, parameters), ours)
    assert load(path, parameters_of({"layers": LAYERS}, classes=7)).keys() == ours.keys() - {"head.weight", "head.bias"}


def test_a_checkpoint_is_taken_in_order(load):
    parameters = parameters_of({"layers": LAYERS})
    ours = distinct_weights(parameters)
    theirs = {
        f"p{9 - place}": array.reshape(2, 18) if not place else array for place, array in enumerate(ours.values())
    }
    path = save("step1000-worker0", checkpoint(theirs))
    np.testing.assert_equal(load(path, parameters), ours)
    with pytest.raises(UserError, match="has 10 tensors, and the net 4"):
        load(path, parameters_of({"model": "mlp"}))


def as_saved(name, array, weights):
    """A tensor's own name and layout in `save_states`."""
    layer, _, tensor = name.rpartition(".")
    own = {"weight": "scale"} if f"{layer}.running_mean" in weights else {"weight": "W", "bias": "b"}
    return f"{layer}.{own.get(tensor, tensor)}", array.T if array.ndim == 2 else array


def resnet_name(name, block, depths):
    match = re.match(r"layer(\d)\.(\d+)", name)
    return f"{block}_{sum(depths[: int(match[1]) - 1]) + int(match[2])}{name[match.end() :]}" if match else name


def xception_name(name):
    if match := re.match(r"block(\d+)\.(conv|bn)(\d)", name):
        place = ((0, 3) if match[1] == "1" else (1, 4, 7))[int(match[3]) - 1]
        layer = f"SeparableConv2d_{place}" if match[2] == "conv" else f"BatchNorm2d_{place + 1}"
        name = f"block{match[1]}.{layer}{name[match.end() :]}"
    return name.replace("depthwise", "depthwise_conv").replace("pointwise", "point_conv")


@pytest.mark.parametrize(
    ("model", "side", "rename"),
    [
        ("mlp", 4, str),
        ("alexnet", 224, str),
        ("resnet18", 32, lambda name: resnet_name(name, "BasicBlock", (2, 2, 2, 2))),
        ("resnet50", 32, lambda name: resnet_name(name, "Bottleneck", (3, 4, 6, 3))),
        ("xception", 32, xception_name),
    ],
)
def test_the_example_models_names(model, side, rename, caplog):
    weights = distinct_weights(parameters_of({"model": model}, side))
    saved = {name: array for name, array in weights.items() if "downsample" not in name}
    theirs = {rename(name): array for name, array in (as_saved(*item, weights) for item in saved.items())}
    archive = SingaWeights("save_states", theirs)
    found = archive.for_net({name: array.shape for name, array in weights.items()}, "a.zip")
    assert found.keys() == saved.keys()
    for name, array in saved.items():
        assert found[name].shape == array.shape
        assert (found[name][-1] == array[-1]).all()
    assert ("projection shortcuts" in caplog.text) == model.startswith("resnet")


def test_importing_an_archive_keeps_its_names_and_says_what_it_lacks(singa):
    tensors = {"BasicBlock_0.conv1.W": np.asfortranarray(MATRIX), "step": np.array([5], ">i4"), "one": np.float16(2)}
    assert singa("import", save("a.zip", states(tensors)), "a.safetensors")["kind"] == "save_states"
    assert "projection shortcuts" in singa.said
    np.testing.assert_equal(load_file("a.safetensors"), tensors)


def test_singas_names_are_known_in_another_tools_safetensors():
    save_file({"linear1.W": np.ones((48, 5), np.float32), "linear1.b": np.ones(5, np.float32)}, "a.safetensors")
    found = loaded("a.safetensors", parameters_of({"model": {"type": "mlp", "hidden": []}}))
    assert {name: array.shape for name, array in found.items()} == {"linear1.weight": (5, 48), "linear1.bias": (5,)}


class Trap:
    def __reduce__(self):
        return Path("ran").touch, ()


@pytest.mark.parametrize(
    "content",
    [
        *(pickle.dumps({"w": Trap()}, protocol) for protocol in (0, 1, 2, 5)),
        states({"w": np.array([Trap()])}),
        zipped({"model/data.pkl": pickle.dumps(Trap())}),
    ],
    ids=range(6),
)
def test_pickles_are_refused(refusal, content):
    assert "pickle" in refusal("import", save("a.bin", content), "a.safetensors")
    with pytest.raises(UserError, match="pickle"):
        loaded("a.bin", parameters_of({"model": "mlp"}))
    assert [path.name for path in Path().iterdir()] == ["a.bin"]


def test_import_spares_what_is_there(refusal):
    content = snapshot({"w": MATRIX})
    assert "is the input" in refusal("import", save("a.safetensors", content), "./a.safetensors")
    for output in ("a.yaml", "a.bin", "a.desc"):
        assert "holds weights" in refusal("import", save("a.bin", content), output)
    assert "no file" in refusal("import", "b.bin", "b.safetensors")
    assert Path("a.bin").read_bytes() == content

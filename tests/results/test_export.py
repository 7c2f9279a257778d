"""`singa export`, judged by onnxruntime against `singa predict`."""

import itertools
import json
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from singa.datasets.resize_rule import ResizeRule
from singa.datasets.sources.photos.decoder import pixels
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.errors import UserError
from singa.engine.formats.tensors import to_safetensors
from singa.engine.graph import expression as maths
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.maths import argmax, iota
from singa.engine.graph.ops.convolution import transposed_convolution
from singa.engine.graph.ops.elementwise import assign, elementwise
from singa.engine.graph.ops.reduction import sum_of_squares
from singa.engine.graph.ops.shape import concatenate
from singa.engine.graph.ops.window import Window
from singa.engine.nn.initializers import FanIn
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.net import NetSpec, add_net
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor
from singa.engine.trainer.spec import EvaluationSpec
from singa_cli.actions import export as exporting
from singa_cli.api import predict
from singa_cli.job.spec import Job
from singa_cli.training.compiled_job import setup_of
from singa_cli.training.trained_net import TrainedNet
from support.data import plain_data
from support.devices import device_or_skip
from support.nets import NAMES, PICTURE_MODELS, SHAPE, example_layers
from support.results import trained_run
from support.training import singa

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

VARIANTS = [
    ("conv", {"kernel": [2, 3], "stride": [2, 1], "padding": [1, 0], "dilation": [1, 2], "groups": 2}),
    ("conv", {"kernel": 4, "padding": "same", "bias": False}),
    ("gelu", {"approximate": "tanh"}),
    ("lrn", {"size": 2, "alpha": 0.7, "k": 2}),
    ("prelu", {"per_channel": True}),
    ("slice", {"axis": "height", "start": 1, "stop": -2}),
    ("slice", {"start": 1}),
    ("concat", {"axis": "width"}),
]
# Settings and sides that keep the tests quick. A model that is not listed is taken as it is, at 32 x 32.
SMALL_KEYS = {"vgg": {"depth": 11, "batch_norm": True, "hidden": [16]}}
SIDES = {"alexnet": 100}


def run_model(model, samples, optimizes=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return session.run(None, {"input": np.ascontiguousarray(samples, np.float32)})[0]


def setup_for(net, data):
    return setup_of(Job(data={"source": "random"}, net=net), data, 1)


def flat_shape(layers, shape):
    net = NetSpec(layers=[*layers, "flatten", "dense"])
    return add_net(Graph(), net, {"x": Value((1, *shape))}, [1], None).rows[-2].shape


def assert_exports(layers, shape=SHAPE[1:], **evaluation):
    """The layers' every output is compared, as a value, so that no later layer or softmax can hide a fault."""
    from singa.engine.formats.onnx.model import onnx_model

    def inference(last, outputs, batch):
        data = plain_data(shape, "regression", tuple(map(str, range(outputs))))
        data.inputs[0] = data.inputs[0].model_copy(update={"stored_type": "float32", "divisor": 1})
        return Inference(setup_for(NetSpec(layers=[*layers, last]), data), EvaluationSpec(**evaluation), batch)

    batched = inference("flatten", int(np.prod(flat_shape(layers, shape))), 3)
    random = np.random.default_rng(0)
    weights = {
        each.name: random.uniform(0.5 if each.name.endswith("_var") else -1, 1, each.shape).astype(np.float32)
        for each in batched.net.parameters
    }
    model = onnx_model(batched.setup, EvaluationSpec(**evaluation), weights, "0", {})
    onnx.checker.check_model(model, full_check=True)
    samples, predictor = (
        random.normal(0, 2, (3, *shape)).astype(np.float32),
        Predictor(InferencePlan(batched, ReferenceDevice())),
    )
    predictor.load(weights)
    expected = predictor.outputs({"x": samples})[0]
    np.testing.assert_allclose(run_model(model, np.moveaxis(samples, -1, 1)), expected, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize(("name", "keys"), [(name, {}) for name in NAMES] + VARIANTS, ids=str)
def test_every_layer(name, keys):
    assert_exports(example_layers(name, **({"units": 5} if name == "dense" else keys)))


@pytest.mark.parametrize("name", ["batch_norm", "layer_norm", "group_norm", "lrn", "prelu", "softmax", "concat"])
def test_layers_on_vectors(name):
    assert_exports(example_layers(name), shape=(6,))


@pytest.mark.parametrize(
    "keys", [{"type": "max_pool"}, *({"type": "avg_pool", "count_padding": c} for c in (True, False))]
)
def test_pooling_at_every_edge(keys):
    for kernel, stride, padding, ceil_mode in itertools.product((2, 3), (2, 3), (0, 1), (False, True)):
        assert_exports([keys | {"kernel": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}])


@pytest.mark.parametrize("evaluation", [{"flip": True}, {"shift": 2}, {"flip": True, "shift": 9}], ids=str)
def test_test_time_augmentation(evaluation):
    assert_exports(["tanh"], **evaluation)


def custom(build):
    """A layer of a plug-in's, which is not registered, so that other tests do not meet it."""
    return type("Custom", (Layer,), {"type_name": "custom", "build": lambda _, *given: build(*given)})()


def test_every_function_of_a_formula():
    def formula(x):
        size = abs(x) + 1
        smooth = maths.sqrt(size) + maths.log(size) + maths.log1p(size) + maths.erf(x) + maths.sigmoid(x) / size
        steps = maths.sign(x) + maths.where(maths.maximum(x, 0), maths.minimum(x, 1), maths.maximum(x, -1))
        smooth += maths.sin(x) * maths.cos(x) + size**0.3 + maths.equal(steps, 0) + maths.floor(x) * maths.atan(x)
        return smooth - steps * maths.tanh(x) + maths.exp(-size) + maths.expm1(-size)

    used = {term.function for term in maths.in_order([formula(maths.operand(0))])}
    assert used == set(typing.get_args(maths.Function))
    assert_exports([custom(lambda scope, source: elementwise(scope.graph, formula, source))])


def test_a_plug_in_that_computes_with_its_weights_and_makes_constants():
    def build(scope, source):
        graph, gains = scope.graph, scope.parameter("weight", (source.channels,), FanIn())
        unit = elementwise(graph, lambda gain, total: gain / maths.sqrt(total), gains, sum_of_squares(graph, [gains]))
        scaled = elementwise(graph, lambda x, gain: x * gain, source, unit)
        repeated = assign(graph, source.like(), lambda gain: gain, gains)
        return concatenate(graph, [scaled, repeated, assign(graph, source.like(), lambda: 2)], 3)

    assert_exports([custom(build)], flip=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean((1, 2), keepdims=True) * x.max(-1, keepdims=True),
        lambda x: x.permute(2, 0, 3, 1).sum(0),
        lambda x: (x.reshape(-1, 6, 4) @ x.reshape(-1, 6, 4).mT).reshape(x.shape[0], -1),
        lambda x: x[:, 2, None, 1:] + x[:, :, :5] * iota(4),
    ],
)
def test_primitives_of_any_rank(function):
    assert_exports([custom(lambda scope, source: function(source).reshape(source.shape[0], -1))])


def test_lookups_and_transposed_convolutions():
    def build(scope, source):
        filters = scope.parameter("filters", (4, 3, 3, 3), FanIn(), filter_groups=1)
        window, grown = Window((3, 3), (2, 2), (1, 1), (1, 1)), Value((source.shape[0], 14, 11, 3))
        grown = transposed_convolution(scope.graph, source, filters, window, grown)
        return scope.parameter("table", (2, 5), FanIn())[argmax(grown)[..., 0]]

    assert_exports([custom(build)])


def test_a_layer_that_mixes_samples_is_refused_by_name():
    def build(scope, source):
        total = source.sum((0, 1, 2))
        return elementwise(scope.graph, lambda x, others: x - others, source, total)

    with pytest.raises(UserError, match="Layer 'custom1' cannot be exported: a sample's result depends"):
        assert_exports([custom(build)])


def lively_weights(parameters):
    """They keep a signal alive through any net. Drawing millions of numbers afresh would take most of the time."""
    noise = np.random.default_rng(0).uniform(-1, 1, 100_003).astype(np.float32)
    weights = {}
    for place, each in enumerate(parameters):
        array = np.resize(noise[place:], each.shape)
        array *= np.float32((5 / each.fans[0]) ** 0.5 if array.ndim > 1 else 0.3)
        weights[each.name] = array + 1 if array.ndim == 1 and each.name.endswith(("_var", ".weight")) else array
    return weights


@pytest.mark.parametrize("name", PICTURE_MODELS)
def test_every_model_agrees_with_the_predictor(name):
    """In memory, because these nets' snapshots are large. The tests below go through the commands."""
    from singa.engine.formats.onnx.model import onnx_model

    side, net = SIDES.get(name, 32), NetSpec(model={"type": name, **SMALL_KEYS.get(name, {})})
    data = plain_data((side, side, 3), "classification", tuple("abcde"))
    inference = Inference(setup_for(net, data), EvaluationSpec(), 2)
    predictor = Predictor(InferencePlan(inference, device_or_skip("cpu")))
    weights = lively_weights(inference.net.parameters)
    pictures = np.random.default_rng(0).integers(0, 256, (2, side, side, 3), np.uint8)
    predictor.load(weights)
    (outputs,) = predictor.outputs({"x": pictures})
    # Saturated scores would hide a fault, so the last layer is scaled to give moderate ones.
    factor = 3 / np.abs(outputs).max()
    for head in inference.net.parameters[-2:]:
        weights[head.name] *= factor
    expected = data.targets[0].scores(outputs * factor)
    assert np.abs(expected[0] - expected[1]).max() > 1e-4
    found = run_model(
        onnx_model(inference.setup, EvaluationSpec(), weights, "0", {}), np.moveaxis(pictures, -1, 1), optimizes=False
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_photos_go_in_as_the_metadata_says(capsys, photo_run):
    status, result, _ = singa(capsys, "export", photo_run, "net.onnx", "--json")
    assert (status, result["files"], result["difference"] < 1e-5) == (0, ["net.onnx"], True)
    model = onnx.load("net.onnx")
    facts = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (model.ir_version, model.opset_import[0].version, model.graph.output[0].name) == (7, 13, "scores")
    assert "BatchNormalization" not in {node.op_type for node in model.graph.node}
    predictions, rule = predict(photo_run, [str(photo_run.parent / "photos")]), ResizeRule(**facts["resize"])
    pictures = np.stack([pixels(item.input, rule).transpose(2, 0, 1) for item in predictions])
    expected = [[item.scores[name] for name in facts["classes"]] for item in predictions]
    np.testing.assert_allclose(run_model("net.onnx", pictures), expected, atol=1e-5)


@pytest.mark.parametrize("fixture", ["labels_run", "values_run"])
def test_several_labels_or_values(request, fixture):
    run = request.getfixturevalue(fixture)
    source = run.parent / "data.npz"
    exporting.export(run, Path("net.onnx"))
    expected = [list((item.scores or item.value).values()) for item in predict(run, [str(source)])]
    np.testing.assert_allclose(run_model("net.onnx", np.load(source)["x"]), expected, atol=1e-4)


def test_a_wrong_export_never_takes_the_place_of_a_file(capsys, monkeypatch, labels_run):
    from singa.engine.formats.onnx import formulas

    monkeypatch.setitem(formulas._OPERATORS, "tanh", "Softsign")
    Path("net.onnx").write_text("kept")
    status, _, errors = singa(capsys, "export", labels_run, "net.onnx")
    assert (status, "differ from singa's" in errors, Path("net.onnx").read_text()) == (1, True, "kept")


def test_without_the_extra(capsys, monkeypatch, labels_run):
    monkeypatch.setitem(sys.modules, "onnx", None)
    status, _, errors = singa(capsys, "export", labels_run, "net.onnx")
    assert (status, 'pip install ".[onnx]"' in errors) == (2, True)


def test_a_view_is_saved_by_its_values():
    views = {"turned": np.arange(6.0).reshape(2, 3).T, "spaced": np.arange(6.0)[::2]}
    Path("views.safetensors").write_bytes(to_safetensors(views, {}))
    np.testing.assert_equal(load_file("views.safetensors"), views)


def test_bare_weights_are_the_evaluated_ones_and_start_a_run(capsys, photo_run, tmp_path):
    expected = TrainedNet.open(photo_run).weights
    data = {"source": str(photo_run.parent / "photos"), "image_size": [10, 8]}
    for output in ("weights.safetensors", "weights.bin"):
        assert singa(capsys, "export", photo_run, output)[0] == 0
        (folder := tmp_path / output.replace(".", "-")).mkdir()
        net = {"layers": TrainedNet.open(photo_run).metadata.job["net"]["layers"], "weights": str(tmp_path / output)}
        np.testing.assert_equal(
            TrainedNet.open(trained_run(folder, data=data, net=net, train={"steps": 0})).weights, expected
        )
    np.testing.assert_equal(load_file("weights.safetensors"), expected)


@pytest.mark.parametrize("arguments", [["net.bin"], ["net.BIN"], ["net", "--format", "singa"]])
def test_singas_pair_of_files(capsys, labels_run, arguments):
    assert singa(capsys, "export", labels_run, *arguments, "--json")[1]["files"] == ["net.bin", "net.desc"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["RUN/best.safetensors"], "must not be overwritten"),
        (["RUN/last.safetensors"], "must not be overwritten"),
        (["RUN/../data.npz", "--format", "onnx"], "must not be overwritten"),
        (["other.safetensors"], "is a snapshot"),
        (["net.pt"], "does not say which format"),
        (["net.onnx", "--format", "safetensors"], "Change one of them"),
        ([".", "--format", "singa"], "is a folder"),
    ],
)
def test_outputs_that_are_refused(capsys, labels_run, arguments, words):
    Path("other.safetensors").write_bytes((labels_run / "last.safetensors").read_bytes())
    status, _, errors = singa(
        capsys, "export", labels_run, *(each.replace("RUN", str(labels_run)) for each in arguments)
    )
    assert (status, words in errors) == (2, True)

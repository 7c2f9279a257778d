import pytest

from singa.engine.arrays import channels_last
from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Value
from singa.engine.nn.layers.scope import Training
from singa.engine.nn.net import Model, NetSpec, add_net
from singa_cli.job.spec import Job  # noqa: F401
from support.nets import PICTURE_MODELS


def build(net, shape=(3, 8, 8), classes=10, batch=2):
    spec = NetSpec.model_validate(net)
    training = Training(0, Value((2,), "int32"), spec.freeze)
    return add_net(Graph(), spec, {"x": Value((batch, *channels_last(shape)))}, [classes], training)


def count(net):
    return sum(parameter.value.size for parameter in net.parameters if parameter.trainable)


@pytest.mark.parametrize(
    ("model", "shape", "classes", "expected"),
    [
        ("mlp", (1, 28, 28), 10, 79_510),
        ("mlp", (3, 32, 32), 10, 308_310),
        ("cnn", (1, 28, 28), 10, 431_080),
        ("cnn", (3, 28, 28), 10, 432_080),
        ("alexnet", (3, 224, 224), 10, 23_490_378),
        ("alexnet", (3, 224, 224), 1000, 27_546_408),
        ({"type": "alexnet", "variant": "published"}, (3, 224, 224), 1000, 61_100_840),
        ("resnet18", (3, 224, 224), 10, 11_181_642),
        ("resnet18", (3, 224, 224), 1000, 11_689_512),
        ("resnet18-cifar", (3, 32, 32), 10, 11_173_962),
        ("resnet34", (3, 224, 224), 1000, 21_797_672),
        ("resnet50", (3, 224, 224), 1000, 25_557_032),
        ("resnet101", (3, 224, 224), 1000, 44_549_160),
        ("resnet152", (3, 224, 224), 1000, 60_192_808),
        ("xception", (3, 299, 299), 10, 20_827_442),
        ({"type": "xception", "variant": "published"}, (3, 299, 299), 1000, 22_855_952),
        ("vgg", (3, 224, 224), 1000, 138_357_544),
        ({"type": "vgg", "depth": 11, "batch_norm": True}, (3, 224, 224), 1000, 132_868_840),
    ],
    ids=str,
)
def test_parameter_count_is_the_published_one(model, shape, classes, expected):
    assert count(build({"model": model}, shape, classes)) == expected


@pytest.mark.parametrize("name", PICTURE_MODELS)
def test_model_takes_its_usual_input(name):
    model = Model.member(name)
    assert build({"model": name}, model.usual_input, model.usual_classes).outputs[0].shape == (2, model.usual_classes)


def test_names_nest_and_never_collide():
    block = {"type": "residual", "layers": [{"type": "conv", "filters": 3, "padding": 1, "bias": False}]}
    layers = [
        {"type": "conv", "filters": 3, "bias": False},
        {"type": "conv", "name": "conv1", "filters": 3, "bias": False},
        block,
        {"type": "sequence", "name": "stage", "repeat": 2, "layers": [block]},
        {"type": "dense", "bias": False},
    ]
    names = [parameter.name.removesuffix(".weight") for parameter in build({"layers": layers}).parameters]
    assert names == ["conv2", "conv1", "conv3", "stage.0.conv1", "stage.1.conv1", "dense1"]


UNNAMED = {"type": "conv", "filters": 3, "kernel": 1, "bias": False}
NAMED = {**UNNAMED, "name": "conv1"}


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([UNNAMED, {"type": "sequence", "layers": [{"type": "residual", "layers": [NAMED]}]}], ["conv2", "conv1"]),
        ([{"type": "residual", "name": "a", "layers": [UNNAMED], "shortcut": [NAMED]}], ["a.conv2", "a.conv1"]),
        ([UNNAMED, {"type": "sequence", "name": "a", "layers": [NAMED]}], ["conv1", "a.conv1"]),
        (
            [UNNAMED, {"type": "sequence", "repeat": 2, "layers": [NAMED]}],
            ["conv1", "sequence1.0.conv1", "sequence1.1.conv1"],
        ),
    ],
)
def test_default_names_give_way_to_names_inside_later_blocks(layers, expected):
    *parameters, _, _ = build({"layers": [*layers, "dense"]}).parameters
    assert [parameter.name.removesuffix(".weight") for parameter in parameters] == expected


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding", "floor", "ceil"),
    [(32, 3, 2, 0, 15, 16), (5, 2, 2, 1, 3, 3), (6, 2, 3, 0, 2, 2), (7, 3, 2, 1, 4, 4), (2, 3, 2, 0, None, 1)],
)
def test_pooled_size(size, kernel, stride, padding, floor, ceil):
    for ceil_mode, expected in ((False, floor), (True, ceil)):
        pool = {"type": "max_pool", "kernel": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        if expected is None:
            with pytest.raises(UserError, match="Layer 'max_pool1'"):
                build({"layers": [pool, "dense"]}, (1, size, size))
        else:
            assert build({"layers": [pool, "dense"]}, (1, size, size)).rows[0].shape == (1, expected, expected)


def test_same_padding_with_a_stride_rounds_up():
    conv = {"type": "conv", "filters": 2, "kernel": [3, 4], "stride": 2, "padding": "same"}
    assert build({"layers": [conv, "dense"]}, (1, 7, 8)).rows[0].shape == (2, 4, 4)


CONV = {"type": "conv", "name": "first", "filters": 4}
WHITENING = {**CONV, "weight_init": "whitening"}


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([CONV, {"type": "add", "inputs": ["first", "input"]}, "dense"], ["add1", "(4, 6, 6)", "(3, 8, 8)"]),
        ([CONV, {"type": "concat", "inputs": ["first", "input"]}, "dense"], ["concat1", "(4, 6, 6)", "(3, 8, 8)"]),
        ([{"type": "residual", "layers": [CONV]}, "dense"], ["residual1", "(4, 6, 6)", "(3, 8, 8)"]),
        ([{**CONV, "kernel": 9}, "dense"], ["first", "(3, 8, 8)", "9 x 9"]),
        (["flatten", CONV, "dense"], ["first", "(192,)"]),
        ([{**CONV, "groups": 2}, "dense"], ["first", "3 input channels"]),
        ([CONV, {"type": "dense", "units": 7}], ["dense1", "(7,)", "(10,)"]),
        (["dense", "relu", "dense"], ["dense1", "`units`"]),
        ([CONV, CONV, "dense"], ["same name"]),
        ([CONV, {"type": "dense", "inputs": ["frist"]}], ["Did you mean 'first'"]),
        ([{"type": "relu", "inputs": ["first"]}, CONV, "dense"], ["listed before"]),
        ([CONV, {"type": "dense", "inputs": ["input"]}], ["Nothing reads layer 'first'"]),
        ([CONV, "add", "dense"], ["two or more"]),
        ([{"type": "reshape", "shape": [5, -1, 1]}, "dense"], ["192 values"]),
        ([{"type": "slice", "stop": 4}, "dense"], ["slice1", "(3, 8, 8)"]),
        (["relu", WHITENING, "dense"], ["reads the data"]),
        ([{**WHITENING, "filters": 27, "dilation": 2}, "dense"], ["first", "dilation"]),
        ([{**WHITENING, "filters": 243, "kernel": 9, "padding": 1}, "dense"], ["first", "no larger than the pictures"]),
        ([CONV, {"type": "scale", "factor": 0}, "dense"], ["scale1", "one value for every input"]),
        ([CONV, {"type": "hard_sigmoid", "slope": 0}, "dense"], ["hard_sigmoid1", "one value for every input"]),
        ([{"type": "scaled_tanh", "inner": 0}, "dense"], ["scaled_tanh1", "one value for every input"]),
        ([{"type": "relu", "inputs": []}, "dense"], ["relu1", "`inputs` is empty"]),
        ([{"type": "sequence", "repeat": 10**6, "layers": ["dropout"]}, "dense"], ["10,000 layers"]),
        ([{"type": "dense", "units": 2**30}, {"type": "dense", "units": 2**30}, "dense"], ["too large"]),
    ],
)
def test_mistake_names_the_layer(layers, words):
    with pytest.raises(UserError) as raised:
        build({"layers": layers})
    assert [word for word in words if word not in str(raised.value)] == []


def test_freezing_covers_whole_blocks_and_must_match():
    assert count(build({"model": "resnet18", "freeze": ["conv1", "bn1", "layer*"]}, (3, 64, 64))) == 5130
    with pytest.raises(UserError, match="Did you mean 'conv1'"):
        build({"model": "resnet18", "freeze": ["cnov1"]}, (3, 64, 64))

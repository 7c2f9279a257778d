"""Generic tests pick up every registered layer."""

import numpy as np
import pytest

import singa_cli.job.spec  # noqa: F401
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.nn.layers.base import Layer
from support.compare import Compiled, assert_close, assert_matches_finite_differences, assert_matches_reference
from support.nets import NAMES, OVER_SEQUENCES, example_layers, layers_case

VARIANTS = [
    ("conv", {"kernel": [2, 3], "stride": [2, 1], "padding": [1, 0], "dilation": [1, 2], "groups": 2}),
    ("conv", {"kernel": 4, "padding": "same", "bias": False}),
    ("max_pool", {"kernel": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ("max_pool", {"kernel": 2, "stride": 3, "ceil_mode": True}),
    ("avg_pool", {"kernel": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ("avg_pool", {"kernel": 3, "stride": 2, "padding": 1, "count_padding": False}),
    ("batch_norm", {"scale": False}),
    ("gelu", {"approximate": "tanh"}),
    ("lrn", {"size": 2, "alpha": 0.7, "k": 2}),
    ("patch_positions", {"grid": 3}),
    ("sequence_pool", {"mode": "first_and_mean"}),
    ("prelu", {"per_channel": True}),
    ("slice", {"axis": "height", "start": 1, "stop": -2}),
    ("concat", {"axis": "width"}),
    ("scale", {"factor": -3}),
    ("conv_transpose", {"kernel": 3, "stride": 2, "padding": 1, "output_padding": [1, 0]}),
    ("upsample", {"inputs": ["input"], "scale": [2, 3]}),
    ("upsample", {"inputs": ["input"], "mode": "bilinear"}),
    ("column_embedding", {"ensemble": 2, "waves": 3, "number_units": 2}),
    ("member_dense", {"shared": True, "scatter": True}),
    ("sequence", {"repeat": 2}),
]
WITHOUT_TWINS = ("dropout", "noise", "variational", "rbm", "column_embedding", "member_dense", "member_mean")
EXAMPLES = [(name, {}) for name in NAMES] + VARIANTS
every_layer = pytest.mark.parametrize(("name", "keys"), EXAMPLES, ids=lambda value: str(value).replace(" ", ""))


@every_layer
def test_gradient_matches_finite_differences(name, keys):
    assert_matches_finite_differences(layers_case(example_layers(name, **keys)))


@every_layer
def test_device_matches_reference(name, keys, device):
    assert_matches_reference(layers_case(example_layers(name, **keys)), device)


def torch_twins():
    """Each takes our layer, the input and our layer's tensors in their order."""
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional

    def geometry(layer):
        return {"stride": layer.stride, "padding": layer.padding, "dilation": layer.dilation}

    def pooling(layer):
        return {
            "kernel_size": layer.kernel,
            "stride": layer.stride,
            "padding": layer.padding,
            "ceil_mode": layer.ceil_mode,
        }

    def batch_norm(layer, x, *tensors):
        weight, bias = tensors if layer.scale else (torch.ones_like(tensors[0]), *tensors)
        return functional.batch_norm(x, None, None, weight, bias, training=True)

    plain = {
        name: name for name in ("relu", "leaky_relu", "elu", "selu", "silu", "sigmoid", "tanh", "softplus", "softsign")
    }
    plain |= {"hard_sigmoid": "hardsigmoid", "hard_swish": "hardswish"}
    return {name: lambda layer, x, theirs=theirs: getattr(functional, theirs)(x) for name, theirs in plain.items()} | {
        "gelu": lambda layer, x: functional.gelu(x, approximate=layer.approximate),
        "prelu": lambda layer, x, slope: functional.prelu(x, slope),
        "softmax": lambda layer, x: x.softmax(1),
        "channel_scale": lambda layer, x, factors: x * factors[:, None, None],
        "squeeze_excite": lambda layer, x, *tensors: (
            x * functional.conv2d(functional.conv2d(x.mean((2, 3), True), *tensors[:2]).relu(), *tensors[2:]).sigmoid()
        ),
        "scale": lambda layer, x: x * layer.factor,
        "scaled_tanh": lambda layer, x: 1.7159047 * (2 * x / 3).tanh(),
        "dense": lambda layer, x, *tensors: functional.linear(x.flatten(1), *tensors),
        "conv": lambda layer, x, *tensors: functional.conv2d(x, *tensors, groups=layer.groups, **geometry(layer)),
        "separable_conv": lambda layer, x, depthwise, *pointwise: functional.conv2d(
            functional.conv2d(x, depthwise, groups=x.shape[1]), *pointwise
        ),
        "max_pool": lambda layer, x: functional.max_pool2d(x, **pooling(layer)),
        "avg_pool": lambda layer, x: functional.avg_pool2d(x, **pooling(layer), count_include_pad=layer.count_padding),
        "global_max_pool": lambda layer, x: x.amax((2, 3)),
        "global_avg_pool": lambda layer, x: x.mean((2, 3)),
        "batch_norm": batch_norm,
        "layer_norm": lambda layer, x, *tensors: functional.group_norm(x, 1, *tensors),
        "group_norm": lambda layer, x, *tensors: functional.group_norm(x, layer.groups, *tensors),
        "lrn": lambda layer, x: functional.local_response_norm(x, layer.size, layer.alpha, layer.beta, layer.k),
        "conv_transpose": lambda layer, x, *tensors: functional.conv_transpose2d(
            x, *tensors, layer.stride or layer.kernel, layer.padding, layer.output_padding
        ),
        "upsample": lambda layer, x: (
            x if len(layer.inputs) > 1 else functional.interpolate(x, scale_factor=layer.scale, mode=layer.mode)
        ),
        "flatten": lambda layer, x: x.flatten(1),
        "reshape": lambda layer, x: x.reshape(len(x), *layer.shape),
        "slice": lambda layer, x: x[:, :, layer.start : layer.stop],
        "add": lambda layer, x: x + x.tanh(),
        "multiply": lambda layer, x: x * x.tanh(),
        "concat": lambda layer, x: torch.cat([x, x.tanh()], 1 if layer.axis == "channels" else 3),
        "residual": lambda layer, x: x + x.tanh(),
        "sequence": lambda layer, x: x.tanh() if layer.repeat == 1 else x.tanh().tanh(),
    }


@pytest.mark.peer
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("name", "keys"), [example for example in EXAMPLES if example[0] not in (*WITHOUT_TWINS, *OVER_SEQUENCES)]
)
def test_layer_matches_pytorch(name, keys):
    torch = pytest.importorskip("torch")
    layers = example_layers(name, **keys)
    compiled = Compiled(layers_case(layers), ReferenceDevice(double=True))
    output, input_gradient, *gradients = compiled.run()
    bench = compiled.bench
    learned = [parameter for parameter in bench.trace.parameters if parameter.learned]

    def tensor(array):
        return torch.tensor(array, dtype=torch.float64, requires_grad=True)

    x = tensor(np.moveaxis(bench.arrays[bench.variables[0]], -1, 1))
    tensors = [tensor(parameter.from_engine(bench.arrays[parameter.value])) for parameter in learned]
    expected = torch_twins()[name](Layer.model_validate(layers[-1]), x, *tensors)
    expected.backward(tensor(np.moveaxis(compiled.seed, -1, 1)))

    assert_close(np.moveaxis(output, -1, 1), expected.detach().numpy(), 1e-7)
    assert_close(np.moveaxis(input_gradient, -1, 1), x.grad.numpy(), 1e-7)
    for parameter, ours, theirs in zip(learned, gradients, tensors, strict=True):
        assert_close(parameter.from_engine(ours), theirs.grad.numpy(), 1e-7)


@pytest.mark.parametrize("name", ["softplus", "softmax", "sigmoid", "silu", "elu", "selu", "gelu", "tanh"])
def test_large_inputs_stay_finite(name, device):
    compiled = Compiled(layers_case([name], (2, 4)), device)
    extremes = np.array([[1e4, -1e4, 0, 90], [-1e4, -1e4, -90, -1e4]])
    output, gradient = compiled.run({compiled.bench.variables[0]: extremes})
    assert np.isfinite(output).all()
    assert np.isfinite(gradient).all()
    if name == "softplus":
        np.testing.assert_allclose(output[0], [1e4, 0, np.log(2), 90], atol=1e-6, rtol=1e-6)


def test_dropout_keeps_the_mean_and_differs_between_layers():
    def dropped(name):
        compiled = Compiled(
            layers_case([{"type": "dropout", "name": name, "rate": 0.25}], (40, 500)), ReferenceDevice()
        )
        return compiled.run({compiled.bench.variables[0]: np.ones((40, 500))})[0]

    first, second = dropped("first"), dropped("second")
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3], rtol=1e-6)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(1 / 16, abs=0.01)

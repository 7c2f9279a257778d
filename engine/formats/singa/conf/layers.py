"""The layers that compute, one by one."""

from collections.abc import Callable

from singa.engine.formats.singa.conf.fields import Field
from singa.engine.formats.singa.conf.updater import Keys

_ACTIVATIONS = {"RELU": "relu", "SIGMOID": "sigmoid", "TANH": "tanh", "STANH": "scaled_tanh"}
_POOLS = {"MAX": "max_pool", "AVG": "avg_pool", "AVE": "avg_pool"}


def _window(settings: Field, stride: int) -> Keys:
    def sides(name: str, default: int) -> int | list[int]:
        both = settings.integer(name, default)
        height, width = (settings.integer(f"{name}_{axis}", both) for axis in "yx")
        return height if height == width else [height, width]

    padding = sides("pad", 0)
    return {"kernel": sides("kernel", 3), "stride": sides("stride", stride)} | ({"padding": padding} if padding else {})


def _bias(settings: Field) -> Keys:
    return {} if settings.flag("bias_term", True) else {"bias": False}


def _convolution(layer: Field) -> Keys:
    settings = layer.block("convolution_conf")
    return {"type": "conv", "filters": settings.integer("num_filters"), **_window(settings, 1), **_bias(settings)}


def _inner_product(layer: Field) -> Keys:
    settings = layer.block("innerproduct_conf")
    if settings.flag("transpose", False):
        settings.note("`transpose` is left out: a weight is (out, in). A checkpoint's square ones would load turned.")
    return {"type": "dense", "units": settings.integer("num_output"), **_bias(settings)}


def _pooling(layer: Field) -> Keys:
    settings = layer.block("pooling_conf")
    return {"type": settings.choice("pool", _POOLS, "MAX"), **_window(settings, 2)}


def _lrn(layer: Field) -> Keys:
    settings = layer.block("lrn_conf")
    settings.choice("norm_region", {"ACROSS_CHANNELS": None}, "ACROSS_CHANNELS")
    return {
        "type": "lrn",
        "size": settings.integer("local_size", 5),
        "alpha": settings.number("alpha", 1),
        "beta": settings.number("beta", 0.75),
        "k": settings.number("knorm", 1),
    }


def _relu(layer: Field) -> Keys:
    slope = layer.block("relu_conf").number("negative_slope", 0)
    return {"type": "leaky_relu", "slope": slope} if slope else {"type": "relu"}


def _activation(layer: Field) -> Keys:
    return {"type": layer.block("activation_conf").choice("type", _ACTIVATIONS, "RELU")}


def _concatenation(layer: Field) -> Keys:
    """Dimension 0 is the batch, which only workers share out."""
    return {"type": layer.block("concate_conf").choice("concate_dim", {"1": "concat"}, "0")}


CONVERTERS: dict[str, Callable[[Field], Keys]] = {
    **dict.fromkeys(("kConvolution", "kCConvolution", "kCudnnConv"), _convolution),
    **dict.fromkeys(("kPooling", "kCPooling", "kCudnnPool"), _pooling),
    **dict.fromkeys(("kLRN", "kCudnnLRN"), _lrn),
    **dict.fromkeys(("kActivation", "kCudnnActivation"), _activation),
    **dict.fromkeys(("kSoftmax", "kCudnnSoftmax"), lambda layer: {"type": "softmax"}),
    **dict.fromkeys(("kBM", "kCudnnBM"), lambda layer: {"type": "batch_norm"}),
    "kInnerProduct": _inner_product,
    "kReLU": _relu,
    "kSigmoid": lambda layer: {"type": "sigmoid"},
    "kSTanh": lambda layer: {"type": "scaled_tanh"},
    "kDropout": lambda layer: {"type": "dropout", "rate": layer.block("dropout_conf").number("dropout_ratio", 0.5)},
    "kConcate": _concatenation,
}

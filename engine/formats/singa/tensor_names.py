"""SINGA's names and layouts of weights, and ours."""

import logging
import math
import re
from collections.abc import Collection, Mapping

from singa.engine.arrays import Array, Shape, Weights
from singa.engine.errors import UserError

log = logging.getLogger(__name__)

_NORM_TENSORS = {"weight": "gamma", "bias": "beta", "running_mean": "mean", "running_var": "var"}
_OUR_TENSORS = {"W": "weight", "b": "bias", "scale": "weight"} | {old: new for new, old in _NORM_TENSORS.items()}
_NAME = re.compile(r"(.+?)[./_](W|b|scale|weight|bias|gamma|beta|running_mean|running_var|mean|var)", re.DOTALL)
"""SINGA 3 joins layer and tensor with a dot, 1.1.1 to 2 with a slash, and earlier releases with an underscore."""
_RESNET_BLOCK = re.compile(r"^(?:BasicBlock|Bottleneck)_([0-9]{1,4})(?=\.)")


def as_singa_keeps(weights: Weights) -> dict[str, Array]:
    """As FeedForwardNet does: `LAYER/weight`, a matrix as (in, out), a filter as (filters, channels·height·width)."""
    tensors = {}
    for name, array in weights.items():
        layer, _, tensor = name.rpartition(".")
        if f"{layer}.running_mean" in weights:
            tensor = _NORM_TENSORS.get(tensor, tensor)
        arranged = array.reshape(len(array), -1) if array.ndim > 2 else array.T
        tensors[f"{layer}/{tensor}" if layer else tensor] = arranged
    return tensors


def by_name(tensors: Weights, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """SINGA's tensors for a net with these shapes. One that has no place in it keeps its name."""
    blocks = list(dict.fromkeys(match[0] for name in shapes if (match := re.match(r"layer[0-9]+\.[0-9]+", name))))
    arranged: dict[str, Array] = {}
    for name, array in tensors.items():
        ours = next((one for one in _our_names(name, blocks) if one in shapes and one not in arranged), None)
        if ours is None:
            arranged.setdefault(name, array)
        else:
            arranged[ours] = _in_our_layout(array, shapes[ours], inputs_first=True)
    return arranged


def by_order(tensors: Weights, shapes: Mapping[str, Shape], location: str) -> dict[str, Array]:
    """SINGA 0.3 names a tensor freely, and does not record its layer."""
    if len(tensors) != len(shapes):
        raise UserError(
            f"{location} has {len(tensors)} tensors, and the net {len(shapes)}. A checkpoint of SINGA 0.3 names no "
            "layers, so its tensors are taken in order. Convert its job.conf with `singa import`, and use that net."
        )
    pairs = list(zip(tensors, shapes, strict=True))
    shown = ", ".join(f"{theirs[:60]} as {ours}" for theirs, ours in pairs[:4])
    log.info("The tensors of %s are taken in order: %s%s.", location, shown, " and so on" if pairs[4:] else "")
    return {ours: _in_our_layout(tensors[theirs], shapes[ours], inputs_first=False) for theirs, ours in pairs}


def warn_of_lost_shortcuts(names: Collection[str], location: str) -> None:
    if any(map(_RESNET_BLOCK.match, names)) and not any("downsample" in name for name in names):
        log.warning(
            "%s is from SINGA's ResNet example, which does not save its projection shortcuts (`downsample`). "
            "The trained net cannot be rebuilt from it: the shortcuts start afresh, and need training.",
            location,
        )


def _our_names(name: str, resnet_blocks: list[str]) -> list[str]:
    """With the layer's own name first, then with the name that it has in our models."""
    match = _NAME.fullmatch(name)
    if match is None:
        return [".".join(name.rsplit("/", 1))]
    literal = f"{match[1].replace('/', '.')}.{_OUR_TENSORS.get(match[2], match[2])}"
    separable = literal.replace(".depthwise_conv.", ".depthwise.").replace(".point_conv.", ".pointwise.")
    block = _RESNET_BLOCK.match(separable)
    if block and int(block[1]) < len(resnet_blocks):
        return [literal, resnet_blocks[int(block[1])] + separable[block.end() :]]
    # Xception's blocks number their layers by position, and a ReLU, a convolution and a norm make three.
    modelled = re.sub(
        r"\b(SeparableConv2d|BatchNorm2d)_([0-9]{1,4})\b",
        lambda layer: f"{'bn' if layer[1] == 'BatchNorm2d' else 'conv'}{int(layer[2]) // 3 + 1}",
        separable,
    )
    return [literal, separable, modelled]


def _in_our_layout(array: Array, shape: Shape, inputs_first: bool) -> Array:
    """The outputs may differ in number, as in a head for other classes."""
    if array.ndim != 2:
        return array
    if len(shape) == 1:
        return array.reshape(-1) if 1 in array.shape else array
    if len(shape) > 2:
        return array.reshape(len(array), *shape[1:]) if array.shape[1] == math.prod(shape[1:]) else array
    usual = array.T if inputs_first else array
    has_transpose_option = usual.shape[1] != shape[1] and usual.shape[0] == shape[1]
    return usual.T if has_transpose_option else usual

"""A layer's `param` blocks: how its tensors start, and their multipliers."""

import math
from collections.abc import Callable, Sequence

from singa.engine.formats.singa.conf.fields import Field
from singa.engine.formats.singa.conf.updater import Keys, rounded
from singa.engine.nn.parameters import Parameter

Multipliers = dict[tuple[float, float], list[str]]
"""Tensors' names by their multipliers of the rate and of the decay."""

_INITIALIZERS: dict[str, tuple[str, Callable[[int, int], float]]] = {
    "kConstant": ("constant", lambda rows, columns: 1),
    "kGaussian": ("gaussian", lambda rows, columns: 1),
    "kUniform": ("uniform", lambda rows, columns: 1),
    "kGaussianSqrtFanIn": ("gaussian", lambda rows, columns: columns),
    "kUniformSqrtFanIn": ("uniform", lambda rows, columns: columns / 3),
    "kUniformSqrtFanInOut": ("uniform", lambda rows, columns: rows + columns),
}
"""The distribution, and what its variance is divided by."""


def convert_tensors(layer: Field, parameters: Sequence[Parameter], multipliers: Multipliers) -> Keys:
    """The layer's keys for its initializers. `parameters` are its own, which SINGA lists in our order."""
    blocks, keys = layer.blocks("param"), {}
    for extra in blocks[len(parameters) :]:
        extra.pass_over()
        extra.note(f"This `param` is left out: its layer has {len(parameters)} tensor(s).")
    if len(blocks) < len(parameters):
        layer.note("A tensor without a `param` block starts from our default for its layer.")
    is_norm = not all(parameter.learned for parameter in parameters)
    for block, parameter in zip(blocks, parameters, strict=False):
        if block.find("share_from"):
            raise block.mistake("`share_from` has no counterpart, as layers do not share tensors. Remove it.")
        block.leave_out("tensors are called LAYER.weight and LAYER.bias, and a checkpoint's load in order.", "name")
        scales, tensor = (block.number("lr_scale", 1), block.number("wd_scale", 1)), parameter.name.rpartition(".")[2]
        if parameter.learned and scales != (1, 1):
            multipliers.setdefault(scales, []).append(parameter.name)
        if is_norm and tensor != "weight":
            block.leave_out("batch norm's bias and mean start at 0, and its variance at 1.", "init")
        else:
            keys[f"{tensor}_init"] = _initializer(block.block("init"), parameter)
    return keys


def groups(multipliers: Multipliers, decays: bool) -> list[Keys]:
    """Without weight decay `wd_scale` has no effect, and a job would refuse it."""
    found = []
    for (rate, decay), names in multipliers.items():
        scales = {"learning_rate_multiplier": rate, "weight_decay_multiplier": decay if decays else 1}
        if keys := {key: scale for key, scale in scales.items() if scale != 1}:
            found.append({"match": names} | keys)
    return found


def _initializer(settings: Field, parameter: Parameter) -> Keys:
    name, divisor = settings.choice("type", _INITIALIZERS, "kConstant")
    scale = settings.number("value", 1) / math.sqrt(divisor(parameter.shape[0], math.prod(parameter.shape[1:])))
    if name == "constant":
        return {"type": name, "value": scale}
    if name == "uniform":
        low, high = sorted(rounded(scale * bound) for bound in (settings.number("low", -1), settings.number("high", 1)))
        return {"type": name, "low": low, "high": high}
    mean, std = rounded(scale * settings.number("mean", 0)), rounded(abs(scale) * settings.number("std", 1))
    return {"type": name, **({"mean": mean} if mean else {}), "std": std}

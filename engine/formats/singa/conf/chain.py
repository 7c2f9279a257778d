"""Finding the data, the net and the loss among a job.conf's layers."""

import re
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from singa.engine.errors import Checks, suggest
from singa.engine.formats.singa.conf.fields import Field
from singa.engine.formats.singa.conf.layers import CONVERTERS
from singa.engine.formats.singa.conf.updater import Keys
from singa.engine.nn.layers.base import DATA_NAME
from singa.engine.text import shortened

INPUTS = ("kRecordInput", "kCSVInput")
_PREPROCESSING = "kImagePreprocess"
_LOSSES = ("kSoftmaxLoss", "kCudnnSoftmaxLoss")
_REPORTS = (*_LOSSES, "kSoftmax", "kCudnnSoftmax", "kAccuracy")
"""Evaluation gives what these would, without layers."""
_RELAYS = ("kSplit", "kBridgeSrc", "kBridgeDst", "kDummy")
_PHASE_AWARE = (*INPUTS, _PREPROCESSING, "kDropout")
_PHASES = ("kTrain", "kVal", "kTest")


@dataclass(frozen=True)
class Wiring:
    data: Field
    other_data: list[Field]
    """The validation data first, then the test data."""
    preprocessing: Field | None
    layers: list[tuple[Field, Keys]]
    losses: list[Field]
    """Of all phases."""


def wire(net: Field) -> Wiring:
    layers = net.blocks("layer")
    _refuse_strangers([layer for layer in layers if _runs_in(layer, "kTrain")])
    sources = _sources([layer for layer in layers if _runs_in(layer, "kTrain")])
    loss = _only(net, [layer for layer in sources if _kind(layer) in _LOSSES], "softmax loss")
    path = _leading_to(loss, sources)
    data = _only(net, [layer for layer in path if _kind(layer) in INPUTS], "input layer before the loss")
    steps = [layer for layer in path if _kind(layer) == _PREPROCESSING]
    if steps and (len(steps) > 1 or [layer for layer in path if data in sources[layer]] != steps):
        raise steps[-1].mistake(f"{_PREPROCESSING} has a counterpart only as the one layer that reads the data.")
    others = [layer for layer in layers if _kind(layer) in INPUTS and layer not in sources]
    needed = set(path)
    for layer in layers:
        layer.leave_out("memory is planned for the whole step.", "share_src_blobs")
        if layer in needed and _kind(layer) not in _PHASE_AWARE and not _runs_in(layer, "kTest"):
            layer.note(f"Layer '{_name(layer)}' runs in evaluation too, as the net is the same in every phase.")
        if layer not in needed and layer not in others and _kind(layer) not in _REPORTS:
            layer.pass_over()
            layer.note(f"Layer '{_name(layer)}' ({_kind(layer)}) is left out: it does not lead to the training loss.")
        layer.every("srclayers")
        layer.every("name")
    others.sort(key=lambda layer: not _runs_in(layer, "kVal"))
    losses = [layer for layer in layers if _kind(layer) in _LOSSES]
    return Wiring(data, others, steps[0] if steps else None, _converted(path, sources), losses)


def _kind(layer: Field) -> str:
    return shortened(layer.text("user_type", "") or layer.text("type"))


def _name(layer: Field) -> str:
    return shortened(layer.text("name"))


def _runs_in(layer: Field, phase: str) -> bool:
    included, excluded = layer.every("include"), layer.every("exclude")
    for each in included + excluded:
        if each.as_text() not in (*_PHASES, "kDeploy"):
            raise each.unfit(" or ".join(_PHASES))
    is_included = not included or phase in [each.as_text() for each in included]
    return is_included and phase not in [each.as_text() for each in excluded]


def _refuse_strangers(layers: list[Field]) -> None:
    """A net without one of its layers would be another net."""
    checks, known = Checks(), [*CONVERTERS, *INPUTS, _PREPROCESSING, *_REPORTS, *_RELAYS]
    read = {source.as_text() for layer in layers for source in layer.every("srclayers")}
    has_loss = any(_kind(layer) in _LOSSES for layer in layers)
    for layer in layers:
        with checks.one():
            if _kind(layer) not in known and (layer.text("name") in read or "Loss" in _kind(layer) or not has_loss):
                advice = "docs/coming-from-singa.md lists those that have one."
                raise layer.mistake(f"Layer '{_name(layer)}' is a {_kind(layer)}, which has no counterpart. {advice}")
    checks.raise_any()


def _sources(layers: list[Field]) -> dict[Field, list[Field]]:
    by_name: dict[str, Field] = {}
    for layer in layers:
        if by_name.setdefault(layer.text("name"), layer) is not layer:
            raise layer.mistake(f"Two training layers are called '{_name(layer)}'. Rename one, or set its `include`.")
    for layer in layers:
        for source in layer.every("srclayers"):
            if (name := source.as_text()) not in by_name:
                raise source.mistake(f"No training layer is called '{shortened(name)}'.{suggest(name, by_name)}")
        if _kind(layer) not in INPUTS and not layer.every("srclayers"):
            raise layer.mistake(f"Layer '{_name(layer)}' reads nothing. Give it `srclayers`.")
    return {layer: [by_name[source.as_text()] for source in layer.every("srclayers")] for layer in layers}


def _only(net: Field, found: list[Field], what: str) -> Field:
    if len(found) != 1:
        raise (found[-1] if found else net).mistake(f"A job needs one {what} in training, and this has {len(found)}.")
    return found[0]


def _leading_to(loss: Field, sources: dict[Field, list[Field]]) -> list[Field]:
    """The layers that make the loss's scores, each after those that it reads."""
    try:
        order = list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        raise error.args[1][0].mistake("This layer reads its own result. Only feed-forward nets convert.") from error
    needed = {sources[loss][0]}
    for layer in reversed(order):
        if layer in needed:
            needed.update(sources[layer])
    return [layer for layer in order if layer in needed]


def _converted(path: list[Field], sources: dict[Field, list[Field]]) -> list[tuple[Field, Keys]]:
    names: dict[Field, str] = {}
    layers: list[tuple[Field, Keys]] = []
    for layer in path:
        inputs = [names[source] for source in sources[layer]]
        if _kind(layer) in (*INPUTS, _PREPROCESSING, *_RELAYS):
            names[layer] = inputs[0] if inputs else DATA_NAME
            continue
        # Patterns and snapshots give these characters a meaning.
        names[layer] = re.sub(rf"[/*?\[\]]|(?<=^{DATA_NAME})$", "_", layer.text("name"))
        keys = {"type": None, "name": names[layer]} | layer.choice("type", CONVERTERS)(layer)
        previous = layers[-1][1]["name"] if layers else DATA_NAME
        layers.append((layer, keys if inputs == [previous] else keys | {"inputs": inputs}))
    return layers

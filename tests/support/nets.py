"""Layers as cases for the shared comparison."""

import numpy as np

import singa_cli.job.spec  # noqa: F401
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope, Trace, Training
from singa.engine.nn.net import Model

# Values for the keys that have no default, by name. With these every registered layer can be built.
REQUIRED_KEYS = {"filters": 6, "groups": 2, "layers": ["tanh"], "shape": [2, -1, 3], "units": 4}
OVER_SEQUENCES = {
    "positions",
    "rnn",
    "lstm",
    "gru",
    "attention",
    "transformer",
    "rms_norm",
    "conv1d",
    "sequence_pool",
    "patch_positions",
}
"""tests/text and tests/pretrained hold these to PyTorch, and `embedding`, which alone takes no pictures."""
PICTURE_MODELS = [
    name
    for name, model in Model.members.items()
    if model.usual_classes and len(model.usual_input) == 3 and not model.task
]
NAMES = [name for name in Layer.members if name not in ("embedding", "gan", "unet_decoder")]
"""tests/pictures_out has whole nets with the last two."""
SHAPE = (3, 7, 6, 4)


def example_layers(type_name, **keys):
    """The layer, after whatever it needs before it."""
    member = Layer.member(type_name)
    required = {
        key: REQUIRED_KEYS[key]
        for key, field in member.model_fields.items()
        if field.is_required() or key == "filters" or (type_name, key) == ("member_dense", "units")
    }
    layer = {"type": type_name, "name": "subject", **required, **keys}
    if member.build_from is Layer.build_from:
        return [layer]
    return [{"type": "tanh", "name": "other"}, {"inputs": ["input", "other"], **layer}]


def layers_case(layers, shape=SHAPE):
    def case(bench):
        source, position = bench.activation(*shape), bench.given(np.array([5, 0], np.int32))
        bench.trace = trace = Trace(bench.graph, source, 5, Training(0, position))
        result = Scope(trace, "", ()).nested([Layer.model_validate(layer) for layer in layers], source, (), "")
        for parameter in trace.parameters:
            if parameter.learned:
                spread = parameter.fans[0] ** -0.5 if len(parameter.shape) > 1 else 1
                bench.arrays[parameter.working] = bench.random.normal(0, spread, parameter.value.shape)
                bench.variables.append(parameter.working)
        for value, make in bench.graph.sources.items():
            bench.arrays[value] = make({})
        return result

    return case

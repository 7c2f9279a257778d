"""Nets over tokens, run alone, and tiny texts."""

import numpy as np

from singa.engine.devices.executable import Executable, Plan
from singa.engine.graph.autodiff import differentiate
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign, elementwise
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope, Trace, Training
from singa.engine.nn.sequences import Sequences

GOOD, BAD, FILLER = "good fine great lovely", "bad poor awful dull", "the a film was plot it very and cast"


def reviews(count, seed=0):
    """Texts of very unequal length, each with one word that gives its label."""
    random, rows = np.random.default_rng(seed), []
    for place in range(count):
        words = [
            *random.choice(FILLER.split(), random.choice([3, 6, 22])),
            random.choice((GOOD, BAD)[place % 2].split()),
        ]
        rows.append((" ".join(random.permutation(words)), ("pos", "neg")[place % 2]))
    return rows


def write_reviews(path, count=200, seed=0):
    path.write_text("review,mood\n" + "".join(f"{text},{label}\n" for text, label in reviews(count, seed)))


def run_layers(device, layers, tokens, vocabulary=11, seed=None):
    """With seeded weights: the output, the weights, and the gradients of sum(output · seed), in PyTorch's layouts."""
    graph, given = Graph(), Value(tokens.shape, persistent=True)
    source = elementwise(graph, lambda x: x, given)
    training = Training(0, Value((2,), "int32", persistent=True))
    trace = Trace(graph, source, 3, training, sequences=Sequences(source, vocabulary, 12))
    output = Scope(trace, "", ()).nested([Layer.model_validate(one) for one in layers], source, (), "")
    graph, random = fuse_forward(graph, [output]), np.random.default_rng(0)
    weights = {one.name: random.normal(0, 0.4, one.shape).astype(np.float32) for one in trace.parameters}
    seed_value = output.stored("seed")
    found = differentiate(
        graph, output, elementwise(graph, lambda x: x, seed_value), [one.value for one in trace.parameters]
    )
    wanted = [output, *(found[one.value] for one in trace.parameters)]
    results = [assign(graph, value.stored(""), lambda x: x, value) for value in wanted]
    executable = Executable(Plan(device, {"case": fuse_backward(graph)}))
    executable.load_fixed({})
    executable.write(given, tokens)
    executable.write(seed_value, np.ones(output.shape) if seed is None else seed)
    for one in trace.parameters:
        executable.write(one.value, one.to_engine(weights[one.name]))
    executable.poison()
    executable.replay("case")
    result, *gradients = map(executable.read, results)
    return (
        result,
        weights,
        {one.name: one.from_engine(own) for one, own in zip(trace.parameters, gradients, strict=True)},
    )

"""A whole ONNX model: raw samples in, and what `singa predict` says of them out."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from singa.engine.arrays import Array, Weights, channels_first
from singa.engine.devices.reference.feeding import gather
from singa.engine.errors import UserError
from singa.engine.formats.onnx.builder import Builder
from singa.engine.formats.onnx.columns import ML_DOMAIN, ML_OPSET, add_columns, declared
from singa.engine.formats.onnx.graph import TRACED_BATCHES, translated
from singa.engine.graph.core import Graph, Node, Op, Value
from singa.engine.graph.fusion import fuse_backward
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.ops.feeding import Gather
from singa.engine.trainer.predictor import Inference, logits
from singa.engine.trainer.spec import EvaluationSpec
from singa.engine.trainer.step import TrainingSetup

# Of 2020, so that old and small runtimes load the file.
OPSET, IR_VERSION = 13, 7
OWN_KEY = "singa"
LARGEST_FILE = 2**31 - 1


class _MeanOfViews(Op):
    """(x) -> (y). The views of test-time augmentation pass through the net as one longer batch, until this."""


class _Kept(Op):
    """(x) -> (y). It keeps x from being fused away."""


def input_names(setup: TrainingSetup) -> dict[str, str]:
    """The tensor of each input."""
    return {one.name: f"input_{one.name}" if place else "input" for place, one in enumerate(setup.inputs)}


def _output_names(setup: TrainingSetup) -> list[str]:
    targets = [head.target for head in setup.heads]
    names = [one.export_facts()["output"] + f"_{one.name}" * (len(targets) > 1) for one in targets]
    columns = {column.name for one in setup.inputs for column in one.raw_columns()}
    return [f"predicted_{name}" if name in columns else name for name in names]


def onnx_model(
    setup: TrainingSetup, spec: EvaluationSpec, weights: Weights, version: str, own_facts: Mapping[str, object]
) -> bytes:
    """`own_facts` are for singa itself. It adds the tensors between which the net proper lies."""
    inference, twin = (Inference(setup, spec, size, wanted=logits) for size in TRACED_BATCHES)
    if sum(parameter.value.size for parameter in inference.net.parameters) * 4 > LARGEST_FILE:
        raise UserError("The net's weights exceed 2 GiB, which is all that an ONNX file holds. Export to safetensors.")
    inputs, outputs, (ours, scores) = input_names(setup), _output_names(setup), _with_scores(inference)

    entries, columns = dict[str, str](), {one.name: one.raw_columns() for one in setup.inputs}

    def enter(builder: Builder, node: Node) -> None:
        (name,) = (name for name, store in inference.stores.items() if store is node.input(0))
        if setup.tokens and name == setup.tokens.name:
            builder.batch = builder.add("Cast", inputs[name], to=TensorProto.FLOAT)
            builder.bind(node.output(), builder.batch)
        elif columns[name]:
            builder.batch = add_columns(builder, columns[name])
            builder.bind(node.output(), builder.batch)
        else:
            _add_input(builder, node, inputs[name], [placements[name][:1] for _, placements in inference.views])
        entries[name] = builder.batch

    def average(builder: Builder, node: Node) -> None:
        _add_mean(builder, node, [weight for weight, _ in inference.views])

    builder = translated(
        ours, _with_scores(twin)[0], weights, {Gather: enter, _MeanOfViews: average, _Kept: lambda *_: None}
    )
    for value, name in zip(scores, outputs, strict=True):
        builder.add("Identity", builder.tensor(value), output=name)
    exits = [
        builder.tensor(value, first=True)
        for value in ([inference.net.made] if inference.net.made else inference.net.outputs)
    ]
    graph = helper.make_graph(
        builder.nodes,
        "singa",
        [
            port
            for one in setup.inputs
            for port in [declared(column, one.stored_shape[:-1]) for column in columns[one.name]]
            or [_batch_of(inputs[one.name], channels_first(one.stored_shape), one is setup.tokens)]
        ],
        [_batch_of(name, value.shape[1:]) for name, value in zip(outputs, scores, strict=True)],
    )
    uses_text = any(node.domain for node in builder.nodes)
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET), *[helper.make_opsetid(ML_DOMAIN, ML_OPSET)] * uses_text],
        ir_version=IR_VERSION,
        producer_name="singa",
        producer_version=version,
    )
    # Each of the helpers above copies what it is given, so the weights go in last, and one at a time.
    while builder.initializers:
        model.graph.initializer.append(builder.initializers.pop(0))
    facts = _metadata(setup) | ({} if setup.drawn else {OWN_KEY: {**own_facts, "entries": entries, "exits": exits}})
    helper.set_model_props(model, {key: json.dumps(fact) for key, fact in facts.items()})
    return bytes(model.SerializeToString())


def _batch_of(name: str, shape: Sequence[int], are_tokens: bool = False) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.INT64 if are_tokens else TensorProto.FLOAT, ["N", *shape])


def _with_scores(inference: Inference) -> tuple[Graph, list[Value]]:
    graph, results = inference.graph.with_nodes(inference.graph.nodes), []
    graph.label = "answers"
    for head, outputs in zip(inference.setup.heads, inference.net.outputs, strict=True):
        if len(inference.views) > 1:
            outputs = graph.add(_MeanOfViews(), [outputs], [outputs.like()]).output()
        with graph.active():
            scores = head.target.exported_scores(outputs)
        results.append(assign(graph, scores.stored("scores"), lambda x: x, scores))
    for value in filter(None, [inference.net.made, *inference.net.outputs]):  # Importing it again cuts there.
        graph.add(_Kept(), [value], [value.stored("")])
    return fuse_backward(graph), results


def _add_input(builder: Builder, node: Node, name: str, views: Sequence[Array]) -> None:
    shown = [_add_view(builder, node, name, placements) for placements in views]
    raw = shown[0] if len(shown) == 1 else builder.add("Concat", *shown, axis=0)
    per_channel = (-1, 1, 1) if len(node.output().shape) == 4 else (-1,)
    scale, shift = (builder.floats(builder.constant(value).reshape(per_channel)) for value in node.reads[2:])
    builder.batch = builder.add("Add", builder.add("Mul", raw, scale), shift)
    builder.bind(node.output(), builder.batch, first=True)


def _add_view(builder: Builder, node: Node, tensor: str, placements: Array) -> str:
    # A picture of its own coordinates shows which rows and columns the engine takes.
    assert isinstance(node.op, Gather)
    _, height, width, _ = node.input(0).nhwc
    coordinates = np.moveaxis(np.indices((height, width)), 0, -1)[None]
    (taken,) = gather(coordinates, placements, node.output().nhwc, node.op.border)
    for axis, size, places in ((2, height, taken[:, 0, 0]), (3, width, taken[0, :, 1])):
        if (np.diff(places) != 1).any():
            tensor = builder.add("Gather", tensor, builder.integers(places), axis=axis)
        elif len(places) < size:
            tensor = builder.slice(tensor, axis, places[0], places[-1] + 1)
    return tensor


def _add_mean(builder: Builder, node: Node, weights: Sequence[float]) -> None:
    add, (source, result) = builder.add, node.values
    by_view = add("Reshape", builder.tensor(source), builder.integers([len(weights), -1, source.channels]))
    weighted = add("Mul", by_view, builder.floats(np.reshape(weights, (-1, 1, 1))))
    builder.bind(result, add("ReduceSum", weighted, builder.integers([0]), keepdims=0))


def _metadata(setup: TrainingSetup) -> dict[str, object]:
    """The first input's and the first target's facts stand at the top. With several, all are listed by tensor too."""
    names = input_names(setup)
    inputs = {names[one.name]: one.export_facts() for one in setup.inputs}
    outputs = {name: head.target.export_facts() for name, head in zip(_output_names(setup), setup.heads, strict=True)}
    facts: dict[str, object] = next(iter(outputs.values())) | next(iter(inputs.values()))
    return facts | {key: group for key, group in (("inputs", inputs), ("outputs", outputs)) if len(group) > 1}

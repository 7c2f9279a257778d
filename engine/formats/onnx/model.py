"""A whole ONNX model: raw samples in, and what `singa predict` says of them out."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from singa.engine.arrays import Array, Weights, channels_first
from singa.engine.devices.reference.feeding import gather
from singa.engine.errors import UserError
from singa.engine.formats.onnx.builder import Builder
from singa.engine.formats.onnx.graph import TRACED_BATCHES, translated
from singa.engine.graph.core import Node
from singa.engine.graph.ops.feeding import Gather
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.predictor import Inference

# Of 2020, so that old and small runtimes load the file. It is the first whose Softmax takes a single axis.
OPSET, IR_VERSION = 13, 7
INPUT = "input"
LARGEST_FILE = 2**31 - 1


def output_name(data: Preprocessing) -> str:
    return "value" if data.task == "regression" else "scores"


def onnx_model(inference: Inference, weights: Weights, data: Preprocessing, version: str) -> bytes:
    """`inference` is for one sample on the reference device, which leaves the ops as the layers wrote them."""
    if sum(parameter.value.size for parameter in inference.net.parameters) * 4 > LARGEST_FILE:
        raise UserError("The net's weights exceed 2 GiB, which is all that an ONNX file holds. Export to safetensors.")
    builder, outputs = _add_net(inference, weights)
    _add_answers(builder, outputs, [weight for weight, _ in inference.views], data)
    graph = helper.make_graph(
        builder.nodes,
        "singa",
        [_batch_of(INPUT, channels_first(data.stored_shape))],
        [_batch_of(output_name(data), [len(data.outputs)])],
    )
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="singa",
        producer_version=version,
    )
    # Each of the helpers above copies what it is given, so the weights go in last, and one at a time.
    while builder.initializers:
        model.graph.initializer.append(builder.initializers.pop(0))
    helper.set_model_props(model, {key: json.dumps(fact) for key, fact in _metadata(data).items()})
    return bytes(model.SerializeToString())


def _batch_of(name: str, shape: Sequence[int]) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *shape])


def _add_net(inference: Inference, weights: Weights) -> tuple[Builder, str]:
    first, second = (inference.traced(size) for size in TRACED_BATCHES)

    def enter(builder: Builder, node: Node) -> None:
        assert isinstance(node.op, Gather)
        _add_intake(builder, node.op, node, [placements[:1] for _, placements in inference.views])

    builder = translated(first.graph, second.graph, weights, {Gather: enter})
    return builder, builder.tensor(first.outputs)


def _add_intake(builder: Builder, op: Gather, node: Node, views: Sequence[Array]) -> None:
    """The views of test-time augmentation pass through the net as one longer batch."""
    shown = [_add_view(builder, op, node, placements) for placements in views]
    raw = shown[0] if len(shown) == 1 else builder.add("Concat", *shown, axis=0)
    per_channel = (-1, *[1] * (len(node.output().shape) - 2))
    scale, shift = (builder.floats(builder.constant(value).reshape(per_channel)) for value in node.reads[2:])
    builder.batch = builder.add("Add", builder.add("Mul", raw, scale), shift)
    builder.bind(node.output(), builder.batch, first=True)


def _add_view(builder: Builder, op: Gather, node: Node, placements: Array) -> str:
    # A picture of its own coordinates shows which rows and columns the engine takes.
    _, height, width, _ = node.input(0).nhwc
    coordinates = np.moveaxis(np.indices((height, width)), 0, -1)[None]
    (taken,) = gather(coordinates, placements, node.output().nhwc, op.border)
    tensor = INPUT
    for axis, size, places in ((2, height, taken[:, 0, 0]), (3, width, taken[0, :, 1])):
        if (np.diff(places) != 1).any():
            tensor = builder.add("Gather", tensor, builder.integers(places), axis=axis)
        elif len(places) < size:
            tensor = builder.slice(tensor, axis, places[0], places[-1] + 1)
    return tensor


def _add_answers(builder: Builder, outputs: str, view_weights: Sequence[float], data: Preprocessing) -> None:
    builder.label, add, name = "answers", builder.add, output_name(data)
    if len(view_weights) > 1:
        by_view = add("Reshape", outputs, builder.integers([len(view_weights), -1, len(data.outputs)]))
        weighted = add("Mul", by_view, builder.floats(np.reshape(view_weights, (-1, 1, 1))))
        outputs = add("ReduceSum", weighted, builder.integers([0]), keepdims=0)
    if data.task == "regression":
        add("Add", add("Mul", outputs, builder.floats(data.target_std)), builder.floats(data.target_mean), output=name)
    elif data.task == "multi_label":
        add("Sigmoid", outputs, output=name)
    else:
        add("Softmax", outputs, axis=1, output=name)


def _metadata(data: Preprocessing) -> dict[str, object]:
    """What a program needs in order to feed the model and to read its answers. Each entry is stored as JSON."""
    facts: dict[str, object] = {"task": data.task, "values" if data.task == "regression" else "classes": data.outputs}
    if data.reader == "table":
        return facts | {"input": "The numbers of the features in `columns`, side by side.", "columns": data.recipe}
    if data.stored_type == "uint8":
        facts["input"] = "Pictures as (N, C, H, W), from 0 to 255."
    else:
        facts["input"] = "Samples in the units of the training arrays, with any channels first."
    return facts | {"resize": data.recipe} if data.reader == "photos" else facts

"""The `net` block of a job, and adding a whole net to a graph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from singa.engine.arrays import Shape, channels_first
from singa.engine.errors import KeyPath, UserError, UserErrors
from singa.engine.graph.core import DataType, Graph, Node, Value
from singa.engine.graph.ops.elementwise import cast
from singa.engine.graph.ops.picture_reshape import reshape_samples
from singa.engine.graph.ops.shape import reshape
from singa.engine.graph.ops.token_loss import Decoder
from singa.engine.nn.adapters import Lora
from singa.engine.nn.columns import Encoded
from singa.engine.nn.ends import Task
from singa.engine.nn.layers.activations import Relu
from singa.engine.nn.layers.base import Layer, visible_shape
from singa.engine.nn.layers.convolution import Dense
from singa.engine.nn.layers.joining import Add
from singa.engine.nn.layers.scope import NOISE, LayerRow, Scope, Trace, Training
from singa.engine.nn.layers.tables import ColumnEmbedding
from singa.engine.nn.parameters import Parameter, unmatched
from singa.engine.nn.sequences import Sequences
from singa.engine.parts import Location, Part, Spec

JOINED_UNITS = 64


def is_onnx(location: object) -> bool:
    return str(location).lower().endswith(".onnx")


class Model(Part, kind="model"):
    """A named net. It adapts to the data's shape and classes."""

    usual_input: ClassVar[Shape] = (3, 224, 224)
    usual_classes: ClassVar[int] = 1000
    usual_batch: ClassVar[int] = 32
    usual_vocabulary: ClassVar[int] = 0
    """What `singa benchmark` feeds it. With a vocabulary the input is tokens, and without classes it predicts them."""
    task: ClassVar[Task | None] = None
    """Set for a net that suits only one."""
    usual_updater: ClassVar[Mapping[str, object]] = {"learning_rate": 0.005, "momentum": 0.9, "weight_decay": 1e-5}

    @classmethod
    def is_location(cls, text: str) -> bool:
        return text.startswith(("hf:", ".", "~")) or "/" in text or "\\" in text or is_onnx(text)

    def layers(self) -> list[Layer]:
        raise NotImplementedError


class NetSpec(Spec):
    layers: Annotated[list[Layer], Field(min_length=1)] | None = None
    """The net, layer by layer."""
    model: Model | Location | None = Field(default=None, union_mode="left_to_right")
    """A named net, instead of `layers`; or a pretrained one with its weights, as `hf:OWNER/MODEL`, a hub folder or
    an ONNX file."""
    weights: Location | None = None
    """Weights to start from: a safetensors file, a run folder, a file of Apache SINGA's, or `hf:OWNER/MODEL`."""
    freeze: list[str] = []
    """Patterns, such as `layer1` or `bn*`, for the layers or tensors that do not train."""
    lora: Lora | None = None
    """Train only small adapters beside the matrices of `conv`, `attention` and `transformer`, and the head."""
    cut: str | None = None
    """For an ONNX file: the node after which a new head goes. `singa check FILE.onnx` lists the nodes."""

    @model_validator(mode="after")
    def _one_description(self) -> Self:
        if (self.layers is None) == (self.model is None):
            raise ValueError("Give either `layers` or `model`.")
        if self.cut is not None and not is_onnx(self.pretrained or ""):
            raise UserError("`cut` is for an ONNX file as `model`. Remove it.", ("cut",))
        return self

    @property
    def pretrained(self) -> str | None:
        return self.model if isinstance(self.model, str) else None

    def all_layers(self) -> list[Layer]:
        """A pretrained model must first be replaced by its layers."""
        return self.model.layers() if isinstance(self.model, Model) else self.layers or []

    @property
    def layer_task(self) -> Task | None:
        return next((layer.task for layer in self.all_layers() if layer.task), None)

    @property
    def task(self) -> Task | None:
        return (self.model.task if isinstance(self.model, Model) else None) or self.layer_task

    @property
    def embeds_columns(self) -> bool:
        return any(isinstance(layer, ColumnEmbedding) for layer in self.all_layers())

    @property
    def reads_tokens(self) -> bool:
        """Of a net that is not pretrained."""
        layers = self.all_layers()
        while layers and isinstance(inner := getattr(layers[0], "layers", None), list):
            layers = inner
        return bool(layers) and layers[0].reads_tokens


@dataclass(frozen=True)
class Net:
    """A net that has been added to a graph."""

    outputs: list[Value]
    """float32 (N, size) for each target. In a language model, (N, T, C) features for `decode`."""
    last_layers: list[list[Parameter]]
    """The tensors whose shapes depend on the targets, by layer."""
    parameters: list[Parameter]
    rows: list[LayerRow]
    afterwards: list[Node]
    features: Value
    """What the last dense layer reads."""
    sequences: Sequences
    decode: Decoder | None = None
    members: Sequence[Value] = ()
    """For each target, the (N, members, size) of which `outputs` is the mean, if the net has such."""
    made: Value | None = None
    """The picture or the row that it ends in, where its target wants one."""
    penalties: Sequence[Value] = ()
    needs_loss: bool = True
    noise_size: int = 0


def add_net(
    graph: Graph,
    spec: NetSpec,
    inputs: Mapping[str, Value],
    head_sizes: Sequence[int],
    training: Training | None,
    sequences: Sequences | None = None,
    dtype: DataType | None = None,
    known: Sequence[Parameter] = (),
    given: Mapping[str, Value] | None = None,
    made_shape: Shape | None = None,
) -> Net:
    """Infers every shape on the way, and allocates nothing. The first layer reads the first input."""
    output_count, data, sequences = sum(head_sizes), next(iter(inputs.values())), sequences or Sequences()
    by_name = {one.name: one for one in known}
    trace = Trace(graph, data, output_count, training, inputs, sequences, by_name, spec.lora, dtype, given or {})
    trace.anchor = data.anchor if isinstance(data, Encoded) else None
    trace.made_shape = made_shape
    key: KeyPath = ("net", "model" if spec.model else "layers")
    result = Scope(trace, "", key).nested(spec.all_layers(), data, key, "")
    mistakes, last = [] if given or NOISE in inputs else _unread_layers(trace, result), trace.rows[-1]
    last_layers = [_from_last_matrix(trace.parameters)]
    features = trace.features if trace.features and (result in trace.decoders or not sequences.tokens) else result
    if spec.lora and not any(Lora.owns(parameter.name) for parameter in trace.parameters):
        mistakes.append(
            UserError("The net has no `conv`, `attention` or `transformer` layer to adapt.", ("net", "lora"))
        )
    if sequences.is_causal:
        if result.shape != (*data.shape, output_count):
            message = (
                f"Layer '{last.name}' ends the net with {visible_shape(result)}, but a language model needs "
                f"{(data.shape[1], output_count)}. End with a dense layer without `units`, and use no sequence_pool."
            )
            mistakes.append(UserError(message, last.key))
    elif made_shape:
        mistakes += _misfit(result, made_shape, last)
    elif result.size != result.channels * result.shape[0] or result.channels != output_count:
        message = (
            f"Layer '{last.name}' ends the net with {visible_shape(result)}, but the data needs ({output_count},). "
            f"End with {'a sequence_pool and ' * (len(result.shape) == 3)}a dense layer, and leave out its `units`."
        )
        mistakes.append(UserError(message, last.key))
    elif unread := _unread_inputs(trace, result):
        result = _join_inputs(trace, unread, reshape(graph, result, (result.shape[0], output_count)))
        last_layers.append(_from_last_matrix(trace.parameters))
    mistakes += unmatched(spec.freeze, [parameter.name for parameter in trace.parameters], ("net", "freeze"))
    if mistakes:
        raise UserErrors(mistakes)
    parts = (last_layers, trace.parameters, trace.rows, trace.afterwards)
    if sequences.is_causal:
        return Net([features], *parts, features, sequences, trace.decoders.get(result, lambda rows: rows * 1))
    further = trace.penalties, trace.needs_loss, trace.noise_size
    if made_shape:
        graph.label = last.name
        made = cast(
            graph, result if result.shape[1:] == made_shape else reshape_samples(graph, result, made_shape), "float32"
        )
        code = trace.code or min((row.result for row in trace.rows), key=lambda value: value.size)
        return Net([made], *parts, code, sequences, None, (), made, *further)
    with graph.active():
        outputs = _by_target(trace, result.reshape(-1, output_count), head_sizes)
        members = _by_target(trace, trace.members[result], head_sizes) if training and result in trace.members else []
    return Net(outputs, *parts, features, sequences, None, members, None, *further)


def _misfit(result: Value, shape: Shape, last: LayerRow) -> list[UserError]:
    if result.shape[1:] in (shape, (math.prod(shape),)):
        return []
    advice = "a conv without `filters`, at the picture's size" if len(shape) == 3 else "a dense layer without `units`"
    message = (
        f"Layer '{last.name}' ends the net with {visible_shape(result)}, but the data needs {channels_first(shape)}."
    )
    return [UserError(f"{message} End with {advice}.", last.key)]


def _by_target(trace: Trace, result: Value, sizes: Sequence[int]) -> list[Value]:
    output = cast(trace.graph, result, "float32")
    if trace.anchor:
        output = output * trace.anchor.step + trace.anchor.start.reshape(
            output.shape[0], *[1] * len(output.shape[2:]), -1
        )
    return [output[..., start:stop] for start, stop in pairwise([0, *accumulate(sizes)])]


def _from_last_matrix(parameters: Sequence[Parameter]) -> list[Parameter]:
    matrices = [place for place, parameter in enumerate(parameters) if len(parameter.shape) > 1]
    return list(parameters[matrices[-1] :]) if matrices else []


def _unread_inputs(trace: Trace, result: Value) -> list[str]:
    read = {result, *trace.also_read, *(value for node in trace.graph.nodes for value in node.reads)}
    return [name for name, value in trace.inputs.items() if value not in read]


def _join_inputs(trace: Trace, names: Sequence[str], result: Value) -> Value:
    """Inputs that no layer reads meet the net's last features in a hidden layer, whose outputs are added to the net's.

    The net itself stays as it is, so that any model and any pretrained weights can take further inputs.
    """
    if wide := [name for name in names if len(trace.inputs[name].shape) != 2]:
        raise UserError(f"No layer reads the input '{wide[0]}'. Name it in a layer's `inputs`.", ("data", "inputs"))
    features = trace.features if trace.features and len(trace.features.shape) == 2 else result
    sources = {"joined.net": result, "joined.features": features}
    sources |= {f"joined.input{place}": trace.inputs[name] for place, name in enumerate(names, 1)}
    trace.results |= sources
    trace.sized_by_data = None
    arms = [
        Dense(name=name.replace("joined.", "from_"), inputs=[name], units=JOINED_UNITS) for name in list(sources)[1:]
    ]
    layers = [*arms, Add(inputs=[str(arm.name) for arm in arms]), Relu(), Dense(name="output")]
    ending = Add(name="sum", inputs=["net", "output"])
    return Scope(trace, "", ()).nested([*layers, ending], result, ("net", "model"), "joined.")


def _unread_layers(trace: Trace, result: Value) -> list[UserError]:
    read = {result, *trace.also_read, *(value for node in trace.graph.nodes for value in node.reads)}
    return [
        UserError(f"Nothing reads layer '{row.name}'. Name it in a later layer's `inputs`, or remove it.", row.key)
        for row in trace.rows
        if row.result not in read
    ]

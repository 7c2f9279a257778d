"""The `net` block of a job, and adding a whole net to a graph."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from singa.engine.arrays import Shape
from singa.engine.errors import KeyPath, UserError, UserErrors
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.ops.elementwise import cast
from singa.engine.graph.ops.shape import reshape
from singa.engine.layers.base import Layer, visible_shape
from singa.engine.layers.scope import LayerRow, Scope, Trace, Training
from singa.engine.parameters import Parameter, unmatched
from singa.engine.parts import Location, Part, Spec


class Model(Part, kind="model"):
    """A named net. It adapts to the data's shape and classes."""

    usual_input: ClassVar[Shape] = (3, 224, 224)
    usual_classes: ClassVar[int] = 1000
    usual_batch: ClassVar[int] = 32
    """What `singa benchmark` feeds it."""

    def layers(self) -> list[Layer]:
        raise NotImplementedError


class NetSpec(Spec):
    layers: Annotated[list[Layer], Field(min_length=1)] | None = None
    """The net, layer by layer."""
    model: Model | None = None
    """A named net, instead of `layers`."""
    weights: Location | None = None
    """Weights to start from: a safetensors file, a run folder, a file of Apache SINGA's, or `hf:OWNER/MODEL`."""
    freeze: list[str] = []
    """Patterns, such as `layer1` or `bn*`, for the layers or tensors that do not train."""

    @model_validator(mode="after")
    def _one_description(self) -> Self:
        if (self.layers is None) == (self.model is None):
            raise ValueError("Give either `layers` or `model`.")
        return self


@dataclass(frozen=True)
class Net:
    """A net that has been added to a graph."""

    output: Value
    """float32 (N, outputs)."""
    parameters: list[Parameter]
    rows: list[LayerRow]
    afterwards: list[Node]


def add_net(graph: Graph, spec: NetSpec, data: Value, output_count: int, training: Training | None) -> Net:
    """Infers every shape on the way, and allocates nothing."""
    trace = Trace(graph, data, output_count, training)
    key: KeyPath = ("net", "model" if spec.model else "layers")
    result = Scope(trace, "", key).nested(spec.model.layers() if spec.model else spec.layers or [], data, key, "")
    mistakes = _unread_layers(trace, result)
    if result.size != result.channels * result.shape[0] or result.channels != output_count:
        last = trace.rows[-1]
        message = (
            f"Layer '{last.name}' ends the net with {visible_shape(result)}, but the data needs ({output_count},). "
            "End with a dense layer, and leave out its `units`."
        )
        mistakes.append(UserError(message, last.key))
    mistakes += unmatched(spec.freeze, [parameter.name for parameter in trace.parameters], ("net", "freeze"))
    if mistakes:
        raise UserErrors(mistakes)
    output = cast(graph, reshape(graph, result, (result.shape[0], output_count)), "float32")
    return Net(output, trace.parameters, trace.rows, trace.afterwards)


def _unread_layers(trace: Trace, result: Value) -> list[UserError]:
    read = {result, *(value for node in trace.graph.nodes for value in node.reads)}
    return [
        UserError(f"Nothing reads layer '{row.name}'. Name it in a later layer's `inputs`, or remove it.", row.key)
        for row in trace.rows
        if row.result not in read
    ]

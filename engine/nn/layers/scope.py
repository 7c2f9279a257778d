"""Walking a list of layers: naming them, wiring their inputs, and collecting their tensors."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from singa.engine.arrays import Shape
from singa.engine.errors import KeyPath, UserError, suggest
from singa.engine.graph import maths
from singa.engine.graph.core import DataType, Graph, Node, Value
from singa.engine.graph.ops.batch_norm import SumOverWorkers
from singa.engine.graph.ops.dropout import Random
from singa.engine.graph.ops.elementwise import cast, row_major
from singa.engine.graph.ops.token_loss import Decoder
from singa.engine.nn.adapters import Lora
from singa.engine.nn.columns import Anchor
from singa.engine.nn.initializers import Initializer
from singa.engine.nn.layers.base import DATA_NAME, Layer, visible_shape
from singa.engine.nn.parameters import Parameter, filter_shape, matches
from singa.engine.nn.sequences import Sequences
from singa.engine.randomness import derive_key

NOISE, CLASS = "noise", "class"
"""The inputs from which a net makes new samples."""
MOST_LAYERS = 10_000
MOST_ELEMENTS = 2**40


@dataclass(frozen=True)
class Training:
    """What layers need to know of a training step. Inference has none."""

    seed: int
    position: Value
    """int32 (step, place of the first sample in the whole batch)."""
    freeze: Sequence[str] = ()
    whole_batch: int | None = None
    sum_over_workers: SumOverWorkers | None = None
    """Both are set when batch norm's statistics cover every worker's samples."""


@dataclass(frozen=True)
class LayerRow:
    """One line of the net's summary."""

    name: str
    type: str
    shape: Shape
    parameters: int
    flops: int
    """Of the forward pass, for one sample."""
    key: KeyPath
    result: Value


@dataclass
class Trace:
    """A net as it is being added to a graph."""

    graph: Graph
    data: Value
    output_count: int
    training: Training | None
    inputs: Mapping[str, Value] = field(default_factory=dict)
    """By name. `data` is the first."""
    sequences: Sequences = field(default_factory=Sequences)
    known: Mapping[str, Parameter] = field(default_factory=dict)
    """Those of an earlier trace of the same net, for sequences of another length."""
    lora: Lora | None = None
    activation_type: DataType | None = None
    """The default is the data's."""
    given: Mapping[str, Value] = field(default_factory=dict)
    """By a layer's name, what takes the place of its result. The nodes before it are then never run."""
    parameters: list[Parameter] = field(default_factory=list)
    rows: list[LayerRow] = field(default_factory=list)
    results: dict[str, Value] = field(default_factory=dict)
    afterwards: list[Node] = field(default_factory=list)
    """Updates of statistics, which wait for the step's end so that a device can launch them together."""
    sized_by_data: Scope | None = None
    features: Value | None = None
    """What the latest dense layer read."""
    decoders: dict[Value, Decoder] = field(default_factory=dict)
    """By its result, how that layer treats any rows."""
    also_read: set[Value] = field(default_factory=set)
    """Inputs that a layer reads in another form."""
    members: dict[Value, Value] = field(default_factory=dict)
    """By their mean, the outputs of nets that train side by side."""
    anchor: Anchor | None = None
    made_shape: Shape | None = None
    """Of what the net must make of a sample, where that is more than a number for each output."""
    code: Value | None = None
    """A sample's compact form, where a layer knows it."""
    penalties: list[Value] = field(default_factory=list)
    """(N, 1) each. Training minimises them too."""
    needs_loss: bool = True
    """False where the penalties are all that trains."""
    noise_size: int = 0
    """How many normal draws the net turns into a new sample."""
    built: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    tensor_names: set[str] = field(default_factory=set)
    reserved: set[str] = field(default_factory=set)

    @property
    def dtype(self) -> DataType:
        return self.activation_type or self.data.dtype


@dataclass(frozen=True)
class Scope:
    """A layer's view of the trace."""

    trace: Trace
    name: str
    key: KeyPath
    prefix: str = ""
    """Goes before the names of the layers beside this one."""

    @property
    def graph(self) -> Graph:
        return self.trace.graph

    @property
    def training(self) -> Training | None:
        return self.trace.training

    @property
    def sequences(self) -> Sequences:
        return self.trace.sequences

    def is_fixed(self, tensor: str) -> bool:
        """Whether that tensor of this layer stays as it is from step to step."""
        if self.training is None or matches(f"{self.name}.{tensor}", self.training.freeze):
            return True
        is_in_head = bool(self.trace.rows) and len(self.trace.rows[-1].result.shape) == 2
        return self.trace.lora is not None and not (is_in_head or Lora.owns(tensor))

    def output_count(self, per_pixel: bool = False) -> int:
        """How many classes or values the data has. Only the last layer with filters may ask."""
        self.trace.sized_by_data, shape = self.trace.sized_by_data or self, self.trace.made_shape
        return self.trace.output_count if shape is None else shape[-1] if per_pixel else math.prod(shape)

    def uniform(self, shape: Shape, place: str = "") -> Value:
        """Training's draws from [0, 1). `place` tells apart a layer's several uses."""
        assert self.training is not None
        op = Random(derive_key(self.training.seed, "draws", self.name + place))
        return self.graph.add(op, [self.training.position], [Value(shape)]).output()

    def normal(self, shape: Shape) -> Value:
        radius, turn = self.uniform(shape, "/radius"), self.uniform(shape, "/turn")
        return maths.sqrt(-2 * maths.log(1 - radius)) * maths.cos(2 * math.pi * turn)

    def given_noise(self, size: int) -> Value | None:
        """(N, size), if the net is being asked for new samples."""
        self.trace.noise_size = size
        return self.trace.inputs.get(NOISE)

    def parameter(
        self,
        tensor: str,
        shape: Shape,
        initializer: Initializer,
        *,
        fans: tuple[int, int] | None = None,
        filter_groups: int = 0,
        learned: bool = True,
        reads_data: bool = False,
    ) -> Value:
        """Declares `LAYER.tensor` in PyTorch's layout, and returns the value to read.

        That has the same shape, unless `filter_groups` says that it is for convolving, in so many groups.
        """
        name, shape = f"{self.name}.{tensor}", tuple(shape)
        is_matrix = len(shape) > 1
        if min(shape, default=0) < 1:
            raise UserError(f"its {tensor} cannot have the shape {shape}. A single number has the shape (1,).")
        early = self.trace.sized_by_data
        if is_matrix and early is not None and early is not self:
            raise UserError(f"Layer '{early.name}' needs `units`: the data supplies it only to the last.", early.key)
        if math.prod(shape) > MOST_ELEMENTS:
            raise UserError(f"its {tensor} of shape {shape} is too large for any device.")
        if name in self.trace.tensor_names:
            raise UserError(f"an earlier layer has the same name, or also a tensor called '{name}'.")
        self.trace.tensor_names.add(name)
        initializer.check(shape, reads_data)
        value = Value(filter_shape(shape) if filter_groups else shape, "float32", name, True, filter_groups)
        dtype = self.trace.dtype if is_matrix else "float32"
        working = value if dtype == "float32" else value.stored(name, dtype)
        fans = fans or (math.prod(shape[1:]) if is_matrix else shape[0], shape[0] * math.prod(shape[2:]))
        parameter = Parameter(name, shape, initializer, fans, value, working, learned, self.is_fixed(tensor))
        parameter = self.trace.known.get(name, parameter)
        if parameter.shape != shape:
            raise UserError(f"the shape of its {tensor} depends on the length of the sequence.")
        self.trace.parameters.append(parameter)
        if parameter.frozen:
            self.graph.sources[parameter.working] = lambda weights: parameter.to_engine(weights[name])
        return parameter.working

    def shared(self, name: str) -> Value:
        """The value of an earlier layer's tensor, such as `embedding1.weight`. Its gradient sums over all its uses."""
        by_name = {parameter.name: parameter for parameter in self.trace.parameters}
        for candidate in self._candidates(name):
            if candidate in by_name:
                return by_name[candidate].working
        raise UserError(f"it shares '{name}', but no earlier layer has that tensor.{suggest(name, by_name)}")

    def afterwards(self, add: Callable[[Graph], object]) -> None:
        """Lets `add` append nodes that run at the end of the step."""
        later = Graph(label=self.name)
        add(later)
        self.trace.afterwards += later.nodes

    def reserve(self, layers: Sequence[Layer], prefix: str) -> None:
        """Keeps the names that these layers were given from becoming earlier layers' default names."""
        self.trace.reserved.update(prefix + name for layer in layers for name in layer.given_names())

    def nested(self, layers: Sequence[Layer], source: Value, key: KeyPath, prefix: str) -> Value:
        """Builds a list of layers, each reading the one before, and returns the last one's result."""
        self.reserve(layers, prefix)
        for place, layer in enumerate(layers):
            name = prefix + layer.name if layer.name else self._free_name(prefix + layer.type_name)
            # A model's layers stand nowhere in the job, so their mistakes point at the model.
            layer_key = key if "model" in key else (*key, place)
            source = Scope(self.trace, name, layer_key, prefix)._build(layer, source)
        return source

    def _free_name(self, stem: str) -> str:
        for number in itertools.count(self.trace.counts[stem] + 1):
            if f"{stem}{number}" not in self.trace.reserved:
                break
        self.trace.counts[stem] = number
        self.trace.reserved.add(f"{stem}{number}")
        return f"{stem}{number}"

    def _build(self, layer: Layer, previous: Value) -> Value:
        trace = self.trace
        trace.built += 1
        nodes_before, parameters_before, rows_before = len(self.graph.nodes), len(trace.parameters), len(trace.rows)
        try:
            if trace.built > MOST_LAYERS:
                raise UserError(f"the net has more than {MOST_LAYERS:,} layers, which is the limit.")
            if layer.inputs == []:
                raise UserError("its `inputs` is empty. Name a layer there, or leave it out to read the one before.")
            sources = [previous] if layer.inputs is None else [self._find(name) for name in layer.inputs]
            self._check_sequences(layer, sources)
            self.graph.label = self.name
            with self.graph.active():
                result = layer.build_from(self, sources)
            result = trace.given.get(self.name, result)
            if len(result.shape) < 2 or result.shape[0] != previous.shape[0]:
                raise UserError(f"its output has the shape {result.shape}, not the batch's axis and at least one more.")
            made, result = result, cast(self.graph, row_major(self.graph, result), trace.dtype)
            self._pass_on_padding([made, *sources], result)
            if self.name in trace.results:
                raise UserError("an earlier layer has the same name.")
            if result.size > MOST_ELEMENTS:
                raise UserError(f"its output of shape {visible_shape(result)} is too large for any device.")
        except UserError as error:
            if error.key:
                raise
            raise UserError(f"Layer '{self.name}' ({layer.type_name}): {error}", self.key) from None
        trace.results[self.name] = result
        inner = trace.rows[rows_before:]
        count = sum(parameter.value.size for parameter in trace.parameters[parameters_before:] if parameter.learned)
        flops = sum(node.op.flops(node) for node in self.graph.nodes[nodes_before:]) // result.shape[0]
        count, flops = (0, 0) if inner else (count, flops)
        trace.rows.append(LayerRow(self.name, layer.type_name, visible_shape(result), count, flops, self.key, result))
        return result

    def _check_sequences(self, layer: Layer, sources: Sequence[Value]) -> None:
        if self.sequences.tokens in sources and not layer.reads_tokens:
            raise UserError("it cannot read tokens. Put an `embedding` before it.")
        if self.sequences.memory and not layer.generates():
            raise UserError("it may look at other positions, and keeps nothing of them, so the net cannot generate.")

    def _pass_on_padding(self, sources: Sequence[Value], result: Value) -> None:
        for source in sources:
            if source in self.sequences.lengths and len(result.shape) == 3 and source.shape[:2] == result.shape[:2]:
                self.sequences.lengths.setdefault(result, self.sequences.lengths[source])

    def _candidates(self, name: str) -> list[str]:
        """In this block first, and then in each one around it."""
        parts = self.prefix.split(".")[:-1]
        return [".".join([*parts[:depth], name]) for depth in range(len(parts), -1, -1)]

    def _find(self, name: str) -> Value:
        if name == DATA_NAME:
            return self.trace.data
        candidates = self._candidates(name)
        for candidate in candidates:
            if candidate in self.trace.results:
                return self.trace.results[candidate]
        if name in self.trace.inputs:
            return self.trace.inputs[name]
        if not self.trace.reserved.isdisjoint(candidates):
            raise UserError(f"it reads '{name}', which must be listed before it.")
        advice = suggest(name, [*self.trace.results, *self.trace.inputs, DATA_NAME])
        raise UserError(f"it reads '{name}', but no layer has that name.{advice}")

"""From an ONNX file to a program that is known to have only operators and shapes that singa has."""

import graphlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from singa.engine.arrays import Weights
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import OPERATORS
from singa.engine.formats.onnx.imported.files import load_external_data
from singa.engine.formats.onnx.imported.folding import ONLY_FOLDED
from singa.engine.formats.onnx.imported.program import (
    LINEAR,
    OnnxNode,
    Port,
    Program,
    ancestors,
    name_of,
    nested,
    reads,
    to_array,
)
from singa.engine.formats.onnx.imported.weights import with_weights
from singa.engine.text import counted, listing, quoted

MOST_NODES = 200_000
OF_SHAPES = ("Shape", "Size", "EyeLike")
"""They read no value of their input."""
_WRITTEN_OUT = (
    "AffineGrid", "Attention", "CausalConvWithState", "CenterCropPad", "DynamicQuantizeLinear", "GroupedMatMul",
    "MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "RotaryEmbedding", "SoftmaxCrossEntropyLoss", "SwiGLU",
)  # fmt: skip
"""Operators that are imported by the standard's own definition in others."""
_MOST_NESTED_FUNCTIONS = 4


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{path} cannot be imported. {error}", error.key) from error
    except (ValueError, KeyError, TypeError, RuntimeError) as error:  # Of the library, on a tensor or a type.
        raise UserError(f"{path} is damaged: {error}") from error


def read_program(
    model: Any, path: Path, entries: Sequence[Port] = (), outputs: Sequence[str] = ()
) -> tuple[Program, Weights]:
    """It uses up `model`. `entries` and `outputs` are tensors that take the place of the graph's own ends."""
    opset = max((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), default=0)
    if opset > onnx.defs.onnx_opset_version():
        raise UserError(f"It has opset {opset}, and the onnx library knows up to {onnx.defs.onnx_opset_version()}.")
    graph, given = model.graph, {one.name for one in model.graph.initializer}
    inputs = list(entries) or [Port.of(one) for one in graph.input if one.name not in given]
    outputs, starts = list(outputs) or [one.name for one in graph.output], given | {port.name for port in inputs}
    nodes = _in_order([node for node in graph.node if starts.isdisjoint(node.output)], starts, outputs)
    _require_operators(nodes, model, may_inline=True)
    load_external_data(model, path)
    constants = {}
    while graph.initializer:
        tensor = graph.initializer.pop()
        constants[tensor.name] = to_array(tensor)
    if _unknown(nodes):
        ports = [*inputs, *(Port(name, array.dtype, array.shape) for name, array in constants.items())]
        nodes = _in_order(_inlined(model, nodes, ports, outputs), starts, outputs)
        _require_operators(nodes, model, may_inline=False)
    program = Program(nodes, inputs, outputs, constants, {}, opset).ending_in(outputs)
    return with_weights(program, _static_tensors(program))


def _in_order(nodes: Sequence[OnnxNode], starts: set[str], outputs: Sequence[str]) -> list[OnnxNode]:
    """Those that the outputs need, in the file's order if that is sound."""
    if len(nodes) > MOST_NODES:
        raise UserError(f"It has {len(nodes):,} nodes, and the limit is {MOST_NODES:,}.")
    makers = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    if len(makers) < sum(bool(name) for node in nodes for name in node.output):
        raise UserError("Two of its nodes make tensors of one name.")
    needs, waiting = dict[int, list[int]](), list(outputs)
    while waiting:
        if (name := waiting.pop()) not in makers and name not in starts:
            raise UserError(f"Nothing makes its tensor {quoted(name)}.")
        if name in makers and makers[name] not in needs:
            waiting += reads(nodes[makers[name]])
            needs[makers[name]] = [makers[one] for one in reads(nodes[makers[name]]) if one in makers]
    if all(earlier < place for place in needs for earlier in needs[place]):
        return [nodes[place] for place in sorted(needs)]
    try:
        return [nodes[place] for place in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        names = [name_of(nodes[place]) for place in error.args[1][1:]]
        raise UserError(f"Its nodes form a cycle: {listing(names)}.") from None


def _unknown(nodes: Sequence[OnnxNode]) -> dict[tuple[str, str], list[str]]:
    """The names of the nodes, by domain and operator."""
    found, known = defaultdict(list), {*OPERATORS, *ONLY_FOLDED, "If"} - {LINEAR}
    for node in nested(nodes):
        node.domain = "" if node.domain == "ai.onnx" else node.domain
        if node.domain or node.op_type not in known:
            found[node.domain, node.op_type].append(name_of(node))
    return found


def _require_operators(nodes: Sequence[OnnxNode], model: Any, may_inline: bool) -> None:
    """An operator that the file or the standard defines by others is written out first, unless some have no hope."""
    unknown, local = _unknown(nodes), {(function.domain, function.name) for function in model.functions}

    hopeful = {*local, *(("", name) for name in _WRITTEN_OUT)} if may_inline else ()
    if lacking := {key: names for key, names in unknown.items() if key not in hopeful}:
        lines = (
            f"\n  {'.'.join(filter(None, key))}, in {counted(len(names), 'node')}: {listing(names, 5)}"
            for key, names in sorted(lacking.items())
        )
        raise UserError(f"It has operators that singa lacks:{''.join(lines)}")


def _inlined(model: Any, nodes: list[OnnxNode], ports: Sequence[Port], outputs: Sequence[str]) -> list[OnnxNode]:
    _require_few_nodes(nodes, {(function.domain, function.name): function.node for function in model.functions})
    ends = [port.declared() for port in ports], list(map(onnx.helper.make_empty_tensor_value_info, outputs))
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "inlined", *ends), opset_imports=model.opset_import, functions=model.functions
    )
    with suppress(
        RuntimeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError
    ):  # They stay unknown.
        model = onnx.inliner.inline_local_functions(model)
        for _ in range(_MOST_NESTED_FUNCTIONS):
            if unknown := list(_unknown(model.graph.node)):
                typed = onnx.shape_inference.infer_shapes(model)
                model = onnx.inliner.inline_selected_functions(typed, unknown, inline_schema_functions=True)
    return list(model.graph.node)


def _require_few_nodes(nodes: Sequence[OnnxNode], functions: Mapping[tuple[str, str], Sequence[OnnxNode]]) -> None:
    """Functions that call each other could be written out without end."""
    waiting, count = list(nested(nodes)), 0
    while waiting:
        node, count = waiting.pop(), count + 1
        waiting += nested(functions.get((node.domain, node.op_type), ()))
        if count + len(waiting) > MOST_NODES:
            raise UserError(f"Its functions form a cycle, or come to over {MOST_NODES:,} nodes.")


def _static_tensors(program: Program) -> set[str]:
    """All that shapes are made of, which must not reach back to an input."""
    varying, static = {port.name for port in program.inputs}, set[str]()
    for node in program.nodes:
        kind = node.op_type
        positions = (0,) if kind == "If" else ONLY_FOLDED[kind] if kind in ONLY_FOLDED else OPERATORS[kind].static
        names = [name for position, name in enumerate(node.input) if position in positions]
        if not varying.isdisjoint(names):
            raise UserError(
                f"The shape that node {quoted(name_of(node))} ({kind}) gives depends on the data, "
                "and singa needs every shape before it runs."
            )
        static.update(names)
        if kind not in OF_SHAPES and not varying.isdisjoint(reads(node)[: 1 if kind == "CastLike" else None]):
            varying.update(filter(None, node.output))
    return ancestors(program.nodes, static, OF_SHAPES)

"""Telling a program's weights from its constants, and giving them the names and layouts of parameters."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from onnx import helper

from singa.engine.arrays import Array, Weights
from singa.engine.formats.onnx.imported.call import OPERATORS
from singa.engine.formats.onnx.imported.folding import folded
from singa.engine.formats.onnx.imported.lowering import blaming
from singa.engine.formats.onnx.imported.program import LINEAR, OnnxNode, Program, ancestors, branches, reads

_LARGEST_WEIGHT = 1e4
"""Larger numbers hide scores from attention."""
_HAVE_WEIGHTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "PRelu")
_RECURRENT, _FIRST_STATE = ("RNN", "GRU", "LSTM"), slice(5, 7)
_MADE_UP_NAME = re.compile(r"onnx::|val_[0-9]|[0-9]+$|.*_output_[0-9]+$")


def with_weights(program: Program, static: set[str]) -> tuple[Program, Weights]:
    """Weights are the file's tensors of floats, but for single numbers, masks, first states and parts of shapes."""
    program, given = _unoptimised(*_fold(program), static)
    states = [name for node in program.nodes if node.op_type in _RECURRENT for name in node.input[_FIRST_STATE]]
    zero_states = {name for name in ancestors(program.nodes, states) & given if not program.constants[name].any()}
    of_layers = {name for node in program.nodes if node.op_type in _HAVE_WEIGHTS for name in node.input[1:]}
    softened = {node.input[0] for node in program.nodes if node.op_type == "Softmax"}
    added = {
        name for node in program.nodes if node.op_type == "Add" and node.output[0] in softened for name in node.input
    }
    masks = {name for name in added & given if program.constants[name].ndim > 2 and not program.constants[name].any()}
    in_branches = {name for node in program.nodes if branches(node) for name in reads(node)}
    weights = {
        name: array.astype(np.float32, copy=False)
        for name, array in program.constants.items()
        if name in given
        and name not in static | zero_states | masks | in_branches | set(program.outputs)
        and (array.dtype.kind == "f" or array.dtype.name == "bfloat16")
        and (
            array.size > 1 or (array.shape == (1,) * array.ndim != () and (name in of_layers or name.endswith("bias")))
        )
        and -_LARGEST_WEIGHT < array.min() <= array.max() < _LARGEST_WEIGHT
    }
    constants = {name: array for name, array in program.constants.items() if name not in weights}
    nodes = _with_linear_nodes(program, weights)
    names = _parameter_names(nodes, weights, {*constants, *(port.name for port in program.inputs)})
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
    weights = {new: weights[old] for old, new in names.items()}
    shapes = {name: array.shape for name, array in weights.items()}
    return replace(program, nodes=nodes, constants=constants, weights=shapes), weights


def _fold(program: Program) -> tuple[Program, set[str]]:
    """Computes what needs no input, and says which constants come from the file's own tensors."""
    constants, given, nodes = (
        dict(program.constants),
        {name for name, array in program.constants.items() if array.ndim},
        [],
    )
    for node in program.nodes:
        folds = node.op_type != "If" and (node.op_type not in OPERATORS or OPERATORS[node.op_type].folds)
        if not (folds and all(name in constants for name in reads(node))):
            nodes.append(node)
            continue
        with blaming(node):
            results = folded(node, [constants.get(name) for name in node.input], program.opset)
        constants |= zip(node.output, results, strict=False)
        given.update(
            node.output if node.input[:1] and node.input[0] in given and node.op_type != "ConstantOfShape" else ()
        )
    program = replace(program, nodes=nodes, constants=constants).ending_in(program.outputs)
    return program, given & program.constants.keys()


def _unoptimised(program: Program, given: set[str], static: set[str]) -> tuple[Program, set[str]]:
    """Undoes two savings of exporters that would change what training learns.

    Equal tensors are stored once, which ties all the norms that are still 1 and the biases that are still 0. And a
    class token is stored for each place of a fixed batch, after which a sample's answer would depend on its place.
    """
    constants, nodes, seen = dict(program.constants), [], set[str]()
    rows = next((port.rows for port in program.inputs), None) or 1
    floats = {name for name in given - static if constants[name].dtype.kind == "f" and constants[name].size > 1}
    for node in program.nodes:
        for position, name in enumerate(node.input):
            if name not in floats:
                continue
            array, own = constants[name], f"{name}_{len(constants)}"
            if node.op_type == "Concat" and array.ndim == 3 and len(array) == rows > 1 and (array == array[0]).all():
                constants[own], constants[f"{own}/shape"] = array[:1], np.array(array.shape)
                nodes.append(helper.make_node("Expand", [own, f"{own}/shape"], [f"{own}/batch"]))
                node.input[position] = f"{own}/batch"
            elif name in seen and array.ndim == 1 and array[0] in (0, 1) and (array == array[0]).all():
                constants[own], node.input[position] = array.copy(), own
            seen.add(name)
        nodes.append(node)
    made = {name for name, array in constants.items() if name not in program.constants and array.dtype.kind == "f"}
    program = replace(program, nodes=nodes, constants=constants).ending_in(program.outputs)
    return program, (given | made) & program.constants.keys()


def _with_linear_nodes(program: Program, weights: dict[str, Array]) -> list[OnnxNode]:
    """A product with a weight, and the bias after it, become a dense layer's op. That may transpose the weight."""
    readers, nodes, absorbed = defaultdict[str, list[OnnxNode]](list), [], set[str]()
    for node in program.nodes:
        for name in reads(node):
            readers[name].append(node)

    def is_bias(name: str, count: int) -> bool:
        return name in weights and weights[name].shape == (count,)

    for node in (node for node in program.nodes if absorbed.isdisjoint(node.output)):
        settings = {one.name: helper.get_attribute_value(one) for one in node.attribute if node.op_type == "Gemm"}
        inputs, output, is_turned = list(node.input), node.output[0], settings.pop("transB", 0)
        is_plain = all(setting == (key != "transA") for key, setting in settings.items())
        matrix = weights.get(inputs[1]) if node.op_type in ("MatMul", "Gemm") and len(inputs) > 1 else None
        if matrix is None or matrix.ndim != 2 or not is_plain or not (is_turned or len(readers[inputs[1]]) == 1):
            nodes.append(node)
            continue
        count = matrix.shape[0 if is_turned else 1]
        if not all(is_bias(name, count) for name in inputs[2:]):
            nodes.append(node)
            continue
        weights[inputs[1]] = matrix if is_turned else matrix.T
        adding = readers[output][0] if len(readers[output]) == 1 and output not in program.outputs else None
        if len(inputs) == 2 and adding and adding.op_type == "Add":
            biases = [name for name in adding.input if is_bias(name, count)]
            inputs, output = inputs + biases, adding.output[0] if biases else output
            absorbed.add(output)
        nodes.append(helper.make_node(LINEAR, inputs, [output], node.name))
    return nodes


def _parameter_names(nodes: list[OnnxNode], weights: Weights, taken: set[str]) -> dict[str, str]:
    """A weight that the exporter has numbered is named after its layer. A slash would mark it as no weight."""
    names, counts = dict[str, str](), Counter([*taken, *(name for node in nodes for name in node.output)])
    for node in nodes:
        for position, name in enumerate(node.input):
            if name in weights and name not in names:
                stem, layer = name, node.name.rpartition("/")[0]
                if _MADE_UP_NAME.match(name) and layer:
                    parts = layer.strip("/").split("/")
                    own = [
                        part
                        for part, inner in zip(parts, [*parts[1:], ""], strict=True)
                        if not inner.startswith(f"{part}.")
                    ]
                    stem = ".".join([*own, "bias" if position == 2 else "weight"])
                stem = re.sub(r"[^\w.:-]+", ".", stem).strip(".") or "weight"
                while counts[stem]:
                    counts[stem] += 1
                    stem = f"{stem}_{counts[stem]}"
                names[name], counts[stem] = stem, 1
    return names

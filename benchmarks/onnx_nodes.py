"""Runs the node tests that the `onnx` package generates, and counts those passed, refused and wrong.

    python benchmarks/onnx_nodes.py [DEVICE] [OPERATOR ...]

An input that decides a shape becomes a constant of the model. Naming operators also prints each refusal.
"""

import sys
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from singa.engine.devices import open_device
from singa.engine.devices.base import DeviceOptions
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import OPERATORS
from singa.engine.formats.onnx.imported.folding import ONLY_FOLDED
from singa.engine.formats.onnx.imported.program import ancestors
from singa.engine.formats.onnx.imported.reader import OF_SHAPES, naming, read_program
from singa.engine.formats.onnx.imported.runner import Runner


def cases():
    """Without the package's written-out variants, and the operators that we only have it compute of constants."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [
            case
            for case in load_model_tests(kind="node")
            if "expanded" not in case.name and operator_of(case) not in ONLY_FOLDED
        ]


def operator_of(case):
    return case.model.graph.node[-1].op_type


def as_array(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else given


def outcome(case, device):
    """`passed`, `wrong`, or the reason for refusing it."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, expected = (list(map(as_array, arrays)) for arrays in case.data_sets[0])
    if not all(isinstance(one, np.ndarray | np.generic) for one in (*inputs, *expected)):
        return "sequences and optional values"
    arrays = {port.name: np.asarray(array) for port, array in zip(model.graph.input, inputs, strict=True)}
    for name in static_inputs(model) & arrays.keys():
        model.graph.initializer.append(onnx.numpy_helper.from_array(arrays.pop(name), name))
    try:
        with naming(Path(case.name)):
            outputs = Runner(*read_program(model, Path(case.name)), device).whole(arrays)
    except UserError as error:
        return str(error)
    pairs = zip(outputs.values(), map(np.asarray, expected), strict=True)
    return "passed" if all(agree(ours, theirs, case) for ours, theirs in pairs) else "wrong"


def static_inputs(model):
    def positions(kind):
        written_out = {"If": (0,), "CenterCropPad": (1,), "AffineGrid": (1,)}
        return OPERATORS[kind].static if kind in OPERATORS else (ONLY_FOLDED | written_out).get(kind, ())

    nodes = list(model.graph.node)
    return ancestors(
        nodes,
        [name for node in nodes for at, name in enumerate(node.input) if at in positions(node.op_type)],
        OF_SHAPES,
    )


def agree(ours, theirs, case):
    """Within the case's own tolerances."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if theirs.dtype.kind in "biuOU":
        return np.array_equal(ours, theirs)
    return np.allclose(ours.astype(float), theirs.astype(float), case.rtol, case.atol, equal_nan=True)


def outcomes(device, operators=()):
    """By operator and case."""
    found = defaultdict(dict)
    for case in cases():
        operator = operator_of(case)
        if operator in operators or not operators:
            found[operator][case.name] = outcome(case, device)
    return found


if __name__ == "__main__":
    found = outcomes(open_device(sys.argv[1] if sys.argv[1:] else "cpu", DeviceOptions("float32")), sys.argv[2:])
    for own in found.values():
        for name, said in own.items():
            if said == "wrong" or (sys.argv[2:] and said != "passed"):
                print(name, said)
    counts = Counter(
        said if said in ("passed", "wrong") else "refused" for own in found.values() for said in own.values()
    )
    whole = [name for name, own in found.items() if set(own.values()) == {"passed"}]
    partly = {name: Counter(own.values())["passed"] for name, own in found.items() if name not in whole}
    print(
        ", ".join(f"{counts[word]:,} {word}" for word in ("passed", "refused", "wrong")),
        f"with onnx {onnx.__version__}",
    )
    print(f"{len(whole)} of {len(found)} operators pass all their cases.")
    print(
        "In part:", ", ".join(f"{name} {count}/{len(found[name])}" for name, count in sorted(partly.items()) if count)
    )
    print("None:", ", ".join(name for name, count in sorted(partly.items()) if not count))

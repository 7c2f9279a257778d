"""Files that cannot be imported, and inputs that do not fit."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

from singa_cli.main import main

onnx = pytest.importorskip("onnx")
node, FLOAT = onnx.helper.make_node, onnx.TensorProto.FLOAT


def save(nodes, initializers=(), shape=("n", 4), opset=17, path="net.onnx", dtype=FLOAT, **model):
    ends = [onnx.helper.make_tensor_value_info("x", dtype, shape)], [onnx.helper.make_empty_tensor_value_info("y")]
    graph = onnx.helper.make_graph(nodes, "net", *ends, initializers)
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("own", 1)]
    Path(path).write_bytes(onnx.helper.make_model(graph, opset_imports=opsets, **model).SerializeToString())


def tensor(name, array):
    return onnx.numpy_helper.from_array(np.asarray(array), name)


def external(location, dims=(4, 4)):
    weight = onnx.TensorProto(name="w", data_type=FLOAT, dims=dims, data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value=location)
    return [node("MatMul", ["x", "w"], ["y"])], [weight]


def test_all_unknown_operators_are_named_with_their_nodes(singa):
    save(
        [
            node("Det", ["x"], ["a"], "first"),
            node("Det", ["a"], ["b"], "second"),
            node("Python", ["b"], ["y"], "third", domain="own", code="import os"),
        ]
    )
    message = singa("check", "net.onnx", fails=True)
    assert "Det, in 2 nodes: 'first', 'second'" in message and "own.Python, in 1 node: 'third'" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([node("NonZero", ["x"], ["y"], "where")],), "'where' (NonZero) gives depends on the data"),
        (([node("Cast", ["x"], ["s"], to=7), node("Reshape", ["x", "s"], ["y"])],), "depends on the data"),
        (([node("Add", ["x", "y"], ["a"], "one"), node("Relu", ["a"], ["y"], "two")],), "form a cycle"),
        (([node("Relu", ["nothing"], ["y"])],), "Nothing makes its tensor 'nothing'"),
        (external("../outside.bin"), "outside the model's folder"),
        (external("/etc/passwd"), "outside the model's folder"),
        (external("link.bin"), "outside the model's folder"),
        (external("absent.bin"), "is missing"),
        (external("short.bin"), "cut short"),
        (external("short.bin", (10**7, 10**7)), "'w' is the largest"),
        (
            ([node("ConstantOfShape", ["s"], ["c"]), node("Add", ["x", "c"], ["y"])], [tensor("s", [2**40, 4])]),
            "memory",
        ),
        (([node("MatMul", ["x", "w"], ["y"])], [tensor("w", np.ones((5, 2), np.float32))]), "takes 5 channels"),
        (([node("Relu", ["x"], ["y"], shine=1)],), "attribute 'shine'"),
        (([node("Relu", ["x"], ["y"])], [], [1], 999), "opset 999"),
    ],
)
def test_a_bad_graph_is_refused(singa, arguments, words):
    Path("model").mkdir()
    Path("outside.bin").write_bytes(bytes(64))
    Path("model/short.bin").write_bytes(bytes(60))
    Path("model/link.bin").symlink_to("../outside.bin")
    save(*arguments, path="model/net.onnx")
    assert words in singa("check", "model/net.onnx", fails=True)


def test_functions_are_written_out_unless_they_call_each_other(singa):
    def function(name, body):
        return onnx.helper.make_function("own", name, ["x"], ["y"], [body], [onnx.helper.make_opsetid("", 17)])

    call = node("F", ["x"], ["y"], domain="own")
    np.savez("rows.npz", x=np.array([[-1, 2, -3, 4]], np.float32))
    save([call], functions=[function("F", node("Abs", ["x"], ["y"]))])
    assert singa("predict", "net.onnx", "rows.npz")[0]["outputs"] == {"y": [1, 2, 3, 4]}
    save([call], functions=[function("F", call)])
    assert "cycle" in singa("check", "net.onnx", fails=True)


def test_a_cut_or_damaged_file_never_ends_in_a_traceback(singa):
    weights = [tensor("w", np.ones((2, 3, 3, 3), np.float32)), tensor("s", [-1, 8])]
    nodes = [node("Conv", ["x", "w"], ["a"], pads=[1] * 4), node("MaxPool", ["a"], ["b"], kernel_shape=[3, 3])]
    save([*nodes, node("Reshape", ["b", "s"], ["y"])], weights, (1, 3, 4, 4))
    np.savez("rows.npz", x=np.ones((1, 3, 4, 4), np.float32))
    whole, random = Path("net.onnx").read_bytes(), np.random.default_rng(0)
    for length in range(0, len(whole) - 30, 17):
        Path("net.onnx").write_bytes(whole[:length])
        assert "cut short" in singa("check", "net.onnx", fails=True)
    statuses = set()
    for place in range(len(whole)):
        Path("net.onnx").write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        with contextlib.redirect_stdout(None):
            statuses.add(main(["predict", "net.onnx", "rows.npz"]))
    assert statuses == {0, 2}


def test_rows_that_depend_on_each_other_run_as_one_batch(singa):
    save([node("Softmax", ["x"], ["y"], axis=0)])
    np.savez("rows.npz", x=np.zeros((40, 4), np.float32))
    assert np.allclose(
        [row["outputs"]["y"] for row in singa("predict", "net.onnx", "rows.npz")], np.full((40, 4), 1 / 40)
    )


def test_inputs_that_would_give_a_wrong_answer_are_refused(singa):
    save([node("Gather", ["w", "x"], ["y"], "table")], [tensor("w", np.eye(5, dtype=np.float32))], dtype=7)
    for array, words in (
        ([[0, 1, 2, 5]], "outside its axis"),
        ([[0, 1, 2]], "(1, 3)"),
        ([[0, 1, 2, 0.5]], "takes int64"),
    ):
        np.savez("rows.npz", x=array)
        assert words in singa("predict", "net.onnx", "rows.npz", fails=True)

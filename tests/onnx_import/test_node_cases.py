"""The node tests that the `onnx` package generates."""

import runpy
from pathlib import Path

import pytest

from support.devices import device_or_skip

pytest.importorskip("onnx", minversion="1.24")

SINGAS = """
Abs Acos Acosh Add And Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat Conv Cos Cosh
DepthToSpace Div Dropout Elu Equal Erf Exp Expand Flatten Floor Gather Gemm GlobalAveragePool Greater HardSigmoid
Identity LeakyRelu Less Log MatMul Max MaxPool Mean Min Mul Neg Not OneHot Or PRelu Pad Pow Reciprocal ReduceMean
ReduceSum Relu Reshape Round ScatterElements Selu Shape Sigmoid Sign Sin Sinh Slice Softmax Softplus Softsign
SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Unsqueeze Upsample Where Xor
""".split()  # noqa: SIM905
BEYOND_US = ("of the type", "sequences and optional", "at random")


def test_none_is_wrong_and_singas_operators_pass():
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/onnx_nodes.py"))
    found = script["outcomes"](device_or_skip("cpu"))
    assert not [name for cases in found.values() for name, outcome in cases.items() if outcome == "wrong"]
    assert sum(set(cases.values()) == {"passed"} for cases in found.values()) >= 130
    for name, outcome in (case for operator in SINGAS for case in found[operator].items()):
        assert outcome == "passed" or any(words in outcome for words in BEYOND_US), (name, outcome)

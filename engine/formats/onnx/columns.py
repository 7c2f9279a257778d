"""The start of a table's export: from each column's own cells to the numbers that the net stores."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from singa.engine.arrays import Shape
from singa.engine.formats.onnx.builder import Builder
from singa.engine.nn.columns import RawColumn

ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2


def declared(column: RawColumn, steps: Shape) -> Any:
    return helper.make_tensor_value_info(
        column.name, helper.np_dtype_to_tensor_dtype(np.dtype(column.dtype)), ["N", *steps]
    )


def add_columns(builder: Builder, columns: Sequence[RawColumn]) -> str:
    parts = [_numbers(builder, one) if one.indices is None else [_index(builder, one)] for one in columns]
    for first in [own[0] for one, own in zip(columns, parts, strict=True) if one.is_tracked]:
        parts.append([builder.add("Sub", first, builder.slice(first, 1, -1, 2**31))])
    last = builder.integers([-1])
    return builder.add("Concat", *(builder.add("Unsqueeze", one, last) for own in parts for one in own), axis=-1)


def _index(builder: Builder, column: RawColumn) -> str:
    assert column.indices is not None
    table: dict[str, Any] = {
        "keys_strings": list(column.indices),
        "values_int64s": list(column.indices.values()),
        "default_int64": -1,
    }
    return builder.add(
        "Cast", builder.add("LabelEncoder", column.name, domain=ML_DOMAIN, **table), to=TensorProto.FLOAT
    )


def _numbers(builder: Builder, column: RawColumn) -> list[str]:
    add, number = builder.add, builder.double
    cells = add("Cast", column.name, to=TensorProto.DOUBLE)
    is_given = add("Equal", cells, cells)
    filled = add("Where", is_given, cells, number(column.fill))
    parts = [
        add("Sub", add("Clip", filled, *map(number, column.limits)) if column.limits else filled, number(column.origin))
    ]
    for period in column.periods:
        angle = add("Mul", filled, number(2 * math.pi / period))
        parts += [add("Sin", angle), add("Sin", add("Add", angle, number(math.pi / 2)))]  # Runtimes lack a float64 Cos.
    parts += [add("Not", is_given)] if column.flags_missing else []
    return [add("Cast", part, to=TensorProto.FLOAT) for part in parts]

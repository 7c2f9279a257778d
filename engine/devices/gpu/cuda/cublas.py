"""Matrix products through cuBLAS.

CuPy's own bindings move the handle to its current stream, and refuse to work in a capture, so these use ctypes.
"""

import ctypes
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Launch
from singa.engine.devices.gpu.layout import pitch, stored_shape
from singa.engine.errors import RunError
from singa.engine.graph.core import ITEM_BYTES, Node, Value
from singa.engine.graph.ops.product import Geometry, MatMul

WORKSPACE_BYTES = 32 << 20
"""What NVIDIA advises for Hopper. Without a workspace of ours, a captured product would allocate at every replay."""
MOST_LISTED_MATRICES = 65535

_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}
_FLOAT32_SUMS, _TF32_PRODUCTS, _NO_NARROW_SUMS, _ANY_ALGORITHM = 68, 77, 16, -1
_ONE, _ZERO = ctypes.c_float(1), ctypes.c_float(0)
_POINTER, _INT, _LONG = ctypes.c_void_p, ctypes.c_int, ctypes.c_longlong


def _product_types(*matrix: type) -> list[type]:
    return [_POINTER, *[_INT] * 5, _POINTER, *matrix, *matrix, _POINTER, *matrix, _INT, _INT, _INT]


SIGNATURES: dict[str, list[type]] = {
    "cublasCreate_v2": [_POINTER],
    "cublasSetStream_v2": [_POINTER, _POINTER],
    "cublasSetWorkspace_v2": [_POINTER, _POINTER, ctypes.c_size_t],
    "cublasSetMathMode": [_POINTER, _INT],
    "cublasGemmStridedBatchedEx": _product_types(_POINTER, _INT, _INT, _LONG),
    "cublasGemmBatchedEx": _product_types(_POINTER, _INT, _INT),
}


@dataclass(frozen=True)
class CublasCall:
    """cuBLAS is column-major, so it is asked for the transposed product: the right factor comes first."""

    geometry: Geometry
    tensors: tuple[Value, Value, Value]
    """The right factor, the left one and the result."""
    layouts: tuple[tuple[int, int], ...]
    """Whether each is transposed, and its leading dimension."""
    name = "cuBLAS"

    @staticmethod
    def of(op: MatMul, node: Node) -> "CublasCall | None":
        """`None` where a factor's elements have no neighbours along either of its matrices' axes."""
        geometry = op.geometry(node, stored_shape)
        right = _layout(geometry.depth, geometry.columns, *geometry.right)
        left = _layout(geometry.rows, geometry.depth, *geometry.left)
        is_listed = len(geometry.batch) > 1
        if not (left and right) or (is_listed and math.prod(run.size for run in geometry.batch) > MOST_LISTED_MATRICES):
            return None
        return CublasCall(
            geometry, (node.input(1), node.input(0), node.output()), (right, left, (0, pitch(node.output())))
        )

    def offsets(self) -> list[Array]:
        """Of each matrix of each tensor, in elements."""
        batch = self.geometry.batch
        places = (
            np.indices([run.size for run in batch]).reshape(len(batch), -1) if batch else np.zeros((0, 1), np.int64)
        )
        factors = [np.array([run.strides[side] for run in batch], np.int64) @ places for side in (1, 0)]
        return [*factors, np.arange(places.shape[1]) * self.geometry.rows * pitch(self.tensors[2])]


def _layout(rows: int, columns: int, row_stride: int, column_stride: int) -> tuple[int, int] | None:
    if column_stride == 1 or columns == 1:
        return 0, max(row_stride, columns)
    return (1, max(column_stride, rows)) if row_stride == 1 or rows == 1 else None


class Cublas:
    """One handle, on one stream."""

    def __init__(self, library: Any, stream: int, workspace: int, allows_tf32: bool) -> None:
        self._library, self._handle = library, _POINTER()
        self._arithmetic = _TF32_PRODUCTS if allows_tf32 else _FLOAT32_SUMS
        for name, types in SIGNATURES.items():
            getattr(library, name).argtypes = types
        self._call("cublasCreate_v2", ctypes.pointer(self._handle))
        self._call("cublasSetStream_v2", self._handle, stream)  # It resets the workspace, so it comes first.
        self._call("cublasSetWorkspace_v2", self._handle, workspace, WORKSPACE_BYTES)
        self._call("cublasSetMathMode", self._handle, _NO_NARROW_SUMS)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise RunError(f"cuBLAS failed: {name} gave status {status}.")

    def bind(self, call: CublasCall, pointers: Mapping[Value, int], upload: Callable[[Array], int]) -> Launch:
        """Matrices that are not evenly spaced are listed, in tables that `upload` puts on the device."""
        geometry, dtype, offsets = call.geometry, call.tensors[0].dtype, call.offsets()
        is_listed, count = len(geometry.batch) > 1, len(offsets[0])
        right, left, result = (
            (upload(pointers[value] + starts * ITEM_BYTES[dtype]), _TYPES[dtype], leading)
            if is_listed
            else (pointers[value], _TYPES[dtype], leading, int(starts[min(1, count - 1)]))
            for value, (_, leading), starts in zip(call.tensors, call.layouts, offsets, strict=True)
        )
        transposes = [transposed for transposed, _ in call.layouts[:2]]
        sizes = geometry.columns, geometry.rows, geometry.depth
        one, zero = ctypes.addressof(_ONE), ctypes.addressof(_ZERO)
        arguments = (*transposes, *sizes, one, *right, *left, zero, *result, count, self._arithmetic, _ANY_ALGORITHM)
        name = "cublasGemmBatchedEx" if is_listed else "cublasGemmStridedBatchedEx"
        return lambda: self._call(name, self._handle, *arguments)

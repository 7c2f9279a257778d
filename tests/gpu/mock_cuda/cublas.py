"""cuBLAS's two batched products, column-major and with its checks of the arguments."""

import ctypes
from functools import partial
from types import SimpleNamespace

import numpy as np

from singa.engine.devices.storage import decode, encode, storage_type

TYPES = {0: "float32", 2: "float16", 14: "bfloat16"}


class Cublas:
    def __init__(self, cuda):
        self.cuda, self.handle, self.calls = cuda, SimpleNamespace(), []
        self.cublasCreate_v2 = self.cublasSetMathMode = lambda *_: 0
        self.cublasGetProperty = lambda kind, number: setattr(number.contents, "value", (12, 9, 1)[kind])
        self.cublasSetStream_v2 = lambda _, stream: vars(self.handle).update(stream=stream, workspace=None)
        self.cublasSetWorkspace_v2 = lambda _, pointer, size: setattr(self.handle, "workspace", (pointer, size))
        self.cublasGemmStridedBatchedEx, self.cublasGemmBatchedEx = partial(self._gemm, 4), partial(self._gemm, 3)

    def _gemm(self, each, _, first_op, second_op, m, n, k, alpha, *rest):
        first, second, beta, result = rest[:each], rest[each : 2 * each], rest[2 * each], rest[2 * each + 1 : -3]
        count, arithmetic, _ = rest[-3:]
        assert [ctypes.c_float.from_address(one).value for one in (alpha, beta)] == [1, 0] and arithmetic in (68, 77)
        assert self.cuda.holds(*self.handle.workspace)
        self.calls.append("strided" if each == 4 else "listed")

        def matrix(tensor, index, rows, columns, transposed=False):
            pointer, kind, leading, *stride = tensor
            dtype, (rows, columns) = storage_type(TYPES[kind]), (columns, rows) if transposed else (rows, columns)
            assert leading >= rows
            pointer = (
                pointer + index * stride[0] * dtype.itemsize
                if stride
                else ctypes.c_int64.from_address(pointer + 8 * index).value
            )
            size = (rows + (columns - 1) * leading) * dtype.itemsize
            assert self.cuda.holds(pointer, size)
            memory = (ctypes.c_char * size).from_address(pointer)
            view = np.ndarray((rows, columns), dtype, memory, strides=(dtype.itemsize, leading * dtype.itemsize))
            return view.T if transposed else view

        def run():
            for index in range(count):
                factors = matrix(first, index, m, k, first_op), matrix(second, index, k, n, second_op)
                with np.errstate(all="ignore"):
                    product = np.matmul(*(decode(np.array(one), TYPES[first[1]]) for one in factors))
                matrix(result, index, m, n)[...] = encode(product, TYPES[result[1]])

        self.cuda.streams[self.handle.stream].enqueue(run)
        return 0

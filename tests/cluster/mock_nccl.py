"""`cupy.cuda.nccl` for the mock GPU. Its sums go over MPI, whenever the mock's streams get round to them."""

import ctypes
import sys
from collections import Counter

import numpy as np


class Nccl:
    available = True
    NCCL_SUM, NCCL_FLOAT16, NCCL_FLOAT32 = 0, 6, 7

    class NcclError(RuntimeError):
        pass

    def __init__(self, cuda):
        from mpi4py import MPI

        self.cuda, self.calls, self._world, self._group = cuda, Counter(), MPI.COMM_WORLD.Dup(), None

    def get_version(self):
        return 22705

    def get_unique_id(self):
        return bytes([self._world.rank]) * 128

    def NcclCommunicator(self, ndev, commId, rank):
        assert (ndev, commId, rank) == (self._world.size, bytes(128), self._world.rank)
        assert self.cuda.current == rank
        return self

    def groupStart(self):
        self._group = []

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        dtype = np.dtype({self.NCCL_FLOAT16: np.float16, self.NCCL_FLOAT32: np.float32}[datatype])
        size = count * dtype.itemsize
        assert op == self.NCCL_SUM and self.cuda.holds(sendbuf, size) and self.cuda.holds(recvbuf, size)
        source, result = (np.frombuffer((ctypes.c_char * size).from_address(at), dtype) for at in (sendbuf, recvbuf))
        self.calls["captured" if self.cuda.is_capturing else "direct", dtype.name] += 1
        self._group.append((stream, lambda: np.copyto(result, sum(self._world.allgather(source)))))

    def groupEnd(self):
        for stream, action in self._group:
            self.cuda.streams[stream].enqueue(action)
        self._group = None


def install(patch, cuda):
    nccl = Nccl(cuda)
    patch.setitem(sys.modules, "cupy.cuda", cuda)
    cuda.nccl = nccl
    return nccl

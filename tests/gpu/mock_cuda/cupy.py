"""The part of `cupy.cuda` that the device uses.

Work runs as late as CUDA's rules allow, and in the least helpful order, so a missing wait gives wrong numbers.
"""

import ctypes
import weakref
from types import SimpleNamespace

import numpy as np
from gpu.mock_cuda.kernels import Function, Module, Nvrtc


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


class Task:
    def __init__(self, action, after, capture):
        self.action, self.after, self.capture, self.done = action, [task for task in after if task], capture, False

    def pending(self):
        """It and all that it waits for, each after its own, another stream's first. They count as done."""
        order, stack = [], [self]
        while stack:
            waiting = [task for task in stack[-1].after if not task.done]
            if waiting:
                stack.append(waiting[-1])
            elif not (task := stack.pop()).done:
                order.append(task.action)
                task.done, task.action, task.after = True, None, []
        return order

    def finish(self):
        assert self.capture is None, "a wait for captured work"
        for action in self.pending():
            action()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.task, self.is_timed = None, not disable_timing

    @property
    def done(self):
        return self.task.done

    def synchronize(self):
        self.task.finish()


class Graph:
    def __init__(self, cuda, actions):
        self.cuda, self.actions = cuda, actions

    def upload(self, stream):
        pass

    def launch(self, stream):
        self.cuda.graph_launches += 1
        stream.enqueue(lambda: [action() for action in self.actions])


class Stream:
    def __init__(self, non_blocking):
        assert non_blocking and self.cuda.current is not None
        self.ptr, self.last, self.capture = 1 + len(self.cuda.streams), None, None
        self.cuda.streams[self.ptr] = self

    @property
    def done(self):
        return self.last is None or self.last.done

    def enqueue(self, action, other=None):
        assert self.capture is not None or not self.cuda.is_capturing, "work outside the capture"
        self.last = Task(action, [self.last, other], self.capture)
        return self.last

    def launch_host_func(self, callback, arg):
        self.enqueue(lambda: callback(arg))

    def record(self, event):
        event.task = self.enqueue(lambda: setattr(event, "time", self.cuda.clock))
        return event

    def wait_event(self, event):
        if event.task.capture is not None and self.capture is None:
            self._join(event.task.capture)
        assert event.task.capture is self.capture
        self.enqueue(lambda: None, event.task)

    def synchronize(self):
        self.cuda.synchronizations += 1
        self.enqueue(lambda: None).finish()

    def _join(self, capture):
        capture[self], self.capture, self.last = self.last, capture, None

    def begin_capture(self):
        self.cuda.is_capturing = True
        self._join({})

    def end_capture(self):
        actions = self.enqueue(lambda: None).pending()
        is_joined = all(stream.last.done for stream in self.capture)
        for stream, before in self.capture.items():
            stream.last, stream.capture = before, None
        self.cuda.is_capturing = False
        if not is_joined:
            raise CUDARuntimeError("cudaErrorStreamCaptureUnjoined: capturing stream has unjoined work")
        return Graph(self.cuda, actions)


def allocate(owner, size, blocks):
    """Memory starts as NaNs."""
    content = np.full(size + 511, 0xFF, np.uint8)
    pointer = -(-content.ctypes.data // 256) * 256
    blocks[pointer] = size
    weakref.finalize(owner, owner.cuda.free, blocks, pointer, content).atexit = False
    return pointer


class Memory:
    def __init__(self, size):
        if size > self.cuda.memGetInfo()[0]:
            raise CUDARuntimeError("cudaErrorMemoryAllocation: out of memory")
        self.ptr = allocate(self, size, self.cuda.blocks)


class PinnedMemory:
    def __init__(self, size):
        self.ptr = allocate(self, size, self.cuda.pinned)


class Cuda:
    Event, Module, Function, Graph = Event, Module, Function, Graph
    driver = SimpleNamespace(CUDADriverError=CUDADriverError)
    CUDARuntimeError = CUDARuntimeError
    memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3

    def __init__(self, capabilities):
        self.runtime, self.nvrtc, self.capabilities = self, Nvrtc(), capabilities
        self.version, self.memory_bytes, self.current = 12090, 8 << 30, None
        self.streams, self.blocks, self.pinned, self.copies = {}, {}, {}, []
        self.is_capturing, self.clock, self.synchronizations, self.graph_launches = False, 0, 0, 0
        self._freed = []
        self.Stream, self.Memory, self.PinnedMemory = (
            type(kind.__name__, (kind,), {"cuda": self}) for kind in (Stream, Memory, PinnedMemory)
        )

    def free(self, blocks, pointer, content):
        """Keeps the bytes for work that is under way, and lets no new work reach them."""
        del blocks[pointer]
        self._freed.append(content)

    def get_elapsed_time(self, start, end):
        assert start.is_timed and end.is_timed
        return end.time - start.time

    def runtimeGetVersion(self):
        return self.version

    def get_local_runtime_version(self):
        return self.version

    def getDeviceCount(self):
        if not self.capabilities:
            raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
        return len(self.capabilities)

    def getDeviceProperties(self, number):
        major, minor = divmod(self.capabilities[number], 10)
        sizes = {"multiProcessorCount": 3, "totalGlobalMem": self.memory_bytes}
        return {"name": b"Mock %d" % self.capabilities[number], "major": major, "minor": minor} | sizes

    def deviceGetPCIBusId(self, number):
        return f"0000:0{number}:00.0"

    def setDevice(self, number):
        self.current = number

    def memGetInfo(self):
        return self.memory_bytes - sum(self.blocks.values()), self.memory_bytes

    def holds(self, pointer, size, pinned=False):
        blocks = self.pinned if pinned else self.blocks
        return any(start <= pointer and pointer + size <= start + length for start, length in list(blocks.items()))

    def memsetAsync(self, pointer, byte, size, stream):
        assert self.holds(pointer, size)
        self.streams[stream].enqueue(lambda: ctypes.memset(pointer, byte, size))

    def memcpyAsync(self, target, source, size, kind, stream):
        assert not self.is_capturing
        assert self.holds(source, size, pinned=kind == self.memcpyHostToDevice)
        assert kind == self.memcpyDeviceToHost or self.holds(target, size)
        self.copies.append((kind, stream))
        self.streams[stream].enqueue(lambda: ctypes.memmove(target, source, size))

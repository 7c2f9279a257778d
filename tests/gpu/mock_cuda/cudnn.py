"""The part of cuDNN's frontend that the device uses, with NumPy convolutions over the dimensions and strides given."""

import ctypes
from collections import namedtuple
from enum import StrEnum
from types import SimpleNamespace

import numpy as np

from singa.engine.devices.storage import decode, encode, storage_type

Plan = namedtuple("Plan", "notes workspace milliseconds")
COMPILING = Plan({"RUNTIME_COMPILATION"}, 0, 1)
HUGE = Plan(set(), 1 << 30, 1)
QUICK_BUT_VARYING = Plan({"TENSOR_CORE", "NONDETERMINISTIC"}, 1000, 3)
QUICKEST = Plan({"TENSOR_CORE"}, 5000, 2)
PLAIN = Plan(set(), 0, 9)


def usual_offer(graph):
    """The kinds of plan that the real planner has. tests/nvidia holds this against it."""
    if graph.biases and graph.biases.data_type != graph.dtype:
        return [COMPILING]
    if graph.tensors["w"].dim[1] == 1:
        return [HUGE, PLAIN] if graph.kind != "w" else [COMPILING, COMPILING, HUGE, PLAIN]
    return [HUGE, QUICK_BUT_VARYING, QUICKEST, PLAIN] if graph.kind == "w" else [HUGE, QUICKEST, PLAIN]


def names(text):
    return StrEnum("Names", {name: name for name in text.split()})


class NotSupported(Exception):
    pass


class Tensor:
    def __init__(self, dim=None, stride=None, data_type=None):
        self.dim, self.stride, self.data_type, self.uid, self.output = dim, stride, data_type, None, False

    def __getattr__(self, setter):
        assert setter in ("set_dim", "set_stride", "set_data_type", "set_uid", "set_output")
        return lambda value: setattr(self, setter.removeprefix("set_"), value) or self

    def view(self, cuda, pointers):
        dtype, pointer = storage_type(self.data_type), pointers[self.uid]
        size = (1 + np.dot(np.subtract(self.dim, 1), self.stride)) * dtype.itemsize
        assert type(pointer) is int and pointer % 16 == 0 and cuda.holds(pointer, size)
        memory = (ctypes.c_char * size).from_address(pointer)
        return np.ndarray(self.dim, dtype, memory, strides=np.multiply(self.stride, dtype.itemsize))


class Graph:
    def __init__(self, io_data_type, intermediate_data_type, compute_data_type, handle):
        assert intermediate_data_type == compute_data_type == "float32"
        self.dtype, self.biases, self.rectifies = io_data_type, None, False
        self.plans, self.barred, self.built = None, set(), set()

    def tensor(self, dim, stride, data_type):
        return Tensor(dim, stride, data_type)

    def _convolution(self, kind, x, w, y, stride, dilation, padding=None, pre_padding=None, post_padding=None):
        assert (padding is None) != (pre_padding is None)
        self.kind, self.result = kind, Tensor()
        self.tensors = {name: tensor or self.result for name, tensor in zip("xwy", (x, w, y), strict=True)}
        self.stride, self.dilation, self.before, self.after = (
            stride,
            dilation,
            padding or pre_padding,
            padding or post_padding,
        )
        return self.result

    def conv_fprop(self, image, weight, **geometry):
        return self._convolution("y", image, weight, None, **geometry)

    def conv_dgrad(self, loss, filter, **geometry):
        return self._convolution("x", None, filter, loss, **geometry)

    def conv_wgrad(self, image, loss, **geometry):
        return self._convolution("w", image, None, loss, **geometry)

    def bias(self, input, bias):
        assert input is self.result
        self.biases, self.result = bias, Tensor()
        return self.result

    def relu(self, input):
        assert input is self.result
        self.rectifies, self.result = True, Tensor()
        return self.result

    def validate(self):
        x, w, y = (np.array(tensor.dim) for tensor in self.tensors.values())
        reach = x[2:] + self.before + self.after - (w[2:] - 1) * self.dilation - 1
        assert list(y) == [x[0], w[0], *(reach // self.stride + 1)]
        assert x[1] % w[1] == 0 and w[0] % (x[1] // w[1]) == 0
        assert x[1] % 8 == 0 and y[1] % 8 == 0, "tensor cores need whole vectors of channels"
        assert self.result.output

    def build_operation_graph(self):
        pass

    def create_execution_plans(self, heuristics):
        self.plans = self.cudnn.offer(self)

    def deselect_numeric_notes(self, notes):
        self.barred |= {index for index, plan in enumerate(self.plans) if plan.notes & set(notes)}

    deselect_behavior_notes = deselect_numeric_notes

    def check_support(self):
        if len(self.barred) == len(self.plans):
            raise NotSupported("No execution plans support the graph.")

    def get_execution_plan_count(self):
        return len(self.plans)

    def build_plan_at_index(self, index):
        if index in self.barred:
            raise ValueError(f"plan {index} is excluded")
        self.built.add(index)
        self.cudnn.built.append(self.plans[index])

    def get_behavior_notes_for_plan_at_index(self, index):
        return list(self.plans[index].notes & {"RUNTIME_COMPILATION"})

    def get_plan_name_at_index(self, index):
        return f"eng{index}"

    def get_workspace_size_plan_at_index(self, index):
        return self.plans[index].workspace

    def execute_plan_at_index(self, tensor_dict, workspace, index, handle):
        cuda, plan = self.cudnn.cuda, self.plans[index]
        if plan in self.cudnn.failing:
            raise RuntimeError("CUDNN_STATUS_EXECUTION_FAILED")
        assert index in self.built and (not plan.workspace or cuda.holds(workspace, plan.workspace))
        tensors = {**self.tensors, self.kind: self.result} | ({"bias": self.biases} if self.biases else {})
        views = {name: tensor.view(cuda, tensor_dict) for name, tensor in tensors.items()}

        def run():
            ctypes.memset(workspace, 0xFF, plan.workspace)
            arrays = {name: decode(np.array(view), tensors[name].data_type) for name, view in views.items()}
            if "TENSOR_CORE" in plan.notes:
                arrays = {name: (array.view(np.uint32) & 0xFFFFE000).view(np.float32) for name, array in arrays.items()}
            with np.errstate(all="ignore"):
                result = self._compute(arrays["x"], arrays["w"], arrays["y"]) + arrays.get("bias", 0)
            views[self.kind][...] = encode(np.maximum(result, 0) if self.rectifies else result, self.result.data_type)
            cuda.clock += plan.milliseconds
            self.cudnn.runs.append((self, plan))

        cuda.streams[handle.stream].enqueue(run)

    def _compute(self, x, w, y):
        groups, inside = x.shape[1] // w.shape[1], np.s_[..., self.before[0] :, self.before[1] :]
        padded = np.pad(x, [(0, 0), (0, 0), *zip(self.before, self.after, strict=True)])
        parts = {
            "x": padded.reshape(len(x), groups, -1, *padded.shape[2:]),
            "w": w.reshape(groups, -1, *w.shape[1:]),
            "y": y.reshape(len(y), groups, -1, *y.shape[2:]),
        }
        parts[self.kind] = np.zeros_like(parts[self.kind])
        axes = {"x": "ngchw", "w": "gkc", "y": "ngkhw"}
        first, second = (name for name in axes if name != self.kind)
        for r, s in np.ndindex(w.shape[2:]):
            touched = parts["x"][..., r * self.dilation[0] :: self.stride[0], s * self.dilation[1] :: self.stride[1]]
            tap = {"x": touched[..., : y.shape[2], : y.shape[3]], "w": parts["w"][..., r, s], "y": parts["y"]}
            formula = f"{axes[first]},{axes[second]}->{axes[self.kind]}"
            tap[self.kind] += np.einsum(formula, tap[first], tap[second], optimize=True)
        if self.kind == "x":
            return parts["x"].reshape(padded.shape)[inside][..., : x.shape[2], : x.shape[3]]
        return parts[self.kind].reshape((w if self.kind == "w" else y).shape)


class Handle:
    stream = None


class Cudnn:
    __version__ = "1.28.0"
    Handle, Tensor = Handle, Tensor
    cudnnGraphNotSupportedError = NotSupported
    data_type = SimpleNamespace(FLOAT="float32", HALF="float16", BFLOAT16="bfloat16")
    heur_mode = names("A FALLBACK")
    behavior_note = names("RUNTIME_COMPILATION")
    numerical_note = names("TENSOR_CORE DOWN_CONVERT_INPUTS REDUCED_PRECISION_REDUCTION NONDETERMINISTIC WINOGRAD")

    def __init__(self, cuda):
        self.cuda, self.version, self.runs, self.failing = cuda, 91900, [], []
        self.offer, self.built = usual_offer, []
        self.pygraph = type("pygraph", (Graph,), {"cudnn": self})

    def backend_version(self):
        return self.version

    def create_handle(self):
        return Handle()

    def set_stream(self, handle, stream):
        assert handle.stream is None, "a handle's scratch memory serves one stream"
        handle.stream = stream

"""Convolutions through cuDNN. A pass for which it offers no plan runs on the shared kernels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from singa.engine.arrays import Shape
from singa.engine.devices.gpu.cuda.cublas import CublasCall
from singa.engine.devices.gpu.cuda.plans import BIAS, FILTER, Plans, Problem, X, Y
from singa.engine.devices.gpu.layout import padded, stored_shape
from singa.engine.devices.gpu.lowering.convolution import data_gradient, filter_gradient, lower_convolution
from singa.engine.devices.gpu.lowering.elementwise import lower_elementwise
from singa.engine.devices.gpu.lowering.sums import column_sums
from singa.engine.devices.gpu.recipe import Call, Recipe
from singa.engine.graph.core import Node, Value
from singa.engine.graph.expression import Expression, maximum, operand
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.ops.window import Window

FindPlans = Callable[[Problem], Plans | None]


@dataclass(frozen=True)
class CudnnCall:
    plans: Plans
    tensors: Mapping[int, Value]
    result: int
    workspace: Value

    @property
    def name(self) -> str:
        return f"cuDNN {self.plans.name}"


Step = Call | CudnnCall | CublasCall


@dataclass
class CudaRecipe(Recipe):
    steps: list[Step] = field(default_factory=list)

    def add(self, call: Step) -> None:
        self.steps.append(call)

    def add_product(self, call: CublasCall) -> None:
        self.add(call)
        result = call.tensors[2]
        if padded(result.channels) != result.channels:  # cuBLAS leaves the padding as it found it.
            _apply(self, operand(0), [result], result)

    def add_plans(self, plans: Plans, tensors: Mapping[int, Value], result: int) -> None:
        workspace = self.reserve(Value((plans.workspace_bytes,), "uint8"))
        self.add(CudnnCall(plans, tensors, result, workspace))


def _stored_nhwc(value: Value) -> Shape:
    return (*value.nhwc[:3], padded(value.channels))


def _problem(result: int, tensors: Mapping[int, Value], window: Window) -> Problem | None:
    """None where the padding is not a whole number of further groups, which cuDNN has no way to describe."""
    x, filters, y = _stored_nhwc(tensors[X]), stored_shape(tensors[FILTER]), _stored_nhwc(tensors[Y])
    groups, rest = divmod(x[-1], filters[-1])
    real_groups = tensors[FILTER].filter_groups
    if real_groups > 1 and (rest or groups * tensors[Y].channels != real_groups * y[-1]):
        return None
    return Problem(result, x, filters, y, window, tensors[Y].dtype)


def _apply(recipe: Recipe, formula: Expression, inputs: list[Value], result: Value) -> None:
    op = Elementwise((formula,))
    lower_elementwise(op, Node(op, tuple(inputs), (result,)), recipe)


def lower_forward(op: Convolution, node: Node, recipe: CudaRecipe, find: FindPlans) -> None:
    bias, result = node.inputs[2], node.output()
    tensors = {X: node.input(0), FILTER: node.input(1), Y: result}
    problem = _problem(Y, tensors, op.window)
    # cuDNN's fused kernels for groups are general ones, which it ranks far below its bare depthwise kernels.
    if problem and problem.groups == 1 and bias and (fused := find(replace(problem, bias=True, relu=op.relu))):
        narrow = bias if bias.dtype == result.dtype else recipe.reserve(bias.like(result.dtype))
        if narrow is not bias:
            _apply(recipe, operand(0), [bias], narrow)
        recipe.add_plans(fused, {**tensors, BIAS: narrow}, Y)
        return
    plans = find(problem) if problem else None
    if plans is None:
        lower_convolution(op, node, recipe)
        return
    recipe.add_plans(plans, tensors, Y)
    if bias is not None or op.relu:
        total = operand(0) if bias is None else operand(0) + operand(1)
        _apply(recipe, maximum(total, 0) if op.relu else total, [result, *node.reads[2:]], result)


def lower_backward(op: ConvolutionGradient, node: Node, recipe: CudaRecipe, find: FindPlans) -> None:
    gradient, filters = node.input(0), node.input(2)
    of_source, of_filters, of_bias = node.outputs

    def added(result: int, tensors: Mapping[int, Value]) -> bool:
        problem = _problem(result, tensors, op.window)
        plans = find(problem) if problem else None
        if plans is not None:
            recipe.add_plans(plans, tensors, result)
        return plans is not None

    if of_source is not None and not added(X, {X: of_source, FILTER: filters, Y: gradient}):
        data_gradient(recipe, op.window, gradient, filters, of_source)
    if of_bias is not None:
        column_sums(recipe, gradient, of_bias)
    if of_filters is not None and not added(FILTER, {X: node.input(1), FILTER: of_filters, Y: gradient}):
        filter_gradient(recipe, op.window, gradient, node.input(1), of_filters)

"""Formulas and random numbers."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass

from singa.engine.arrays import Shape
from singa.engine.devices.gpu.formulas import float_bits, literal, render
from singa.engine.devices.gpu.layout import LANES, Extent, columns, divide_up, vectors
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.ops import ElementwiseMany
from singa.engine.devices.gpu.recipe import Argument, Jobs, Recipe, groups_for, named
from singa.engine.devices.gpu.source import THREADS
from singa.engine.graph.core import DataType, Node, Value
from singa.engine.graph.expression import Expression
from singa.engine.graph.ops.dropout import Dropout, Random
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.strides import Run, runs_of, strides_of


class Numbers(list[int]):
    """Sizes and constants that a kernel takes as arguments, so that one kernel serves all their values."""

    def name(self, number: int) -> str:
        self.append(number)
        return f"number{len(self) - 1}"

    def offset(self, index: str, runs: Sequence[Run], tensor: int = 0, unit: int = 1) -> str:
        """C for where the walk is in one of its tensors, after `index` / `unit` steps."""
        terms = []
        for size, strides in reversed(runs):
            if strides[tensor]:
                terms.append(f"{index} / {self.name(unit)} % {self.name(size)} * {self.name(strides[tensor])}")
            unit *= size
        return f"(int)({' + '.join(terms) or 0})"

    @property
    def arguments(self) -> dict[str, Argument]:
        return {f"number{place}": number for place, number in enumerate(self)}

    def signature(self, *tensors: str) -> str:
        """For OPERANDS."""
        return ", ".join([*tensors, *(f"uint {name}" for name in self.arguments)])


def rendered(formulas: Sequence[Expression], inputs: Sequence[Value], shape: Shape) -> tuple[str, Numbers]:
    """C that fills `out` with vector `i`, in `column`, of each formula."""
    numbers, like = Numbers(), Value(shape)

    def operand(term: Expression) -> str:
        source, name = inputs[term.index], f"in{term.index}"
        if term.entry is not None or source.size == 1:
            return f"splat(GET({name}, {term.entry or 0}))"
        if source.size == like.size or source.rows == 1:
            return f"LOAD({name}, {'i' if source.size == like.size else 'column'})"
        strides = strides_of((*source.shape[:-1], columns(source)), rank=len(shape))
        row = numbers.offset("i", runs_of(shape[:-1], strides[:-1]), unit=columns(like))
        return f"LOAD({name}, {row} + column)" if source.channels > 1 else f"splat(GET({name}, {LANES} * {row}))"

    def constant(term: Expression) -> str:
        """The compiler can do more with a 0 or a 1 that it sees."""
        return literal(term) if term.number in (0, 1) else f"splat(as_float({numbers.name(float_bits(term.number))}))"

    return render(formulas, [f"out[{k}]" for k in range(len(formulas))], operand, constant), numbers


@dataclass(frozen=True)
class Form:
    """What decides an `Elementwise` node's kernel."""

    statements: str
    inputs: tuple[DataType, ...]
    outputs: tuple[DataType, ...]

    @staticmethod
    def of(node: Node) -> tuple["Form", Numbers]:
        assert isinstance(node.op, Elementwise)
        statements, numbers = rendered(node.op.formulas, node.reads, node.output().shape)
        inputs, outputs = (tuple(value.dtype for value in values) for values in (node.reads, node.writes))
        return Form(statements, inputs, outputs), numbers

    @property
    def tensors(self) -> list[str]:
        return [f"in{k}" for k in range(len(self.inputs))] + [f"out{k}" for k in range(len(self.outputs))]

    def macros(self, depth: int) -> dict[str, object]:
        stores = " ".join(f"STORE(out{k}, i, out[{k}]);" for k in range(len(self.outputs)))
        return {"DEPTH": depth, "OUTPUTS": len(self.outputs), "COMPUTE": self.statements, "STORE_OUTPUTS": stores}


@lowers(Elementwise)
def lower_elementwise(op: Elementwise, node: Node, recipe: Recipe) -> None:
    (form, numbers), extent, depth = Form.of(node), Extent.of(node.output()), recipe.hardware.depth(2)
    operands = numbers.signature(*(f"{'IN' if name.startswith('in') else 'OUT'}({name})" for name in form.tensors))
    arguments = named(" ".join(form.tensors), node.values) | numbers.arguments | asdict(extent)
    groups = divide_up(extent.vectors, depth * THREADS)
    recipe.call("elementwise.elementwise", groups, arguments, form.macros(depth), operands)


@lowers(ElementwiseMany)
def _elementwise_many(op: ElementwiseMany, node: Node, recipe: Recipe) -> None:
    (form, numbers), depth = Form.of(op.members[0]), recipe.hardware.depth(2)
    rows = [[*astuple(Extent.of(member.output())), *member.values, *Form.of(member)[1]] for member in op.members]
    copies = [divide_up(vectors(member.output()), depth * THREADS) for member in op.members]
    bindings = [f"BIND({name}, ADDRESS(job[@]));" for name in form.tensors]
    bindings += [f"uint {name} = job[@];" for name in numbers.arguments]
    length = 1 + len(rows[0])
    macros = form.macros(depth) | {
        "JOB_LENGTH": length,
        "BIND_OPERANDS": " ".join(
            line.replace("@", str(at)) for at, line in enumerate(bindings, length - len(bindings))
        ),
    }
    macros |= {f"{name}_type": dtype for name, dtype in zip(form.tensors, form.inputs + form.outputs, strict=True)}
    recipe.call("elementwise.elementwise_many", sum(copies), {}, macros, jobs=Jobs(rows, copies))


@lowers(Dropout, Random)
def _dropout(op: Dropout | Random, node: Node, recipe: Recipe) -> None:
    result = node.output()
    arguments = named("position y", node.values[-2:]) | {
        "vectors": vectors(result),
        "pixels": result.rows // result.shape[0],
        "columns": columns(result),
        "channels": result.channels,
        "key_low": op.key % 2**32,
        "key_high": op.key >> 32,
    }
    if isinstance(op, Dropout):
        arguments |= named("x threshold scale", [node.input(0), op.threshold, 1 / (1 - op.rate)])
    recipe.call(
        f"dropout.{'dropout' if isinstance(op, Dropout) else 'uniform'}", groups_for(vectors(result)), arguments
    )

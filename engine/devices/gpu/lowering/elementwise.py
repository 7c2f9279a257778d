"""Formulas and dropout."""

from dataclasses import asdict, astuple, dataclass

from singa.engine.devices.gpu.formulas import float_bits, literal, render
from singa.engine.devices.gpu.layout import Extent, columns, divide_up, vectors
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.ops import ElementwiseMany
from singa.engine.devices.gpu.recipe import Jobs, Recipe, groups_for, named
from singa.engine.devices.gpu.source import THREADS
from singa.engine.graph.core import DataType, Node
from singa.engine.graph.expression import Expression, in_order
from singa.engine.graph.ops.dropout import Dropout
from singa.engine.graph.ops.elementwise import Elementwise


@dataclass(frozen=True)
class Form:
    """What decides an `Elementwise` node's kernel. Sizes and constants are only arguments of it."""

    statements: str
    inputs: tuple[DataType, ...]
    outputs: tuple[DataType, ...]
    constants: int

    @staticmethod
    def of(node: Node) -> "Form":
        assert isinstance(node.op, Elementwise)
        constants = _constants(node)

        def operand(term: Expression) -> str:
            source = node.input(term.index)
            if term.entry is not None or source.size == 1:
                return f"splat(GET(in{term.index}, {term.entry or 0}))"
            return f"LOAD(in{term.index}, {'i' if source.shape == node.output().shape else 'column'})"

        def constant(term: Expression) -> str:
            return f"splat(as_float(constant{constants.index(term)}))" if term in constants else literal(term)

        statements = render(node.op.formulas, [f"out[{k}]" for k in range(len(node.outputs))], operand, constant)
        inputs, outputs = (tuple(value.dtype for value in values) for values in (node.reads, node.writes))
        return Form(statements, inputs, outputs, len(constants))

    @property
    def tensors(self) -> list[str]:
        return [f"in{k}" for k in range(len(self.inputs))] + [f"out{k}" for k in range(len(self.outputs))]

    @property
    def numbers(self) -> list[str]:
        return [f"constant{k}" for k in range(self.constants)]

    def macros(self, depth: int) -> dict[str, object]:
        stores = " ".join(f"STORE(out{k}, i, out[{k}]);" for k in range(len(self.outputs)))
        return {"DEPTH": depth, "OUTPUTS": len(self.outputs), "COMPUTE": self.statements, "STORE_OUTPUTS": stores}


def _constants(node: Node) -> list[Expression]:
    """Those that are passed as arguments. The compiler can do more with a 0 or a 1 that it sees."""
    assert isinstance(node.op, Elementwise)
    return [term for term in in_order(node.op.formulas) if term.function == "constant" and term.number not in (0, 1)]


def _constant_bits(node: Node) -> list[int]:
    return [float_bits(term.number) for term in _constants(node)]


@lowers(Elementwise)
def lower_elementwise(op: Elementwise, node: Node, recipe: Recipe) -> None:
    form, extent, depth = Form.of(node), Extent.of(node.output()), recipe.hardware.depth(2)
    operands = [f"{'IN' if name.startswith('in') else 'OUT'}({name})" for name in form.tensors]
    operands += [f"uint {name}" for name in form.numbers]
    arguments = named(" ".join(form.tensors + form.numbers), [*node.values, *_constant_bits(node)]) | asdict(extent)
    groups = divide_up(extent.vectors, depth * THREADS)
    recipe.call("elementwise.elementwise", groups, arguments, form.macros(depth), ", ".join(operands))


@lowers(ElementwiseMany)
def _elementwise_many(op: ElementwiseMany, node: Node, recipe: Recipe) -> None:
    form, depth = Form.of(op.members[0]), recipe.hardware.depth(2)
    rows = [[*astuple(Extent.of(member.output())), *member.values, *_constant_bits(member)] for member in op.members]
    copies = [divide_up(vectors(member.output()), depth * THREADS) for member in op.members]
    bindings = [f"BIND({name}, ADDRESS(job[@]));" for name in form.tensors]
    bindings += [f"uint {name} = job[@];" for name in form.numbers]
    length = 1 + len(rows[0])
    macros = form.macros(depth) | {
        "JOB_LENGTH": length,
        "BIND_OPERANDS": " ".join(
            line.replace("@", str(at)) for at, line in enumerate(bindings, length - len(bindings))
        ),
    }
    macros |= {f"{name}_type": dtype for name, dtype in zip(form.tensors, form.inputs + form.outputs, strict=True)}
    recipe.call("elementwise.elementwise_many", sum(copies), {}, macros, jobs=Jobs(rows, copies))


@lowers(Dropout)
def _dropout(op: Dropout, node: Node, recipe: Recipe) -> None:
    result = node.output()
    arguments = named("x position y", node.values) | {
        "vectors": vectors(result),
        "pixels": result.rows // result.shape[0],
        "columns": columns(result),
        "channels": result.channels,
        "key_low": op.key % 2**32,
        "key_high": op.key >> 32,
        "threshold": op.threshold,
        "scale": 1 / (1 - op.rate),
    }
    recipe.call("dropout.dropout", groups_for(vectors(result)), arguments)

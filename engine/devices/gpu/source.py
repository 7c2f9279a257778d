"""Turns a kernel in `kernels/`, with one call's types and macros, into a source text of its own."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

THREADS = 256
"""In every group of every kernel."""

Dialect = Literal["cuda", "opencl"]

_KERNEL = re.compile(r"^KERNEL (\w+)\((.*?)\) \{\n(.*?^\}\n)", re.DOTALL | re.MULTILINE)
_PARAMETER = re.compile(r"(IN|OUT|FIXED|int|uint|float)[( ](\w+)")


@dataclass(frozen=True)
class Parameter:
    kind: str
    name: str

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("IN", "OUT")


@dataclass(frozen=True)
class Kernel:
    name: str
    text: str
    """Complete but for the dialect's header."""

    def source(self, dialect: Dialect) -> str:
        each = '#define EACH(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)'
        return f"#define THREADS {THREADS}\n{each}\n{_read(dialect + '.h')}{_read('common.h')}{self.text}"


@functools.cache
def _read(name: str) -> str:
    return (files(__package__) / "kernels" / name).read_text(encoding="utf-8")


@functools.cache
def _definition(path: str, operands: str) -> tuple[str, tuple[Parameter, ...]]:
    """A kernel with its file's helpers but without the other kernels, and its parameters."""
    file, name = path.split(".")
    text = _read(f"{file}.cl")
    (found,) = (match for match in _KERNEL.finditer(text) if match[1] == name)
    signature = found[2].replace("OPERANDS", operands)
    parameters = tuple(Parameter(*match) for match in _PARAMETER.findall(signature))
    return f"{_KERNEL.sub('', text)}KERNEL {name}({signature}) {{\n{found[3]}", parameters


def parameters_of(path: str, operands: str) -> tuple[Parameter, ...]:
    """`path` is FILE.KERNEL, and `operands` takes the place of OPERANDS in its signature."""
    return _definition(path, operands)[1]


def make_kernel(path: str, operands: str, macros: Mapping[str, object], constants: Mapping[str, object]) -> Kernel:
    """With `constants`, the FIXED parameters are compiled in, and what is passed for them is ignored."""
    lines = [f"#define {name} {text}" for name, text in macros.items()]
    lines += [f"enum {{ {name} = {number} }};" for name, number in constants.items()]
    lines.append("#define FIXED(name) int " + ("unused_##name" if constants else "name"))
    return Kernel(path.split(".")[1], "\n".join([*lines, _definition(path, operands)[0]]))

"""Writes stubs of the installed CuPy and cuDNN frontend, which ship none, into the folder given.

They hold each name, and each function's parameters where the library tells them.
"""

import inspect
import keyword
import pkgutil
import re
import sys
from contextlib import suppress
from pathlib import Path

from singa.engine.devices.gpu.cuda.libraries import load_from_wheel

CUPY_PARTS = ("runtime", "driver", "nvrtc", "nccl")
WITHOUT_A_GPU = {"Stream": {"null": True}, "PinnedMemory": {"size": 0}}
"""How to make an instance of the classes whose attributes only an instance has."""


def parameters(function, name):
    """As (name, has a default). Cython's functions give theirs in the docstring's first line."""
    with suppress(ValueError, TypeError):
        found = inspect.signature(function).parameters.values()
        takes_any = any(one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD) for one in found)
        return None if takes_any else [(one.name, one.default is not one.empty) for one in found]
    if match := re.match(rf"(?:\w+\.)?{name}\(([^()*\[\]]*)\)", function.__doc__ or ""):
        texts = filter(str.strip, match[1].split(","))
        return [(re.split("[:=]", text)[0].split()[-1], "=" in text) for text in texts]
    return None


def declared(name, found, is_method, result="Any"):
    if found is None:
        return f"def {name}({'self, ' * is_method}*args: Any, **kwargs: Any) -> {result}: ..."
    texts, is_optional = ["self"] * is_method, False
    for parameter, has_default in found:
        is_optional |= has_default
        if parameter != "self":
            texts.append(f"{parameter}{'_' * keyword.iskeyword(parameter)}: Any{' = ...' * is_optional}")
    return f"def {name}({', '.join(texts)}) -> {result}: ..."


def members(owner):
    for name in dir(owner):
        if (not name.startswith("_") or name in ("__version__", "__call__")) and not keyword.iskeyword(name):
            with suppress(Exception):
                yield name, getattr(owner, name)


def class_lines(name, kind):
    yield f"class {name}{'(Exception)' * issubclass(kind, Exception)}:"
    yield "    " + declared("__init__", parameters(kind, name), True, "None")
    specimen = kind(**WITHOUT_A_GPU[name]) if name in WITHOUT_A_GPU else None
    # The frontend's graph hands on to the C++ one whatever it lacks.
    behind = members(sys.modules["cudnn"]._pybind_module.backend_graph) if name == "pygraph" else ()
    for member, found in dict([*behind, *members(specimen), *members(kind)]).items():
        if not hasattr(Exception, member) or not issubclass(kind, Exception):
            is_method = inspect.isroutine(found) and not inspect.isdatadescriptor(found)
            yield "    " + (declared(member, parameters(found, member), True) if is_method else f"{member}: Any")


def write(folder, name, children=(), wanted=None):
    module = pkgutil.resolve_name(name)
    lines = ["from typing import Any", *(f"from {name} import {child} as {child}" for child in children)]
    for member, found in members(module):
        if member in (*children, "Any") or (wanted is not None and member not in wanted):
            continue
        if inspect.isclass(found):
            lines += class_lines(member, found)
        else:
            lines.append(
                declared(member, parameters(found, member), False) if inspect.isroutine(found) else f"{member}: Any"
            )
    path = Path(folder, *name.split("."), "__init__.pyi")
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(lines))


load_from_wheel("libcudnn.so.9")
write(sys.argv[1], "cudnn")
write(sys.argv[1], "cupy", ["cuda"], wanted=["__version__"])
write(sys.argv[1], "cupy.cuda", CUPY_PARTS)
for part in CUPY_PARTS:
    write(sys.argv[1], f"cupy.cuda.{part}")

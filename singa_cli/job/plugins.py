"""Users' own parts. Declaring a part registers it, so loading a plug-in is just running its module.

Only the command line and installed packages can name a plug-in. A job or a snapshot never does.
"""

import functools
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from singa.engine.errors import SingaError, UserError

ENTRY_POINT_GROUP = "singa.plugins"

_files: list[Path] = []


def loaded_files() -> list[Path]:
    """The files that have run, for handing on to worker processes."""
    return list(_files)


def load_file(file: str | Path) -> None:
    """Runs a Python file, once."""
    path = Path(file).expanduser().resolve()
    if path in _files:
        return
    if not path.is_file():
        raise UserError(f"There is no plug-in file {file}. --plugin takes the path of a Python file.")
    # A name of its own, so that a file called layers.py or random.py shadows nothing.
    name = f"singa_plugin_{len(_files)}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    specification = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert specification is not None
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    sys.path.append(str(path.parent))  # It may import the files beside it.
    with _explaining(f"The plug-in {file}", path):
        loader.exec_module(module)
    _files.append(path)


@functools.cache
def load_installed() -> None:
    """Imports what installed packages list under the entry-point group `singa.plugins`."""
    from importlib import metadata

    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        package = entry.dist.name if entry.dist else entry.module
        with _explaining(f"The plug-in '{entry.name}' of the installed package {package}"):
            entry.load()


@contextmanager
def _explaining(plugin: str, path: Path | None = None) -> Iterator[None]:
    """Turns any failure into one message, and takes back the parts that were declared before it."""
    from singa.engine.parts import FAMILIES

    # The built-in parts come first, so that a clash of names is the plug-in's error.
    importlib.import_module("singa_cli.job.spec")
    before = [(family.members, set(family.members)) for family in FAMILIES.values()]
    try:
        yield
    except (Exception, SystemExit) as error:
        for members, names in before:
            for name in set(members) - names:
                del members[name]
        raise UserError(f"{plugin} failed{_line_of(error, path)}: {_reason(error)}") from error


def _line_of(error: BaseException, path: Path | None) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    if isinstance(error, SyntaxError) and error.filename == str(path):
        lines.append(error.lineno)
    return f" at line {lines[-1]}" if lines and lines[-1] else ""


def _reason(error: BaseException) -> str:
    if isinstance(error, SingaError):
        return str(error)
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"

"""Fails if an import points the wrong way, between the top-level folders or within one."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OUTER = ("singa_cli", "click", "rich", "torch")
FORBIDDEN = {
    "engine": (*OUTER, "singa.datasets", "singa.models"),
    "datasets": (*OUTER, "singa.models", "singa.engine.devices"),
    "models": (*OUTER, "singa.datasets", "singa.engine.devices"),
    "singa_cli": ("torch",),
}
LEVELS = {
    "engine": "arrays errors text < files home parts progress randomness < memos < graph < nn devices < "
    "updater < cluster < trainer < formats",
    "datasets": "keys legend prefetch resize_rule vocabularies < tables < samples tokenizers < augment < spec < "
    "examples < inputs < targets < splits < preprocessing < sources < pipeline",
    "singa_cli": "job selfcheck < store < training < ui < report < cluster < actions < commands api < main < __main__",
}
"""Each folder's files and folders. One may import only from those before its own level."""


def imports(path: Path) -> Iterator[tuple[int, str]]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, f"{node.module}.{alias.name}") for alias in node.names)


def faults_in(folder: str, path: Path) -> Iterator[str]:
    levels = {name: level for level, names in enumerate(LEVELS.get(folder, "").split("<")) for name in names.split()}
    package, own = folder if folder == "singa_cli" else f"singa.{folder}", path.relative_to(ROOT).parts[1]
    own = own.removesuffix(".py")
    if levels and own not in (*levels, "__init__"):
        yield f"1: give {own} a level in {Path(__file__).name}"
    for line, name in imports(path):
        other = name.removeprefix(f"{package}.").partition(".")[0] if name.startswith(f"{package}.") else own
        points_up = other != own and levels.get(other, -1) >= levels.get(own, 0)
        if points_up or any(f"{name}.".startswith(f"{prefix}.") for prefix in FORBIDDEN[folder]):
            yield f"{line}: {folder}/{own} must not import {name}"


def main() -> int:
    faults = [
        f"{path.relative_to(ROOT)}:{fault}"
        for folder in FORBIDDEN
        for path in sorted((ROOT / folder).rglob("*.py"))
        for fault in faults_in(folder, path)
    ]
    print("\n".join(faults) or "Imports point one way.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

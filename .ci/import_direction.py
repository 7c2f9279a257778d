"""Fails if an import points the wrong way between the top-level folders."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OUTER = ("singa_cli", "click", "rich", "torch")
FORBIDDEN = {
    "engine": (*OUTER, "singa.datasets", "singa.models"),
    "engine/layers": ("singa.engine.devices",),
    "engine/updater": ("singa.engine.devices",),
    "engine/graph": ("singa.engine.devices", "singa.engine.layers"),
    "datasets": (*OUTER, "singa.models", "singa.engine.devices"),
    "models": (*OUTER, "singa.datasets", "singa.engine.devices"),
    "singa_cli": ("torch",),
}


def imports(path: Path) -> Iterator[tuple[int, str]]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, f"{node.module}.{alias.name}") for alias in node.names)


def main() -> int:
    faults = [
        f"{path.relative_to(ROOT)}:{line}: {folder} must not import {name}"
        for folder, forbidden in FORBIDDEN.items()
        for path in sorted((ROOT / folder).rglob("*.py"))
        for line, name in imports(path)
        if any(f"{name}.".startswith(f"{prefix}.") for prefix in forbidden)
    ]
    print("\n".join(faults) or "Imports point one way.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

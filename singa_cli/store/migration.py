"""Brings an earlier snapshot format's metadata up to today's. Tensors are the same, and no file is rewritten."""

import os
from collections.abc import Mapping
from typing import Any

from singa.engine.formats.snapshot import FORMAT_KEY
from singa_cli.store.locations import LOCATIONS

Facts = Mapping[str, Any]

_TARGETS = {"classification": "classes", "multi_label": "labels", "regression": "values"}


def migrated(facts: Facts) -> Facts:
    """Metadata that is not as its format says raises `LookupError`, `TypeError`, `ValueError` or `AttributeError`."""
    return _from_format_1(facts) if facts.get(FORMAT_KEY) == 1 else facts


def _from_format_1(facts: Facts) -> Facts:
    """It had one input and one target, absolute paths, and the place of its folder."""
    old, job, folder = facts["preprocessing"], facts["job"], facts.get("folder")
    recipe, is_picture = old.get("recipe", {}), len(old["stored_shape"]) == 3
    one = {key: old[key] for key in ("stored_shape", "stored_type", "sample_shape", "divisor", "mean", "std")}
    target = {"type": _TARGETS[old["task"]], "name": "y", "outputs": old["outputs"]}
    target |= {"mean": old.get("target_mean", [0]), "std": old.get("target_std", [1])}
    if old["reader"] == "table":
        one |= {"type": "columns", "name": "columns", "features": recipe["features"]}
        target["name"] = recipe["target"]
    elif old["reader"] == "photos":
        one |= {"type": "picture", "name": "photo", "resize": recipe}
    else:
        one |= {"type": "picture" if is_picture else "numbers", "name": "x", "range": recipe.get("range")}
    is_drawn = job["data"]["validation"] == "auto" or not isinstance(job["data"]["validation"], str)
    split = {"type": "shuffled", "seed": job["seed"], "most": facts["data"]["splits"].get("validation", 0) * is_drawn}
    paths = {f"{block}.{key}": job[block].get(key) for block, key in LOCATIONS if folder}
    return {
        **facts,
        "preprocessing": {
            "inputs": [one],
            "targets": [target],
            "notation": recipe.get("notation", {}) | {"abbreviated": []},
            "split": split,
        },
        "standing": facts["standing"] | {"warms_average": False},
        "from_folder": {key: os.path.relpath(path, folder) for key, path in paths.items() if _is_absolute(path)},
    }


def _is_absolute(path: object) -> bool:
    return isinstance(path, str) and os.path.isabs(path)  # noqa: PTH117

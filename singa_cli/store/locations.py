"""The paths in a snapshot's job. They tell nothing of this machine that the user has not typed, and they still lead to
the files after a move."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from singa_cli.job.spec import Job

LOCATIONS = (
    ("data", "source"),
    ("data", "validation"),
    ("data", "test"),
    ("data", "tokenizer"),
    ("net", "weights"),
    ("net", "model"),
)
"""The job keys that can hold a path."""


def is_lost(location: object) -> bool:
    return isinstance(location, str) and Path(location).is_absolute() and not os.path.lexists(location)


def paths_in(job: Job) -> dict[str, str]:
    """By dotted key. Names of built-in sets and of hub models are no paths."""
    values = {f"{block}.{key}": getattr(getattr(job, block), key) for block, key in LOCATIONS}
    return {key: value for key, value in values.items() if isinstance(value, str) and _is_path(value)}


def _is_path(text: str) -> bool:
    return text.startswith(("./", "../")) or Path(text).is_absolute()


def with_paths(job: Job, paths: Mapping[str, str]) -> Job:
    for dotted, path in paths.items():
        block, key = dotted.split(".")
        job = job.model_copy(update={block: getattr(job, block).model_copy(update={key: path})})
    return job


def stored_paths(job: Job, folder: Path, typed: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
    """What the snapshot's job gets; and, for the keys whose absolute paths were `typed`, the way from the folder."""
    folder, paths = folder.resolve(), paths_in(job)
    from_folder = {key: _relative(Path(path), folder) for key, path in paths.items() if key in typed}
    return {key: path if key in typed else _discreet(Path(path), folder) for key, path in paths.items()}, from_folder


def _discreet(path: Path, folder: Path) -> str:
    """From a folder that lies elsewhere, the way would spell out the folders above the working one."""
    here = Path.cwd()
    shared = next((above for above in (path, *path.parents) if here.is_relative_to(above)), None)
    if shared is None or shared == shared.parent:
        return _relative(path, folder) if folder.is_relative_to(path.parent) else f"./{path.name}"
    return _relative(path, folder if folder.is_relative_to(shared) else here)


def _relative(path: Path, start: Path) -> str:
    way = Path(os.path.relpath(path, start)).as_posix() if path.anchor == start.anchor else path.name
    return way if way.startswith("../") else f"./{way}"


def found_paths(
    job: Job, from_folder: Mapping[str, str], folder: Path, beside: Callable[[], Mapping[str, str]]
) -> dict[str, str]:
    """Each path of a snapshot's job as the first place that exists. `beside` gives those of the folder's job.yaml."""

    def places(key: str, path: str) -> Iterator[str]:
        way = from_folder.get(key, path)
        if Path(path).is_absolute():
            yield path
        elif (written := beside().get(key)) and Path(path).name in (Path(written).name, "", ".."):
            yield written
        yield os.path.normpath(folder.resolve() / way)
        yield os.path.normpath(Path.cwd() / way)
        yield str(Path.cwd().joinpath(*(part for part in Path(way).parts if part != "..")))

    def found(key: str, path: str) -> str:
        return next((place for place in places(key, path) if not is_lost(place)), None) or next(places(key, path))

    return {key: found(key, path) for key, path in paths_in(job).items()}

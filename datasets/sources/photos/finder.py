"""Finding the files that a list names, as it spells them: from another folder, without an ending, in another case."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from singa.datasets.sources.folders import contents, readable
from singa.datasets.sources.photos.walker import named_like_photo
from singa.engine.errors import UserError

_PROBED_NAMES = 20


class Finder:
    def __init__(self) -> None:
        self._spellings = cache(_spellings)

    def stored(self, root: Path, name: str) -> str | None:
        """The file's own path from `root`. macOS keeps accents as separate characters, and ignores letter case."""
        name = name.replace("\\", "/")
        if os.path.isfile(root / name):  # noqa: PTH113  Path's raises on long names.
            return name
        found = ["/"] if name.startswith("/") else []
        for step in filter(None, name.split("/")):
            own = step if step in (".", "..") else self._spellings(root.joinpath(*found)).get(_loose(step))
            if own is None:
                return None
            found.append(own)
        return Path(*found).as_posix() if os.path.isfile(root.joinpath(*found)) else None  # noqa: PTH113

    def root(self, path: Path, names: Sequence[str]) -> Path | None:
        """The folder that a list's paths start from: its own, else the one beside it that holds the most of them."""
        beside = sorted(contents(path.parent)[0], key=lambda name: name != path.stem)

        def found(folder: Path) -> int:
            return sum(self.stored(folder, name) is not None for name in names[:_PROBED_NAMES])

        if found(path.parent):
            return path.parent
        counts = {path.parent / name: found(path.parent / name) for name in beside}
        best = [folder for folder, count in counts.items() if count and count == max(counts.values())]
        if len(best) > 1 and best[0].name != path.stem:
            raise UserError(
                f"{path} may mean the photos in {best[0]} or in {best[1]}. Start each path with its folder."
            )
        return best[0] if best else None


def _loose(name: str) -> str:
    return readable(name).casefold()


def _spellings(folder: Path) -> dict[str, str | None]:
    """Each entry by its loose name, and each photo by that without its ending. `None` where two would fit."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except (OSError, ValueError):
        return {}
    spellings: dict[str, str | None] = {}
    for name in filter(named_like_photo, names):
        stem = _loose(name.rpartition(".")[0])
        spellings[stem] = None if stem in spellings else name
    whole: dict[str, str | None] = {}
    for name in names:
        whole[_loose(name)] = None if _loose(name) in whole else name
    return spellings | whole

"""Each built-in set as one `.npz` under SINGA_HOME, in the layout that training uses.

The file appears by a rename, so it is whole or absent, and every load verifies its CRCs.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from singa.datasets.examples import SplitName
from singa.datasets.sources.arrays.archive import BadArchive, open_archive
from singa.datasets.sources.builtin.catalogue import BuiltinSet, Progress
from singa.datasets.sources.builtin.formats import parse
from singa.engine.arrays import Array
from singa.engine.errors import RunError
from singa.engine.files import exclusive, leftovers, replacing
from singa.engine.home import singa_home

log = logging.getLogger(__name__)


class Stored(NamedTuple):
    pictures: Array
    labels: Array
    checksum: str


def path_of(chosen: BuiltinSet) -> Path:
    folder = Path(__file__).parent if chosen.format == "shipped" else singa_home() / "datasets"
    return folder / f"{chosen.name}.npz"


def load(chosen: BuiltinSet, progress: Progress | None = None) -> dict[SplitName, Stored]:
    """The set's splits, downloaded first if they are missing or damaged."""
    if chosen.format != "shipped":
        if (splits := _read_if_sound(chosen)) is not None:
            return splits
        install(chosen, progress=progress)
    return _read(chosen)


def install(
    chosen: BuiltinSet, mirror: str | None = None, copy: Path | None = None, progress: Progress | None = None
) -> bool:
    """Fills the cache from the mirrors, from `mirror` or from a local `copy`. False if it was in order already."""
    from singa.datasets.sources.builtin.archives import members_of_copy
    from singa.datasets.sources.builtin.mirrors import fetch_members

    if _read_if_sound(chosen) is not None:
        return False
    path = path_of(chosen)
    with _only_writer(path):
        if _read_if_sound(chosen) is not None:  # The process that held the lock has done the work.
            return False
        if path.exists():
            log.warning("%s is damaged, so it is being replaced.", path)
        found = members_of_copy(chosen, copy) if copy else fetch_members(chosen, mirror, path.parent, progress)
        arrays = parse(chosen, [found.pop(member) for member in chosen.members])
        with replacing(path) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    return True


def _read(chosen: BuiltinSet) -> dict[SplitName, Stored]:
    counts: dict[SplitName, int] = {"train": chosen.train_count, "test": chosen.test_count}
    splits = {}
    with open_archive(path_of(chosen)) as archive:
        for split, count in counts.items():
            names = f"x_{split}", f"y_{split}"
            if not set(names) <= set(archive.names):
                raise ValueError(f"it lacks the {split} split")
            pictures, labels = map(archive.read, names)
            if (pictures.shape, labels.shape) != ((count, *chosen.shape), (count,)) or pictures.dtype != np.uint8:
                raise ValueError(f"it does not hold {chosen.name}")
            splits[split] = Stored(pictures, labels.astype(np.int32), "+".join(map(archive.checksum, names)))
    return splits


def _read_if_sound(chosen: BuiltinSet) -> dict[SplitName, Stored] | None:
    try:
        return _read(chosen)
    except BadArchive:
        return None


@contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    """Waits for any other writer of `path`. Without locks each downloads, and the rename keeps the file whole."""

    def announce() -> None:
        log.info("Waiting for another process that is fetching %s.", path.stem)

    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            is_alone = held.enter_context(exclusive(path.with_name(f".{path.name}.lock"), announce))
        except OSError as error:
            raise RunError(
                f"Could not write in {path.parent}: {error.strerror or error}. Set SINGA_HOME to a folder of your own."
            ) from error
        if is_alone:
            for leftover in leftovers(path):
                leftover.unlink(missing_ok=True)
        yield

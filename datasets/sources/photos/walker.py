"""Finds the photos in a folder, in an order that does not depend on the file system."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from singa.datasets.sources.folders import contents
from singa.datasets.sources.photos.decoder import photo_size
from singa.engine.text import counted, quoted, some

logger = logging.getLogger(__name__)

# HEIC cannot be decoded, but a phone's photos must be named as bad files rather than passed over.
_ENDINGS = "jpg jpeg jpe jfif mpo png webp bmp gif tif tiff ppm pgm pbm pnm jp2 avif heic heif"
_SUFFIXES = tuple(f".{ending}" for ending in _ENDINGS.split())


def named_like_photo(name: str) -> bool:
    return name.rstrip().lower().endswith(_SUFFIXES)


class Walker:
    """Counts the other files that it meets, for one notice at the end."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._ignored: Counter[str] = Counter()

    def photos(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
        """The photos in and below `folder`, as paths from the root."""
        real = folder.resolve()
        if any(parent.is_relative_to(real) for parent in above):  # A link back up would never end.
            return
        folders, files = contents(folder)
        prefix = "".join(part + os.sep for part in folder.relative_to(self.root).parts)
        for name in files:
            if named_like_photo(name) or photo_size(str(folder / name)):
                yield prefix + name
            else:
                self._ignored[Path(name).suffix.lower()] += 1
        for name in folders:
            yield from self.photos(folder / name, (*above, real))

    def report(self) -> None:
        if self._ignored:
            kinds = (f"{n:,} {quoted(end) if end else 'without extension'}" for end, n in self._ignored.most_common())
            files = counted(self._ignored.total(), "file")
            logger.info("%s: besides the photos, ignored %s (%s).", self.root, files, some(kinds, 10))

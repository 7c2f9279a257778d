"""Decodes photos on demand, and keeps as many as a fixed budget allows."""

import math
import os

import numpy as np
from PIL import Image

from singa.datasets.prefetch import map_in_threads
from singa.datasets.resize_rule import ResizeRule
from singa.datasets.samples import Region, Samples
from singa.datasets.sources.photos.decoder import BadPhoto, decode, pixels
from singa.datasets.sources.photos.index import PathIndex
from singa.engine.arrays import Array
from singa.engine.errors import RunError, UserError

_CACHE_MEGABYTES = 512


def cache_budget() -> int:
    """In bytes."""
    chosen = os.environ.get("SINGA_PHOTO_CACHE_MB", "").strip() or str(_CACHE_MEGABYTES)
    if not chosen.isdecimal():
        raise UserError(f"SINGA_PHOTO_CACHE_MB is {chosen!r}. Set it to a whole number of megabytes, or unset it.")
    return int(chosen) * 2**20


class PhotoSamples(Samples):
    """The first photos are kept for good. Under shuffling, evicting some for others would gain no hits."""

    dtype = "uint8"

    def __init__(self, paths: PathIndex, rule: ResizeRule, budget: int) -> None:
        self.paths, self.rule, self.shape = paths, rule, rule.shape
        room = min(len(paths), budget // math.prod(self.shape))
        self._cache = np.empty((room, *self.shape), np.uint8)
        self._cached = np.zeros(room, bool)

    @property
    def cache_bytes(self) -> int:
        return self._cache.nbytes

    def read(self, index: int) -> Array:
        """As `load`, but a bad file raises `BadPhoto`."""
        if index >= len(self._cache):
            return pixels(self.paths[index], self.rule)
        # Two threads may both fill a place, but with the same bytes, and the flag is set only afterwards.
        if not self._cached[index]:
            self._cache[index] = pixels(self.paths[index], self.rule)
            self._cached[index] = True
        sample: Array = self._cache[index]
        return sample

    def check(self, index: int) -> None:
        """Raises `BadPhoto`. One that will not be kept is not brought to its full size."""
        if index < len(self._cache):
            self.read(index)
        else:
            decode(self.paths[index], self.rule.model_copy(update={"height": 8, "width": 8, "publisher": None}))

    def load(self, index: int) -> Array:
        try:
            return self.read(index)
        except BadPhoto as error:
            raise self._went_bad(index, error) from error

    def array(self) -> Array | None:
        if len(self._cache) < len(self.paths):
            return None
        for _ in map_in_threads(self.load, np.flatnonzero(~self._cached).tolist()):
            pass
        return self._cache

    def picture(self, index: int, region: Region | None = None) -> Image.Image:
        if region is None:
            return super().picture(index)
        try:
            return decode(self.paths[index], self.rule, region)
        except BadPhoto as error:
            raise self._went_bad(index, error) from error

    def keep(self, rows: list[int]) -> None:
        """Drops all but these rows, given in rising order, and keeps what was decoded of them."""
        self.paths = self.paths.take(rows)
        cache, cached = self._cache, self._cached
        self._cache = cache[: len(rows)]
        self._cached = np.zeros(len(self._cache), bool)
        for place, row in enumerate(rows):
            if row < len(cached) and cached[row]:
                self._cache[place], self._cached[place] = cache[row], True

    def _went_bad(self, index: int, error: BadPhoto) -> RunError:
        return RunError(f"{self.paths[index]} was sound when it was checked, but cannot be read now: {error}.")

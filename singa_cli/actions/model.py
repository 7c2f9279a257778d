"""A net that stays loaded, for programs that ask it again and again."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from singa.datasets.examples import Examples
from singa.datasets.pipeline import in_memory
from singa.datasets.pipeline.unlabelled import Piece, piece_of, typed_texts
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.sources.base import Request
from singa.datasets.sources.choice import PICTURE_ENDINGS
from singa.datasets.sources.photos.decoder import Photo
from singa.datasets.tables import frames
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import every
from singa.engine.trainer.generator import Sampler
from singa_cli.actions.arguments import checked
from singa_cli.actions.generate import generate
from singa_cli.actions.predict import Block, LoadedNets
from singa_cli.store.given_data import write_csv
from singa_cli.training.writing import KeptGenerator

_PHOTOS_AT_ONCE = 64


class Item(dict[str, Any]):
    """One item of a command's `--json`. Its keys are also attributes."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"This item has no {key!r}, only {every(list(self))}.")
        return self[key]


class LoadedModel:
    """Any thread may use it. It compiles at its first use, and again only for a batch of quite another size."""

    def __init__(self, snapshot: Path, device: str | None) -> None:
        self._loaded, self._generator = LoadedNets(snapshot, device), KeptGenerator()
        forms = [(net.job.data, net.metadata.preprocessing) for net in self._loaded.nets]
        self._requests = [(Request(spec, data, needs_targets=False), data) for spec, data in forms]
        spec, self._data = forms[0]
        self._columns = [name for one in self._data.inputs for name in one.column_names]
        self._reads_table = bool(self._columns or self._data.tokens) and not spec.source.lower().endswith(".npz")

    @checked
    def predict(self, inputs: object, *, top: int | None = None) -> list[Item]:
        """An item for each sample. For a net that reads text, a string is a text, and a file needs a `Path`."""
        predictions = (one for block in self._blocks(inputs, top, embed=False) for one in block)
        return [
            Item(one.document() if one.mask is None else one.document() | {"mask": one.mask}) for one in predictions
        ]

    @checked
    def embed(self, inputs: object) -> Array:
        """A row for each sample."""
        blocks = [block.embeddings for block in self._blocks(inputs, None, embed=True) if block.embeddings is not None]
        return np.concatenate(blocks) if blocks else np.zeros((0, 0), np.float32)

    @checked
    def generate(
        self,
        prompt: str = "",
        *,
        length: int = 200,
        temperature: float = 0.8,
        top_k: int | None = None,
        top_p: float | None = None,
        count: int = 1,
        seed: int | None = None,
        chat: bool | None = None,
    ) -> list[Item]:
        """Each item has a `text` and its `tokens`, or a `picture`."""
        net, sampler = self._loaded.nets[0], Sampler(temperature, top_k, top_p)
        with self._loaded.lock:
            made = generate(net, prompt, length, sampler, count, seed, chat, self._loaded.device, kept=self._generator)
            return [Item({key: value for key, value in vars(one).items() if value is not None}) for one in made]

    def _blocks(self, given: Any, top: int | None, embed: bool) -> Iterator[Block]:
        loaded = self._loaded
        loaded.check(top, embed)

        def of(examples: Callable[[Request, Preprocessing], Examples]) -> Iterator[Block]:
            pieces = [piece_of(examples(request, data), request, data) for request, data in self._requests]
            return loaded.of_pieces(pieces, top, embed)

        kind, given = self._sorted(given)
        if kind == "paths":
            yield from loaded.blocks(list(map(os.fspath, given)), (), top, embed) if len(given) else ()
        elif kind == "texts":
            yield from of(lambda _, data: typed_texts(given, data))
        elif kind == "arrays":
            yield from of(lambda request, _: in_memory.of_arrays(given, request))
        elif kind == "pictures":
            for start in range(0, len(given), _PHOTOS_AT_ONCE):
                photos = list(map(in_memory.as_photo, given[start : start + _PHOTOS_AT_ONCE]))
                names = [one if isinstance(one, str) else f"picture:{at}" for at, one in enumerate(photos, start)]
                yield from (
                    map(loaded.mask, photos, names) if loaded.makes_masks else of(partial(_of_photos, photos, names))
                )
        elif all(splits := [in_memory.plain_rows(given, data) for _, data in self._requests]):
            yield from loaded.of_pieces([Piece(split, {}) for split in splits if split], top, embed)
        elif self._data.inputs[0].has_pixels:
            with tempfile.TemporaryDirectory(prefix="singa-") as folder:
                with (path := Path(folder, "table.csv")).open("wb") as file:
                    write_csv(given, file)
                yield from loaded.blocks([str(path)], (), top, embed)
        elif any(given.values()):
            yield from of(lambda request, _: in_memory.of_table(given, request))

    def _sorted(self, given: Any) -> tuple[Literal["paths", "texts", "arrays", "pictures", "table"], Any]:
        if self._requests[0][0].is_forecast:
            given = frames.as_frame(given)
        first, has_names = self._data.inputs[0], isinstance(given, Mapping) or frames.is_frame(given)
        lists_photos = first.has_pixels and frames.is_frame(given)
        if lists_photos or (self._reads_table and (has_names or frames.is_rows(given, self._columns))):
            return "table", frames.cells_of(given)
        if frames.has_named_columns(given):
            raise UserError(
                "This net was trained on arrays, whose columns have no names. Give an array in their order."
            )
        if has_names:
            return "arrays", given if isinstance(given, Mapping) else in_memory.as_array("inputs", given)
        if isinstance(given, str | os.PathLike | Image.Image):
            given = [given]
        elif hasattr(given, "__array__"):
            given = np.asarray(given)
            given = [given] if self._is_photo(given) else given.tolist() if given.dtype.kind in "UO" else given
        if not isinstance(given, list | tuple | np.ndarray) or not getattr(given, "ndim", 1):
            raise UserError(f"The inputs are paths, a table, arrays, pictures or texts, not a {type(given).__name__}.")
        has_texts = self._data.tokens and any(isinstance(one, str) for one in given)
        if has_texts and all(isinstance(one, str) or not frames.text_of(one) for one in given):  # Some may be missing.
            return "texts", list(map(frames.text_of, given))
        if len(given) and first.has_pixels and all(map(self._is_photo, given)):
            return "pictures", given
        if all(isinstance(one, str | os.PathLike) for one in given):
            return "paths", given
        if self._reads_table and self._columns:
            raise UserError(f"This net reads the columns {every(self._columns)} by name. Give a table or a mapping.")
        if self._loaded.makes_masks:
            raise UserError("This net reads pictures: paths, PIL's, or (H, W, C) arrays of bytes.")
        return "arrays", in_memory.as_array("inputs", given)

    def _is_photo(self, item: object) -> bool:
        """An array is one only for a net that was trained on photos. Otherwise it is a sample as training had them."""
        if isinstance(item, str | os.PathLike):
            return os.fspath(item).lower().endswith(PICTURE_ENDINGS) and Path(item).is_file()
        takes_photos = getattr(self._data.inputs[0], "resize", None) is not None
        return isinstance(item, Image.Image) or (
            takes_photos and isinstance(item, np.ndarray) and in_memory.is_picture(item)
        )


def _of_photos(photos: Sequence[Photo], names: Sequence[str], _: Request, data: Preprocessing) -> Examples:
    return in_memory.of_photos(photos, names, data)

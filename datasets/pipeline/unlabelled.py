"""Opening what a net is to predict. A large table comes piece by piece."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from singa.datasets.examples import Examples, Texts
from singa.datasets.pipeline.split import Split, join
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.sources.base import Request
from singa.datasets.sources.builtin import Progress
from singa.datasets.sources.choice import may_be_photo, recognised, unreadable
from singa.datasets.spec import DataSpec
from singa.datasets.tables.text import tidy
from singa.engine.errors import UserError
from singa.engine.text import every


class Piece(NamedTuple):
    split: Split
    kept: dict[str, list[str]]
    """The cells to copy to the predictions, by column."""


def open_inputs(
    paths: Sequence[str],
    spec: DataSpec,
    known: Preprocessing,
    progress: Progress | None = None,
    texts: Sequence[str] = (),
    kept: Sequence[str] = (),
) -> Iterator[Piece]:
    """Every sample of the inputs and then `texts`, without labels. A built-in set gives its test split.

    The start of each input is read at once, so that most mistakes show before the first answer.
    """
    request = Request(spec, known, needs_targets=False, progress=progress, kept=kept)
    sources, streams = {path: recognised(path, request) for path in paths}, list[Iterator[Examples]]()
    for source, group in groupby(paths, sources.__getitem__):
        files = list(map(Path, group))
        streams += (
            [iter(source.inputs_to_predict(request)) for _ in files]
            if source
            else [iter([_single_photos(files, request)])]
        )
    streams += [iter([typed_texts(texts, known)])] if texts else []
    pieces = [(piece_of(part, request, known) for part in stream if len(part)) for stream in streams]
    starts = [list(islice(own, 2)) for own in pieces]
    if not any(starts):
        raise UserError("The inputs hold no samples.")
    if max(map(len, starts)) > 1:
        return chain.from_iterable(map(chain, map(iter, starts), pieces))
    whole = list(chain(*starts))
    cells = {name: [cell for piece in whole for cell in piece.kept[name]] for name in whole[0].kept}
    return iter([Piece(join([piece.split for piece in whole]), cells)])


def piece_of(examples: Examples, request: Request, known: Preprocessing) -> Piece:
    columns = examples.cells.sheet.kept if examples.cells else ()
    if request.kept and not columns:
        raise UserError(f"--keep copies a table's columns, and {examples.where(0)} has none.")
    split = Split("inputs", known.samples(examples), len(examples), np.arange(len(examples)), {}, examples.where)
    names = [*request.kept, *(column.name for column in columns[len(request.kept) :])]
    return Piece(split, {name: column.cells() for name, column in zip(names, columns, strict=False)})


def typed_texts(texts: Sequence[str], known: Preprocessing) -> Examples:
    if known.tokens is None:
        raise UserError("This net reads no text. Leave out --text.")
    if len(known.inputs) > 1:
        columns = every([name for one in known.inputs for name in one.column_names])
        raise UserError(f"This net reads more than text. Give a table with {columns}.")
    # A table's cells were tidied for training.
    column = Texts("text", list(map(tidy, texts)) if known.tokens.columns else texts)
    return Examples(len(texts), texts.__getitem__, [column], [], "")


def _single_photos(paths: list[Path], request: Request) -> Examples:
    from singa.datasets.sources.photos.reader import loose_photos

    for path in paths:
        if not may_be_photo(path):
            raise unreadable(path)
    return loose_photos(paths, request)

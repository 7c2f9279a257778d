"""A language model's data: one long text, whose end is held out. Its tokens are kept on disk and mapped."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from singa.datasets.examples import digest
from singa.datasets.inputs import Tokens
from singa.datasets.inputs.tokens import require_plain
from singa.datasets.pipeline.split import Split
from singa.datasets.prefetch import Work
from singa.datasets.preprocessing import Preprocessing, next_tokens
from singa.datasets.samples import Samples
from singa.datasets.sources.base import END_OF_TEXT, Request
from singa.datasets.sources.choice import source_at
from singa.datasets.spec import MOST_TOKENS, USUAL_SHARE
from singa.datasets.tokenizers import ByCharacters, learned_vocabulary
from singa.datasets.vocabularies import Vocabulary
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.home import singa_home
from singa.engine.memos import Memo
from singa.engine.parts import describe
from singa.engine.text import counted

logger = logging.getLogger(__name__)

USUAL_WINDOW = 64
MOST_HELD_CHARACTERS = 2_000_000
"""Of each split that is left at `auto`. More would only make evaluation slow."""
_PIECE = 2**16
_LAST_GAP = re.compile(r"(?s).*\S(?=\s)")


@dataclass(frozen=True)
class Corpus:
    """Some stretch of a source's characters."""

    location: str
    read: Callable[[], Iterator[str]]
    digest: str
    span: range

    @classmethod
    def at(cls, location: str, request: Request) -> "Corpus":
        read, state, count = source_at(location, request).documents(request), hashlib.sha256(), 0
        for piece in read():
            state.update(piece.encode(errors="replace"))
            count += len(piece)
        return cls(location, read, state.hexdigest(), range(count))

    @property
    def identity(self) -> list[object]:
        return [self.digest, self.span.start, self.span.stop]

    def pieces(self, separator: str) -> Iterator[str]:
        """They end where words do, so that cutting the text changes no token."""
        place, held = 0, ""
        for piece in self.read():
            held += piece[max(0, self.span.start - place) : self.span.stop - place]
            if len(held) >= _PIECE:
                end = gap.end() if (gap := _LAST_GAP.match(held)) else len(held)
                yield held[:end].replace(END_OF_TEXT, separator)
                held = held[end:]
            if (place := place + len(piece)) >= self.span.stop:
                break
        yield held.replace(END_OF_TEXT, separator)

    def tokens(self, vocabulary: Vocabulary) -> Array:
        """Followed by `MOST_TOKENS` of padding, so that a last window can be whole."""
        dtype = "<i2" if vocabulary.size < 2**15 else "<i4"
        path = singa_home() / "tokens" / f"{digest([*self.identity, describe(vocabulary)])}.bin"
        if not path.is_file():
            if len(self.span) > 50_000_000:
                logger.info("Cutting %s into tokens. They are kept for later runs.", self.location)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            pieces = self.pieces(vocabulary.separator)
            with replacing(path) as file:
                while texts := list(islice(pieces, 16)):
                    file.writelines(tokens.astype(dtype).tobytes() for tokens in vocabulary.encode(texts))
                file.write(np.full(MOST_TOKENS, -1, dtype).tobytes())
        return np.asarray(np.memmap(path, dtype, "r"))


class _WindowSamples(Samples):
    def __init__(self, windows: Array) -> None:
        self._windows, self.shape, self.dtype = windows, windows.shape[1:], "float32"

    def load(self, index: int) -> Array:
        return np.asarray(self._windows[index], np.float32)

    def filling(self, batch: Array, rows: Array) -> list[Work]:
        return [lambda: np.copyto(batch, self._windows[rows])]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Windows(Split):
    """Windows that follow each other."""

    every_window: Array

    @classmethod
    def of(cls, name: str, corpus: Corpus, tokens: Tokens) -> "_Windows":
        stored, length = corpus.tokens(tokens.vocabulary), tokens.length
        total = len(stored) - MOST_TOKENS
        count = (total - 1) // length if name == "train" else -(-(total - 1) // length)
        if count < 1:
            part = f"The {name} part of {corpus.location}" if name != "all" else corpus.location
            need = (
                f"One window needs {length + 1:,}: lower data.length"
                if name == "train"
                else "It needs 2: hold out more"
            )
            raise UserError(f"{part} has {counted(total, 'token')}. {need}, or give more text.", ("data", "source"))

        def where(index: int) -> str:
            return f"{corpus.location}, {name} window {index + 1}"

        windows, rows = sliding_window_view(stored, length), np.arange(count, dtype=np.int32)
        return cls(
            name, {tokens.name: _WindowSamples(windows)}, count, rows, {}, where, every_window=windows
        ).from_token(0)

    def from_token(self, start: int) -> "_Windows":
        length = self.every_window.shape[1]
        inputs, targets = (self.every_window[first::length][: len(self)] for first in (start, start + 1))
        return replace(self, samples=dict.fromkeys(self.samples, _WindowSamples(inputs)), targets={"next": targets})

    def for_epoch(self, random: np.random.Generator) -> Split:
        """The windows start elsewhere in each epoch, so that a token is seen with more and with less before it."""
        return self.from_token(int(random.integers(self.every_window.shape[1])))


def open_corpus(request: Request) -> tuple[Preprocessing, dict[str, Split], str]:
    """What the net reads and says, the splits by name, and their fingerprint."""
    spec, known = request.spec, request.known
    require_plain(spec)
    for key in ("target", "classes", "balance", "split_column", "split_seed"):
        if getattr(spec, key):
            key = key.replace("column", "by")
            raise UserError(
                f"A language model predicts its own text, whose end is held out. Remove `{key}`.", ("data", key)
            )
    parts = _parts(Corpus.at(spec.source, request), request)
    tokens = (known and known.tokens) or _learned_tokens(parts["train"], request)
    splits: dict[str, Split] = {name: _Windows.of(name, part, tokens) for name, part in parts.items()}
    data = known or Preprocessing(
        inputs=[tokens], targets=[next_tokens(tokens).with_usual(splits["train"].targets["next"])]
    )
    return data, splits, digest([part.identity for part in parts.values()])


def whole_corpus(location: str, request: Request) -> Split:
    assert request.known is not None and request.known.tokens is not None
    return _Windows.of("all", Corpus.at(location, request), request.known.tokens)


def _parts(whole: Corpus, request: Request) -> dict[str, Corpus]:
    total, sizes, apart = len(whole.span), {}, {}
    for name in ("validation", "test"):
        setting = getattr(request.spec, name)
        if setting == "auto":
            sizes[name] = min(round(USUAL_SHARE * total), MOST_HELD_CHARACTERS)
        elif not isinstance(setting, str):
            sizes |= {name: total - int((1 - setting) * total)} if setting else {}
        elif setting != "none":
            apart[name] = Corpus.at(setting, request)
            if apart[name].digest == whole.digest:
                raise UserError(f"{setting} is the training text. Give other text, or a share.", ("data", name))
    sizes = {"train": total - sum(sizes.values())} | sizes
    spans = (range(*ends) for ends in pairwise([0, *accumulate(sizes.values())]))
    return {name: replace(whole, span=span) for name, span in zip(sizes, spans, strict=True)} | apart


def _learned_tokens(train: Corpus, request: Request) -> Tokens:
    spec = request.spec
    if before := next(
        (one for one in (request.earlier.inputs if request.earlier else ()) if isinstance(one, Tokens)), None
    ):
        before.check_inherited(spec)
        length = spec.length or (min(before.limit, 4 * USUAL_WINDOW) if before.limit else before.length)
        return Tokens.of(before.vocabulary, length, limit=before.limit, keeps_end=True)
    return Tokens.of(_vocabulary(train, request), spec.length or USUAL_WINDOW, keeps_end=True)


def _vocabulary(train: Corpus, request: Request) -> Vocabulary:
    chosen = request.spec.tokenizer or ByCharacters()
    if isinstance(chosen, str):
        return learned_vocabulary(chosen, ())
    memo = Memo("tokens", f"{digest([*train.identity, describe(chosen)])}.json")
    with suppress(ValueError):
        return Vocabulary.model_validate(json.loads(memo.read()))
    vocabulary = chosen.learn(train.pieces("\n"))
    (singa_home() / "tokens").mkdir(mode=0o700, parents=True, exist_ok=True)
    memo.write(json.dumps(describe(vocabulary)).encode())
    return vocabulary

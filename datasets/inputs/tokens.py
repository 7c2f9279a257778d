"""Text as a row of token numbers, with −1 for the padding at its end."""

import logging
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from singa.datasets.examples import InputColumn, Texts, TokenColumn, TokenRows, Where
from singa.datasets.inputs.base import Input, Shown
from singa.datasets.samples import ArraySamples, Samples
from singa.datasets.spec import MOST_TOKENS, DataSpec
from singa.datasets.tokenizers import ByWords, learned_vocabulary
from singa.datasets.vocabularies import Numbered, Vocabulary
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.ops.feeding import Border
from singa.engine.parts import Count, describe
from singa.engine.randomness import generator
from singa.engine.text import counted, every

logger = logging.getLogger(__name__)

USUAL_LENGTH = 256
_LADDER = sorted(size << power for size in (8, 10, 12, 14) for power in range(13))
_LEAST_SHARE = 0.05
"""Of the training samples, for a length to get a graph of its own."""
_TEXTS_AT_ONCE = 1024
_MOST_SHOWN_CHARACTERS = 300


class Tokens(Input, type="tokens"):
    """Whole numbers, which float32 holds exactly."""

    reads = TokenColumn

    vocabulary: Vocabulary
    columns: tuple[str, ...] = ()
    buckets: tuple[Count, ...] = ()
    """The shorter lengths that have a graph of their own."""
    limit: Count | None = None
    """The most tokens that pretrained weights can take."""
    keeps_end: bool = False
    """A language model goes on from the end of a text, so that is what it gets of a long one."""

    @classmethod
    def of(cls, vocabulary: Vocabulary, length: int, name: str = "text", **own: Any) -> Self:
        shapes: dict[str, Any] = {"stored_shape": (length,), "sample_shape": (length,), "stored_type": "float32"}
        return cls(name=name, vocabulary=vocabulary, divisor=1, mean=(0,), std=(1,), **shapes, **own)

    @property
    def length(self) -> int:
        return self.sample_shape[0]

    @property
    def vocabulary_size(self) -> int:
        return self.vocabulary.size

    @property
    def shorter_lengths(self) -> Sequence[int]:
        return self.buckets

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return isinstance(column, TokenColumn)

    @classmethod
    def learn(cls, column: Texts | TokenRows, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples]:
        if isinstance(column, Texts):
            vocabulary = learned_vocabulary(spec.tokenizer or ByWords(), column.take(rows).texts)
        else:
            vocabulary = Numbered(count=int(column.tokens.max(initial=0)) + 1)
        return cls._fitted(vocabulary, None, 0, column, rows, spec)

    def carried(
        self, column: Texts | TokenRows, rows: Array, spec: DataSpec, where: Where, is_first: bool
    ) -> tuple[Self, Samples]:
        self.check_inherited(spec)
        return self._fitted(self.vocabulary, self.limit, 0 if self.limit else self.length, column, rows, spec)

    def check_inherited(self, spec: DataSpec) -> None:
        if spec.tokenizer is not None and self.limit:
            raise UserError("A pretrained model brings its own tokenizer. Remove this key.", ("data", "tokenizer"))
        if self.limit and (spec.length or 0) > self.limit:
            raise UserError(f"The model takes at most {self.limit:,} tokens. Lower this.", ("data", "length"))

    @classmethod
    def _fitted(
        cls,
        vocabulary: Vocabulary,
        limit: int | None,
        earlier: int,
        column: Texts | TokenRows,
        rows: Array,
        spec: DataSpec,
    ) -> tuple[Self, Samples]:
        """`earlier` is the length that the weights were trained with, if they are ours."""
        require_plain(spec)
        own = USUAL_LENGTH if isinstance(column, Texts) else min(column.tokens.shape[1], MOST_TOKENS)
        given = spec.length or earlier
        tokens, cut = _encoded(vocabulary, column, given or min(own, limit or own), keeps_end=False)
        lengths = np.count_nonzero(tokens >= 0, axis=1)
        if not lengths[rows].any():
            raise UserError(f"Every training sample's {column.name} is empty.")
        if not given and isinstance(column, Texts):
            tokens = np.ascontiguousarray(tokens[:, : -(-int(lengths[rows].max()) // 8) * 8])
            if longer := np.flatnonzero(lengths > tokens.shape[1]).tolist():
                tokens[longer] = _encoded(vocabulary, column.take(np.array(longer)), tokens.shape[1], False)[0]
                cut = len(longer)
        _tell_of_cuts(cut, tokens)
        _require_known(tokens, vocabulary, lambda row: f"Sample {row}")
        fields = {
            "columns": tuple(column.columns),
            "buckets": buckets_for(lengths[rows], tokens.shape[1]),
            "limit": limit,
        }
        return cls.of(vocabulary, tokens.shape[1], column.name, **fields), ArraySamples(tokens)

    def samples(self, column: Texts | TokenRows, where: Where) -> Samples:
        tokens, cut = _encoded(self.vocabulary, column, self.length, self.keeps_end)
        _tell_of_cuts(cut, tokens)
        _require_known(tokens, self.vocabulary, where)
        return ArraySamples(tokens)

    @property
    def column_names(self) -> list[str]:
        return list(self.columns)

    def lack(self, place: str) -> UserError:
        kinds = f"a table with {every(self.columns)}, " * bool(self.columns)
        return UserError(f"The net reads text, and {place} has none. Give {kinds}.txt files or --text.")

    def photo_rule(self, place: str) -> Any:
        raise self.lack(place)

    def with_moments(self, mean: Sequence[float], std: Sequence[float]) -> Self:
        return self

    def scale_and_shift(self) -> tuple[Array, Array]:
        return np.ones(self.length), np.zeros(self.length)

    def enter(self, graph: Graph, store: Value, placements: Value, border: Border, dtype: DataType) -> Value:
        return super().enter(graph, store, placements, border, "float32")

    def example(self, count: int) -> Array:
        return generator(0, "samples").integers(self.vocabulary_size, size=(count, self.length)).astype(np.float32)

    def shown(self, samples: Array) -> Shown:
        texts = (self.vocabulary.decode(row[row >= 0].astype(int).tolist()) for row in samples)
        most = _MOST_SHOWN_CHARACTERS
        return Shown(cells={self.name: [text[:most] + "…" * (len(text) > most) for text in texts]})

    def export_facts(self) -> dict[str, Any]:
        return {"input": "Token numbers, with -1 for padding at the end.", "tokenizer": describe(self.vocabulary)}


def require_plain(spec: DataSpec) -> None:
    """Refuses the keys that would change token numbers as if they were amounts."""
    if spec.augment:
        raise UserError("Tokens cannot be augmented. Remove this key.", ("data", "augment"))
    if not isinstance(spec.normalize, str):
        raise UserError("Tokens are not normalised. Remove this key.", ("data", "normalize"))


def buckets_for(lengths: Array, longest: int) -> tuple[int, ...]:
    """Each takes a fair share of the samples, and saves a quarter or more against the longest."""
    chosen, covered = [], 0.0
    for size in (size for size in _LADDER if 4 * size <= 3 * longest):
        if (share := float((lengths <= size).mean())) - covered >= _LEAST_SHARE or covered < 0.99 <= share:
            chosen.append(size)
            covered = share
    return tuple(chosen)


def _encoded(vocabulary: Vocabulary, column: Texts | TokenRows, length: int, keeps_end: bool) -> tuple[Array, int]:
    """The rows, and how many were cut."""
    count, cut = len(column.texts if isinstance(column, Texts) else column.tokens), 0
    tokens = np.full((count, length), -1, np.float32)
    for start in range(0, count, _TEXTS_AT_ONCE):
        if isinstance(column, TokenRows):
            rows = [row[row >= 0] for row in column.tokens[start : start + _TEXTS_AT_ONCE]]
        else:
            texts = column.texts[start : start + _TEXTS_AT_ONCE]
            rows, more = (vocabulary.encode(texts), 0) if keeps_end else vocabulary.framed(texts, length)
            cut += more
        for place, row in enumerate(rows, start):
            tokens[place, : len(row)], cut = row[-length:] if keeps_end else row[:length], cut + (len(row) > length)
    return tokens, cut


def _require_known(tokens: Array, vocabulary: Vocabulary, where: Where) -> None:
    if tokens.max(initial=0) >= vocabulary.size:
        place = tuple(np.argwhere(tokens >= vocabulary.size)[0])
        problem = f"{where(int(place[0]))} has the token {tokens[place]:.0f}"
        raise UserError(f"{problem}, but the net knows only 0 to {vocabulary.size - 1}.")


def _tell_of_cuts(cut: int, tokens: Array) -> None:
    if cut:
        message = "Cut %s of %s to the %s that the net sees (data.length)."
        logger.warning(message, f"{cut:,}", counted(len(tokens), "text"), counted(tokens.shape[1], "token"))

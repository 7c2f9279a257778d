"""How a job asks for text to be cut into tokens. Each is learned from the training text alone."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from singa.datasets.vocabularies import (
    Bytes,
    Characters,
    Subwords,
    Vocabulary,
    Words,
    code_points,
    tokenizers_library,
    words_in,
)
from singa.engine.errors import UserError
from singa.engine.parts import Count, Part

Size = Annotated[int, Field(ge=2, le=2**22)]


class Tokenizer(Part, kind="tokenizer"):
    """How text becomes tokens."""

    @classmethod
    def is_location(cls, text: str) -> bool:
        return text.lower().endswith(".json")

    def learn(self, texts: Iterable[str]) -> Vocabulary:
        raise NotImplementedError


class ByCharacters(Tokenizer, type="characters"):
    """A token for each character of the training text, and one for all others."""

    def learn(self, texts: Iterable[str]) -> Vocabulary:
        is_used = np.zeros(0x110000, bool)
        for text in texts:
            is_used[code_points(text)] = True
        return Characters(alphabet="".join(map(chr, np.flatnonzero(is_used))))


class ByBytes(Tokenizer, type="bytes"):
    """A token for each of the 256 bytes of UTF-8."""

    def learn(self, texts: Iterable[str]) -> Vocabulary:
        return Bytes()


class ByWords(Tokenizer, type="words"):
    """A token for each word or sign, in lower case, and one for all rare ones. Chinese and Japanese go by character."""

    vocabulary: Size = 30_000
    """The most tokens."""
    least_count: Count = 1
    """A word that occurs less often counts as rare."""

    def learn(self, texts: Iterable[str]) -> Vocabulary:
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(words_in(text))
            if len(counts) > 100 * self.vocabulary:  # So that a vast corpus takes bounded memory.
                counts = Counter(dict(counts.most_common(10 * self.vocabulary)))
        ranked = sorted((-count, word) for word, count in counts.items() if count >= self.least_count)
        return Words(words=tuple(word for _, word in ranked[: self.vocabulary - 1]))


class ByPairs(Tokenizer, type="bpe"):
    """Pieces of words, merged from bytes as in GPT-2, so that any text has tokens. It needs the `text` extra."""

    vocabulary: Annotated[Size, Field(ge=256)] = 8000
    """The most tokens."""

    def learn(self, texts: Iterable[str]) -> Vocabulary:
        library = tokenizers_library("The bpe tokenizer")
        tokenizer, by_bytes = library.Tokenizer(library.models.BPE()), library.pre_tokenizers.ByteLevel
        tokenizer.pre_tokenizer, tokenizer.decoder = by_bytes(add_prefix_space=False), library.decoders.ByteLevel()
        trainer = library.trainers.BpeTrainer(
            vocab_size=self.vocabulary, initial_alphabet=by_bytes.alphabet(), show_progress=False
        )
        tokenizer.train_from_iterator(texts, trainer)
        return Subwords.of(tokenizer.to_str(), "The bpe tokenizer")


def learned_vocabulary(chosen: Tokenizer | str, texts: Iterable[str]) -> Vocabulary:
    if isinstance(chosen, Tokenizer):
        return chosen.learn(texts)
    try:
        return Subwords.of(Path(chosen).read_text("utf-8-sig"), chosen)
    except (OSError, UnicodeError, UserError) as error:
        reason = f"Could not read {chosen}: {error.strerror}." if isinstance(error, OSError) else str(error)
        raise UserError(reason, ("data", "tokenizer")) from error

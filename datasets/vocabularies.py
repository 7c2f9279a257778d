"""Tokenizers as they were learned or published. They travel in the snapshot."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict

from singa.engine.arrays import Array
from singa.engine.errors import UserError, import_extra
from singa.engine.parts import Count, Part, Whole

UNKNOWN = "\ufffd"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])+|\S|\n")


class Vocabulary(Part, kind="vocabulary"):
    """Turns text into token numbers, and back."""

    # A later release may add keys without a new snapshot format.
    model_config = ConfigDict(extra="ignore")
    is_named_in_jobs = False

    @property
    def size(self) -> int:
        return len(self.names())

    def names(self) -> Sequence[str]:
        """Of each token."""
        raise NotImplementedError

    def encode(self, texts: Sequence[str]) -> list[Array]:
        raise NotImplementedError

    def framed(self, texts: Sequence[str], length: int) -> tuple[list[Array], int]:
        """As whole samples of at most `length` tokens, with any that mark their ends; and how many were cut."""
        encoded = self.encode(texts)
        return [tokens[:length] for tokens in encoded], sum(len(tokens) > length for tokens in encoded)

    def decode(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError

    @property
    def unwritten(self) -> Sequence[int]:
        """The tokens that stand for no text."""
        return ()

    @property
    def stops(self) -> Sequence[int]:
        """The tokens that end a text."""
        return ()

    @property
    def separator(self) -> str:
        """Goes between the documents of a corpus, and stands for an empty prompt."""
        return "\n"

    def chat(self, prompt: str) -> str | None:
        """The text that puts a user's question, for a model that has learned to answer."""
        return None


def code_points(text: str) -> Array:
    """The same however accents were stored."""
    return np.frombuffer(unicodedata.normalize("NFC", text).encode("utf-32-le", "replace"), "<u4")


def words_in(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


class Characters(Vocabulary, type="characters"):
    """The last token stands for any other character."""

    alphabet: str

    def names(self) -> Sequence[str]:
        return self.alphabet + UNKNOWN

    def encode(self, texts: Sequence[str]) -> list[Array]:
        places = np.full(0x110000, len(self.alphabet), np.int32)
        places[list(map(ord, self.alphabet))] = np.arange(len(self.alphabet))
        return [places[code_points(text)] for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(map(self.names().__getitem__, tokens))

    @property
    def unwritten(self) -> Sequence[int]:
        return [len(self.alphabet)]


class Bytes(Vocabulary, type="bytes"):
    """UTF-8's."""

    def names(self) -> Sequence[str]:
        return [chr(byte) if byte < 128 else f"<{byte:02X}>" for byte in range(256)]

    def encode(self, texts: Sequence[str]) -> list[Array]:
        return [np.frombuffer(text.encode(errors="replace"), np.uint8) for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return bytes(tokens).decode(errors="replace")


class Words(Vocabulary, type="words"):
    """The last token stands for any other word."""

    words: tuple[str, ...]

    def names(self) -> Sequence[str]:
        return (*self.words, UNKNOWN * 2)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    def encode(self, texts: Sequence[str]) -> list[Array]:
        place_of, unknown = self._places.get, len(self.words)
        return [np.array([place_of(word, unknown) for word in words_in(text)], np.int32) for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        words = (self.words[token] if token < len(self.words) else UNKNOWN for token in tokens)
        return re.sub(rf" (?=[\n.,;:!?)'{_UNSPACED}])|(?<=[\n(']) ", "", " ".join(words))

    @property
    def unwritten(self) -> Sequence[int]:
        return [len(self.words)]


class Numbered(Vocabulary, type="numbered"):
    """Tokens that came as numbers, with no text behind them."""

    count: Count

    def names(self) -> Sequence[str]:
        return list(map(str, range(self.count)))

    @property
    def size(self) -> int:
        return self.count

    def encode(self, texts: Sequence[str]) -> list[Array]:
        raise UserError("This net has no tokenizer, so it reads no text. Give it an .npz of token numbers.")

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(map(str, tokens))


def tokenizers_library(purpose: str) -> Any:
    library = import_extra("tokenizers", "text", purpose)
    if not library.__version__.startswith("0."):
        raise UserError(f'{purpose} needs tokenizers below 1.0, not {library.__version__}: pip install "tokenizers<1"')
    return library


@functools.lru_cache(maxsize=2)
def _loaded(definition: str) -> Any:
    tokenizer = tokenizers_library("This net's tokenizer").Tokenizer.from_str(definition)
    tokenizer.no_padding()
    return tokenizer


class Subwords(Vocabulary, type="subwords"):
    """Any of the `tokenizers` library's."""

    definition: str
    """The content of its tokenizer.json."""
    count: Count
    """A model may have rows for more tokens than its tokenizer makes."""
    end_tokens: tuple[Whole, ...] = ()
    settings: dict[str, Any] = {}
    """A published model's tokenizer_config.json."""

    @classmethod
    def of(cls, definition: str, place: str, least_count: int = 0, **published: Any) -> Self:
        try:
            count = max(_loaded(definition).get_vocab().values()) + 1
        except UserError:
            raise
        except Exception as error:  # The library raises nothing narrower.
            raise UserError(f"{place} is no tokenizer.json that can be read: {error}") from error
        return cls(definition=definition, count=max(count, least_count), **published)

    @property
    def size(self) -> int:
        return self.count

    def names(self) -> Sequence[str]:
        known = {token: name for name, token in _loaded(self.definition).get_vocab().items()}
        return [known.get(token, f"<{token}>") for token in range(self.count)]

    def _encodings(self, texts: Sequence[str], length: int | None) -> Any:
        tokenizer = _loaded(self.definition)
        tokenizer.enable_truncation(length) if length else tokenizer.no_truncation()
        sound = [text.encode(errors="replace").decode() for text in texts]
        return tokenizer.encode_batch(sound, add_special_tokens=length is not None)

    def encode(self, texts: Sequence[str]) -> list[Array]:
        return [np.array(encoding.ids, np.int32) for encoding in self._encodings(texts, None)]

    def framed(self, texts: Sequence[str], length: int) -> tuple[list[Array], int]:
        if length <= (marks := _loaded(self.definition).num_special_tokens_to_add(False)):
            raise UserError(f"The tokenizer adds {marks} tokens of its own, so raise this.", ("data", "length"))
        encodings = self._encodings(texts, length)
        return [np.array(one.ids, np.int32) for one in encodings], sum(bool(one.overflowing) for one in encodings)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(_loaded(self.definition).decode(list(tokens)))

    @property
    def unwritten(self) -> Sequence[int]:
        return range(max(_loaded(self.definition).get_vocab().values()) + 1, self.count)

    @property
    def stops(self) -> Sequence[int]:
        return self.end_tokens

    @property
    def separator(self) -> str:
        return (_loaded(self.definition).id_to_token(self.end_tokens[0]) if self.end_tokens else None) or "\n"

    def chat(self, prompt: str) -> str | None:
        if not isinstance(template := self.settings.get("chat_template"), str):
            return None
        # The template is a stranger's program, so it runs in Jinja's sandbox.
        sandbox = import_extra("jinja2.sandbox", "text", "A chat template")
        environment = sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        marks = {key: mark for key, mark in self.settings.items() if key.endswith("_token")}
        marks = {key: mark.get("content") if isinstance(mark, dict) else mark for key, mark in marks.items()}
        messages = [{"role": "user", "content": prompt}]
        try:
            return str(environment.from_string(template).render(messages=messages, add_generation_prompt=True, **marks))
        except Exception as error:  # A template can raise anything.
            raise UserError(f"The model's chat template failed: {error}. Use --plain to go without it.") from error

"""A trained language model's text, from a prompt."""

from collections.abc import Iterator

import numpy as np

from singa.datasets.vocabularies import UNKNOWN, Numbered, Vocabulary
from singa.engine.errors import UserError
from singa.engine.trainer.generator import Generator, Sampler
from singa_cli.training.trained_net import TrainedNet, require_weights

_CONTEXT_TOKENS = 4
"""Decoded again with each new one, as a token's spacing can depend on those before it."""


class KeptGenerator:
    """Serves prompt after prompt, and is compiled anew only for a longer text than any before."""

    def __init__(self) -> None:
        self.generator: Generator | None = None


class Writer:
    def __init__(
        self,
        trained: TrainedNet,
        prompt: str,
        length: int,
        device: str | None,
        chat: bool | None = None,
        kept: KeptGenerator | None = None,
    ) -> None:
        """By default only a published model that has not been tuned here is asked through its chat template."""
        data = trained.metadata.preprocessing
        if data.tokens is None or not data.targets[0].has_positions:
            raise UserError(f"{trained.path} is no language model, so it cannot write. Use `singa predict`.")
        self._vocabulary = vocabulary = data.tokens.vocabulary
        question = vocabulary.chat(prompt) if chat or (chat is None and trained.is_untrained and prompt) else None
        if chat and question is None:
            raise UserError(f"{trained.path} has no chat template. Leave out --chat.")
        self.is_chat = question is not None
        self._prompt = _tokens_of(vocabulary, question or prompt, is_whole=not question)
        generator = kept.generator if kept else None
        if generator is None or not generator.suits(len(self._prompt), length):
            generator = Generator(trained.setup, trained.device(device), len(self._prompt), length, kept is not None)
            require_weights(trained.path, trained.weights, generator.parameters)
            generator.load(trained.weights)
        self._generator, self._length = generator, length
        if kept:
            kept.generator = generator

    def write(self, sampler: Sampler, random: np.random.Generator) -> Iterator[tuple[int, str]]:
        """Each token, with the text that it completes. A character of several tokens comes with its last."""
        vocabulary, told = self._vocabulary, self._prompt[-_CONTEXT_TOKENS:]
        banned, held, unsent = np.array(vocabulary.unwritten, np.int64), list[int](), None

        def fresh() -> str:
            return vocabulary.decode(told + held)[len(vocabulary.decode(told)) :]

        for token in self._generator.tokens(self._prompt, self._length, sampler, random, banned):
            if unsent is not None:
                yield unsent, ""
            if token in vocabulary.stops:
                yield token, fresh()
                return
            held.append(token)
            unsent = token if (text := fresh()).endswith(UNKNOWN) and len(held) < _CONTEXT_TOKENS else None
            if unsent is None:
                yield token, text
                told, held = held if len(held) > 1 else [*told, *held][-_CONTEXT_TOKENS:], []
        if unsent is not None:
            yield unsent, fresh()


def _tokens_of(vocabulary: Vocabulary, prompt: str, is_whole: bool) -> list[int]:
    """A whole text gets any token that the tokenizer puts at a start."""
    if isinstance(vocabulary, Numbered):
        if not all(word.isdecimal() and int(word) < vocabulary.size for word in prompt.split()):
            raise UserError(f"This net has no tokenizer. Give token numbers below {vocabulary.size:,} as the prompt.")
        return list(map(int, prompt.split())) or [0]
    tokens = (vocabulary.framed([prompt], 2**30)[0] if is_whole else vocabulary.encode([prompt]))[0]
    return [int(token) for token in (tokens if len(tokens) else vocabulary.encode([vocabulary.separator])[0])]

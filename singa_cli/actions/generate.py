"""`singa generate` from start to end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.trainer.generator import Sampler
from singa_cli.store.outputs import prepare_output
from singa_cli.training.trained_net import TrainedNet
from singa_cli.training.writing import Writer

MOST_TOKENS = 10**7


@dataclass(frozen=True)
class Generation:
    text: str
    """Without the prompt."""
    tokens: list[int]
    file: Path | None = None


def generate(
    snapshot: Path,
    prompt: str,
    length: int,
    sampler: Sampler,
    count: int = 1,
    seed: int | None = None,
    chat: bool | None = None,
    device: str | None = None,
    output: Path | None = None,
    show: Callable[[str], None] = lambda piece: None,
) -> Iterator[Generation]:
    """`show` gets each text in pieces as it is written, starting with any prompt that it continues."""
    if not (1 <= length <= MOST_TOKENS and count >= 1 and (seed or 0) >= 0):
        raise UserError(f"The length must be from 1 to {MOST_TOKENS:,}, the count at least 1, and the seed at least 0.")
    files = [output / f"sample-{number}.txt" for number in range(1, count + 1)] if output else []
    if taken := [file for file in files if file.exists()]:
        raise UserError(f"{taken[0]} exists already. Choose another folder.")
    writer = Writer(TrainedNet.open(snapshot), prompt, length, device, chat)
    for place in range(count):
        file, start = files[place] if files else None, "" if writer.is_chat else prompt
        if file:
            prepare_output(file, {})
        show(start)
        tokens, pieces = [], []
        for token, piece in writer.write(sampler, np.random.default_rng(None if seed is None else [seed, place])):
            tokens.append(token)
            pieces.append(piece)
            show(piece)
        if file:
            with replacing(file) as stream:
                stream.write((start + "".join(pieces)).encode(errors="replace"))
        yield Generation("".join(pieces), tokens, file)

"""`singa generate` from start to end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.progress import tracked
from singa.engine.text import listing
from singa.engine.trainer.generator import Sampler
from singa_cli.store.outputs import prepare_output
from singa_cli.training.drawing import Drawer, write_png
from singa_cli.training.trained_net import TrainedNet, require_weights
from singa_cli.training.writing import KeptGenerator, Writer

MOST_TOKENS = 10**7


@dataclass(frozen=True)
class Generation:
    text: str | None = None
    """Without the prompt."""
    tokens: list[int] | None = None
    file: Path | None = None
    picture: Array | None = None
    """(H, W, C) bytes, in place of a text."""
    label: str | None = None
    """The class that a conditional net was given."""

    def document(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if value is not None and key != "picture"}


def generate(
    trained: TrainedNet,
    prompt: str,
    length: int,
    sampler: Sampler,
    count: int = 1,
    seed: int | None = None,
    chat: bool | None = None,
    device: str | None = None,
    output: Path | None = None,
    show: Callable[[str], None] = lambda piece: None,
    kept: KeptGenerator | None = None,
) -> Iterator[Generation]:
    """`show` gets each text in pieces as it is written, starting with any prompt that it continues."""
    if not (1 <= length <= MOST_TOKENS and count >= 1 and (seed or 0) >= 0):
        raise UserError(f"The length must be from 1 to {MOST_TOKENS:,}, the count at least 1, and the seed at least 0.")
    ending = "png" if makes_pictures(trained) else "txt"
    files = [output / f"sample-{number}.{ending}" for number in range(1, count + 1)] if output else []
    if taken := [file for file in files if file.exists()]:
        raise UserError(f"{taken[0]} exists already. Choose another folder.")
    if makes_pictures(trained):
        yield from _pictures(trained, prompt, count, seed, device, files)
        return
    writer = Writer(trained, prompt, length, device, chat, kept)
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


def makes_pictures(trained: TrainedNet) -> bool:
    return not trained.metadata.preprocessing.targets[0].needs_labels


def _pictures(
    trained: TrainedNet, prompt: str, count: int, seed: int | None, device: str | None, files: list[Path]
) -> Iterator[Generation]:
    data = trained.metadata.preprocessing
    classes = getattr(data.targets[0], "classes", ())
    if prompt and prompt not in classes:
        advice = f"one of its classes: {listing(classes)}" if classes else "a class, and this net was trained without"
        raise UserError(f"For pictures, --prompt is {advice}.")
    if (drawer := Drawer.of(trained.setup, data, trained.device(device), count)) is None:
        raise UserError("Only a GAN, an RBM or a variational auto-encoder, on grey or colour pictures, draws new ones.")
    require_weights(trained.path, trained.weights, drawer.predictor.planned.inference.net.parameters)
    drawer.predictor.load(trained.weights)
    pictures = drawer.pictures(np.random.default_rng(seed), count, classes.index(prompt) if prompt else None)
    for (pixels, place), file in zip_longest(tracked(pictures, "Drawing", count), files):
        if file:
            prepare_output(file, {})
            write_png(file, pixels)
        yield Generation(file=file, picture=pixels, label=None if place is None else classes[place])

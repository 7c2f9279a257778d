"""What a language model writes."""

import numpy as np

from singa.datasets.pipeline.dataset import Dataset
from singa.engine.errors import UserError
from singa.engine.trainer.generator import Sampler
from singa_cli.report.markup import Html, section, tag
from singa_cli.training.trained_net import TrainedNet
from singa_cli.training.writing import Writer

SAMPLES, PROMPT_TOKENS = 3, 12
LENGTH, PIECES_LENGTH = 300, 60
"""In tokens: of characters or bytes, and of anything longer."""


def section_of(trained: TrainedNet, dataset: Dataset) -> Html:
    tokens, split, sampler = dataset.preprocessing.tokens, dataset.reported, Sampler()
    assert tokens is not None
    start = split.load(np.arange(1))[tokens.name][0, : min(PROMPT_TOKENS, max(1, tokens.length // 2))]
    prompt = tokens.vocabulary.decode(start[start >= 0].astype(int).tolist())
    length = LENGTH if tokens.vocabulary_size <= 256 else PIECES_LENGTH
    try:
        writer = Writer(trained, prompt, length, trained.metadata.environment.get("device"), chat=False)
    except UserError as error:
        return section("Samples", f"There are none. {error}")
    texts = (
        "".join(piece for _, piece in writer.write(sampler, np.random.default_rng(seed))) for seed in range(SAMPLES)
    )
    note = f"Each continues the start of the {split.name} text, in bold, at a temperature of {sampler.temperature}."
    return section("Samples", note, *(tag("pre", tag("b", prompt), text, class_="card") for text in texts))

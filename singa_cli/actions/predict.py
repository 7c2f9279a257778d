"""`singa predict` from start to end. It holds one batch's outputs at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.datasets.pipeline.dataset import open_inputs
from singa.datasets.sources.builtin import Progress
from singa.datasets.targets import Answer
from singa.engine.errors import RunError, UserError
from singa.engine.trainer.predictor import embeddings, logits, next_token
from singa_cli.store.outputs import prepare_output
from singa_cli.store.prediction_table import SEPARATORS, Row, answer_columns, write_rows, write_table
from singa_cli.training.trained_net import TrainedNet


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction(Answer):
    input: str
    """A file's path, `FILE:ROW`, or a text that was given as such."""
    targets: dict[str, Answer] | None = None
    """With several targets, the answers stand here."""
    embedding: list[float] | None = None
    """In place of any answer, where it was asked for."""

    @property
    def answers(self) -> dict[str, Answer]:
        """By the target's name, which is empty for an only one."""
        return self.targets or {"": self}


def predict(
    snapshot: Path,
    inputs: Sequence[str],
    top: int | None = None,
    device: str | None = None,
    progress: Progress | None = None,
    output: Path | None = None,
    texts: Sequence[str] = (),
    embed: bool = False,
) -> Iterator[Prediction]:
    """One prediction for each file, row or sample, in order. `output` is checked, for `write_predictions`."""
    if top is not None and top < 1:
        raise UserError(f"--top counts classes, so it must be at least 1, not {top}.")
    if top is not None and embed:
        raise UserError("--top picks among classes, and --embed gives none. Leave one out.")
    if output is not None and output.suffix.lower() not in (*SEPARATORS, *[".npy"] * embed):
        raise UserError(
            f"--output writes a table, so {output} must end in .csv or .tsv{', or .npy' * embed}. For JSON, use --json."
        )
    trained = TrainedNet.open(snapshot)
    data = trained.metadata.preprocessing
    if top is not None and not any(target.has_classes for target in data.targets):
        raise UserError("--top picks among classes, but this net predicts values. Leave it out.")
    if data.published and data.published.pooling and not embed:
        raise UserError(f"{snapshot} has no head to answer with. Use --embed, or train it on your data first.")
    if output is not None:
        prepare_output(output, trained.own_files(inputs))
    split = open_inputs(inputs, trained.job.data, data, progress, texts)
    wanted = embeddings if embed else next_token if data.targets[0].has_positions else logits
    predictor, names = trained.predictor(device, len(split), wanted=wanted), [target.name for target in data.targets]

    def predictions() -> Iterator[Prediction]:
        size = predictor.batch_size
        for start, samples in zip(range(0, len(split), size), split.batches(size), strict=True):
            outputs = predictor.outputs(samples)
            if len(broken := np.flatnonzero(~np.isfinite(np.hstack(outputs)).all(axis=1))):
                raise RunError(
                    f"The net's output for {split.sample_name(start + int(broken[0]))} is not finite. "
                    "Check that its values are in the units of the training data."
                )
            if embed:
                vectors = outputs[0].reshape(len(outputs[0]), -1)
                if data.published and data.published.has_unit_length:
                    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
                for index, vector in enumerate(vectors.tolist(), start):
                    yield Prediction(input=split.sample_name(index), embedding=vector)
                continue
            columns = (target.answers(rows, top) for target, rows in zip(data.targets, outputs, strict=True))
            for index, answers in enumerate(zip(*columns, strict=True), start):
                yield _prediction(split.sample_name(index), dict(zip(names, answers, strict=True)))

    return predictions()


def _prediction(name: str, answers: dict[str, Answer]) -> Prediction:
    if len(answers) > 1:
        return Prediction(input=name, targets=answers)
    (only,) = answers.values()
    return Prediction(only.label, only.scores, only.value, input=name)


def write_predictions(output: Path, predictions: Iterable[Prediction], ranked: bool) -> int:
    if output.suffix.lower() == ".npy":
        return write_rows(output, (prediction.embedding or [] for prediction in predictions))

    def row(prediction: Prediction) -> Row:
        if prediction.embedding is not None:
            return {"input": prediction.input} | {f"embedding_{at}": one for at, one in enumerate(prediction.embedding)}
        return {"input": prediction.input} | {
            f"{name}_{heading}" if name else heading: cell
            for name, answer in prediction.answers.items()
            for heading, cell in answer_columns(answer, ranked).items()
        }

    return write_table(output, map(row, predictions))

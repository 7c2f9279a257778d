"""`singa predict` from start to end. It holds one batch's outputs at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from singa.datasets.pipeline.dataset import open_inputs
from singa.datasets.sources.builtin import Progress
from singa.datasets.targets import Answer
from singa.engine.arrays import Array
from singa.engine.errors import RunError, UserError
from singa.engine.nn.net import is_onnx
from singa.engine.progress import tracked
from singa.engine.trainer.predictor import embeddings, logits, next_token
from singa_cli.actions.onnx_file import plain_outputs
from singa_cli.store.folds import FoldsFolder
from singa_cli.store.outputs import prepare_output
from singa_cli.store.prediction_table import SEPARATORS, Row, answer_columns, write_rows, write_table
from singa_cli.store.pretrained import onnx_file
from singa_cli.training.ensemble import averaged_batches, open_nets


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction(Answer):
    input: str
    """A file's path, `FILE:ROW`, or a text that was given as such."""
    targets: dict[str, Answer] | None = None
    """With several targets, the answers stand here."""
    embedding: list[float] | None = None
    """In place of any answer, where it was asked for."""
    outputs: dict[str, Any] | None = None
    """In place of any answer, for an ONNX file on arrays that are named as its inputs: nested lists by name."""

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
    if is_onnx(snapshot) and not (embed or texts) and (model := onnx_file(str(snapshot))).is_fed_by(inputs):
        if top is not None:
            raise UserError("--top picks among classes, and these arrays give the file's plain outputs. Leave it out.")
        if output is not None:
            prepare_output(output, {"an input": [snapshot, *inputs]})
        return (Prediction(input=name, outputs=outputs) for name, outputs in plain_outputs(model, inputs, device))
    nets = open_nets(snapshot, next(iter(inputs), None), has_labels=False)
    trained = nets[0]
    if embed and len(nets) > 1:
        raise UserError(f"Each fold's net has vectors of its own. Name one, as in {trained.path.parent}.")
    data = trained.metadata.preprocessing
    if top is not None and not any(target.has_classes for target in data.targets):
        raise UserError("--top picks among classes, but this net predicts values. Leave it out.")
    if data.published and data.published.pooling and not embed:
        raise UserError(f"{snapshot} has no head to answer with. Use --embed, or train it on your data first.")
    if output is not None:
        for net in nets:
            prepare_output(
                output, net.own_files(inputs) | {"one of the folds' files": [FoldsFolder(snapshot).predictions]}
            )
    split = open_inputs(inputs, trained.job.data, data, progress, texts)
    wanted = embeddings if embed else next_token if data.targets[0].has_positions else logits
    names = [target.name for target in data.targets]
    if len(nets) == 1:
        predictor = trained.predictor(device, len(split), wanted=wanted)
        batches: Iterator[list[Array]] = map(predictor.outputs, split.batches(predictor.batch_size))
    else:
        own = [open_inputs(inputs, net.job.data, net.metadata.preprocessing, progress, texts) for net in nets[1:]]
        batches = averaged_batches(
            nets, [net.outputs(one, device) for net, one in zip(nets, [split, *own], strict=True)]
        )

    def predictions() -> Iterator[Prediction]:
        stop = 0
        for outputs in tracked(batches, "Predicting", len(split), lambda outputs: len(outputs[0])):
            start, stop = stop, stop + len(outputs[0])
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
        if prediction.outputs is not None:
            return {"input": prediction.input} | {
                "_".join([name, *map(str, place)]): float(number)
                for name, nested in prediction.outputs.items()
                for place, number in np.ndenumerate(nested)
            }
        if prediction.embedding is not None:
            return {"input": prediction.input} | {f"embedding_{at}": one for at, one in enumerate(prediction.embedding)}
        return {"input": prediction.input} | {
            f"{name}_{heading}" if name else heading: cell
            for name, answer in prediction.answers.items()
            for heading, cell in answer_columns(answer, ranked).items()
        }

    return write_table(output, map(row, predictions))

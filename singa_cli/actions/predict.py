"""`singa predict` from start to end. It holds one batch's outputs at a time."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from singa.datasets.pipeline.split import Split
from singa.datasets.pipeline.unlabelled import Piece, open_inputs
from singa.datasets.sources.builtin import Progress
from singa.datasets.targets import Answer, Target
from singa.datasets.targets.base import AnswerColumns
from singa.engine.arrays import Array
from singa.engine.errors import RunError, UserError
from singa.engine.nn.net import is_onnx
from singa.engine.progress import tracked
from singa.engine.trainer.predictor import Predictor, embeddings, logits, next_token
from singa_cli.actions.onnx_file import plain_outputs
from singa_cli.store.outputs import prepare_output
from singa_cli.store.prediction_table import SEPARATORS, write_rows, write_table
from singa_cli.store.pretrained import onnx_file
from singa_cli.training.ensemble import averaged_batches, open_nets

if TYPE_CHECKING:
    from singa.datasets.sources.photos.decoder import Photo
    from singa_cli.training.segmenting import Segmenter

_ROWS_A_BATCH = 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction(Answer):
    input: str
    """A file's path, `FILE:ROW`, or a text that was given as such."""
    keep: dict[str, str] | None = None
    """Cells of the input that were asked for. A forecast has its series, and the time of its first step."""
    targets: dict[str, Answer] | None = None
    """With several targets, the answers stand here."""
    embedding: list[float] | None = None
    """In place of any answer, where it was asked for."""
    mask: Array | None = field(default=None, compare=False)
    """In the training masks' values. `scores` then has each class's share of the pixels."""
    file: Path | None = None
    """Where that mask was written."""
    outputs: dict[str, Any] | None = None
    """In place of any answer, for an ONNX file on arrays that are named as its inputs: nested lists by name."""

    @property
    def answers(self) -> dict[str, Answer]:
        """By the target's name, which is empty for an only one."""
        return self.targets or {"": self}

    def document(self) -> dict[str, Any]:
        """As `--json` prints it."""

        def told(answer: Answer) -> dict[str, Any]:
            return (
                {"value": answer.value} if answer.scores is None else {"label": answer.label, "scores": answer.scores}
            )

        if self.mask is not None:
            return {"input": self.input, "scores": self.scores, **({"file": self.file} if self.file else {})}
        instead = {
            key: one for key, one in (("embedding", self.embedding), ("outputs", self.outputs)) if one is not None
        }
        answers = {"targets": {name: told(one) for name, one in self.targets.items()}} if self.targets else told(self)
        return {"input": self.input, **({"keep": self.keep} if self.keep else {}), **(instead or answers)}


@dataclass(frozen=True)
class Block:
    """Some samples' predictions, as arrays."""

    inputs: list[str]
    kept: Mapping[str, list[str]] = field(default_factory=dict)
    answers: Sequence[tuple[Target, Array]] = ()
    top: int | None = None
    embeddings: Array | None = None
    plain: dict[str, Any] | None = None
    whole: Prediction | None = None
    """Each of a single sample."""

    def __iter__(self) -> Iterator[Prediction]:
        if self.whole:
            yield self.whole
            return
        by_target = {target.name: target.answers(outputs, self.top) for target, outputs in self.answers}
        for row, name in enumerate(self.inputs):
            answers = {target: own[row] for target, own in by_target.items()}
            only = next(iter(answers.values())) if len(answers) == 1 else Answer()
            yield Prediction(
                only.label,
                only.scores,
                only.value,
                input=name,
                keep={column: cells[row] for column, cells in self.kept.items()} or None,
                targets=answers if len(answers) > 1 else None,
                embedding=None if self.embeddings is None else self.embeddings[row].tolist(),
                outputs=self.plain,
            )

    def columns(self) -> AnswerColumns:
        said: AnswerColumns = {}
        for name, nested in (self.plain or {}).items():
            said |= {"_".join([name, *map(str, at)]): np.array([one], float) for at, one in np.ndenumerate(nested)}
        for place, numbers in enumerate(() if self.embeddings is None else self.embeddings.T):
            said[f"embedding_{place}"] = numbers
        for target, outputs in self.answers:
            prefix = f"{target.name}_" * (len(self.answers) > 1)
            said |= {prefix + heading: cells for heading, cells in target.answer_columns(outputs, self.top).items()}
        kept = {f"kept_{name}" if name in (*said, "input") else name: cells for name, cells in self.kept.items()}
        return {"input": self.inputs, **kept, **said}


class LoadedNets:
    """A SNAPSHOT's nets. Each is compiled when it is first used, and any thread may use it."""

    def __init__(self, snapshot: Path, device: str | None, first_input: str | None = None) -> None:
        self.snapshot, self.device = snapshot, device
        self.nets = open_nets(snapshot, first_input, has_labels=False)
        self._predictors: dict[tuple[int, bool, int], Predictor] = {}
        self.lock = threading.RLock()
        self.makes_masks = self.nets[0].metadata.preprocessing.targets[0].truth is not None

    @cached_property
    def _segmenter(self) -> "Segmenter":
        from singa_cli.training.segmenting import Segmenter

        return Segmenter(self.nets, self.device)

    def masks(self, inputs: Sequence[str], folder: Path | None = None) -> Iterator[Block]:
        from singa.datasets.sources.photos.pairs import pictures_to_segment
        from singa_cli.store.mask_files import mask_files

        pictures = pictures_to_segment(inputs)
        files = mask_files(folder, pictures) if folder else {}
        return (self.mask(path, path, files.get(path)) for path in tracked(pictures, "Predicting", len(pictures)))

    def mask(self, photo: "Photo", name: str, file: Path | None = None) -> Block:
        from singa_cli.store.mask_files import write_mask

        with self.lock:
            classes, target = self._segmenter.classes(photo, name), self._segmenter.target
        mask = target.legend.picture(classes)
        if file:
            write_mask(file, mask)
        shares = np.bincount(classes.ravel(), minlength=len(target.outputs)) / classes.size
        scores = dict(zip(target.outputs, shares.tolist(), strict=True))
        return Block([name], whole=Prediction(scores=scores, input=name, mask=np.asarray(mask), file=file))

    def check(self, top: int | None, embed: bool) -> None:
        data = self.nets[0].metadata.preprocessing
        _check_top(top, embed)
        if not data.targets[0].has_answers:
            raise UserError(f"{self.snapshot} makes samples, and says nothing of any. Use `singa generate`.")
        if self.makes_masks and (top or embed):
            raise UserError("This net gives masks. Leave out --top and --embed.")
        if embed and len(self.nets) > 1:
            raise UserError(f"Each fold's net has vectors of its own. Name one, as in {self.nets[0].path.parent}.")
        if top is not None and not any(target.has_classes for target in data.targets):
            raise UserError("--top picks among classes, but this net predicts values. Leave it out.")
        if data.published and data.published.pooling and not embed:
            raise UserError(f"{self.snapshot} has no head to answer with. Use --embed, or train it on your data first.")

    def blocks(
        self,
        inputs: Sequence[str],
        texts: Sequence[str] = (),
        top: int | None = None,
        embed: bool = False,
        keep: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> Iterator[Block]:
        self.check(top, embed)
        if self.makes_masks:
            return self.masks(inputs)
        keep = list(dict.fromkeys(keep))
        streams = [
            open_inputs(inputs, net.job.data, net.metadata.preprocessing, progress, texts, keep) for net in self.nets
        ]
        return (block for pieces in zip(*streams, strict=True) for block in self.of_pieces(pieces, top, embed))

    def of_pieces(self, pieces: Sequence[Piece], top: int | None, embed: bool) -> Iterator[Block]:
        """Each net has its own form of the same samples."""
        (split, kept), data, stop = pieces[0], self.nets[0].metadata.preprocessing, 0
        batches = averaged_batches(
            self.nets, [self._outputs(place, one.split, embed) for place, one in enumerate(pieces)]
        )
        for outputs in tracked(batches, "Predicting", len(split), lambda outputs: len(outputs[0])):
            start, stop = stop, stop + len(outputs[0])
            names, cells = (
                list(map(split.where, split.rows[start:stop].tolist())),
                {name: own[start:stop] for name, own in kept.items()},
            )
            if len(broken := np.flatnonzero(~np.isfinite(np.hstack(outputs).reshape(len(names), -1)).all(axis=1))):
                raise RunError(
                    f"The net's output for {names[broken[0]]} is not finite. "
                    "Check that its values are in the units of the training data."
                )
            if not embed:
                yield Block(names, cells, list(zip(data.targets, outputs, strict=True)), top)
                continue
            vectors = outputs[0].reshape(len(names), -1)
            if data.published and data.published.has_unit_length:
                vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
            yield Block(names, cells, embeddings=vectors)

    def _outputs(self, place: int, split: Split, embed: bool) -> Iterator[list[Array]]:
        net, data = self.nets[place], self.nets[place].metadata.preprocessing
        least = _ROWS_A_BATCH if all(one.rank == 1 and not one.vocabulary_size for one in data.inputs) else 1
        most = min(len(split), max(least, net.metadata.batch_size))
        with self.lock:
            # A batch that is at most twice too large is quicker than compiling again.
            key = next(
                (key for key in self._predictors if key[:2] == (place, embed) and most <= key[2] <= 2 * most - 1), None
            )
            if key is None:
                wanted = embeddings if embed else next_token if data.targets[0].has_positions else logits
                # Each size holds the weights again, so after the first they are powers of two.
                key = place, embed, most if len(self._predictors) < len(self.nets) else 1 << (most - 1).bit_length()
                self._predictors[key] = net.predictor(self.device, key[2], wanted=wanted, least_samples=least)
            predictor = self._predictors[key]
        for batch in split.batches(predictor.batch_size):
            with self.lock:
                outputs = predictor.outputs(batch)
            yield outputs


def _check_top(top: int | None, embed: bool) -> None:
    if top is not None and top < 1:
        raise UserError(f"--top counts classes, so it must be at least 1, not {top}.")
    if top is not None and embed:
        raise UserError("--top picks among classes, and --embed gives none. Leave one out.")


def predict(
    snapshot: Path,
    inputs: Sequence[str],
    top: int | None = None,
    device: str | None = None,
    progress: Progress | None = None,
    output: Path | None = None,
    texts: Sequence[str] = (),
    embed: bool = False,
    keep: Sequence[str] = (),
) -> Iterator[Block]:
    """One prediction for each file, row or sample, in order. `output` is checked, for `write_predictions`."""
    _check_top(top, embed)
    if is_onnx(snapshot) and not (embed or texts or keep) and (model := onnx_file(str(snapshot))).is_fed_by(inputs):
        if top is not None:
            raise UserError("--top picks among classes, and these arrays give the file's plain outputs. Leave it out.")
        if output is not None:
            _require_table(output, may_be_array=False)
            prepare_output(output, {"an input": [snapshot, *inputs]})
        return (Block([name], plain=outputs) for name, outputs in plain_outputs(model, inputs, device))
    loaded = LoadedNets(snapshot, device, next(iter(inputs), None))
    loaded.check(top, embed)
    if loaded.makes_masks:
        if texts or keep:
            raise UserError("This net reads pictures, and gives masks. Leave out --text and --keep.")
        return loaded.masks(inputs, output)
    if output is not None:
        _require_table(output, may_be_array=embed and not keep)
        for net in loaded.nets:
            prepare_output(output, net.own_files(inputs))
    return loaded.blocks(inputs, texts, top, embed, keep, progress)


def _require_table(output: Path, may_be_array: bool) -> None:
    if output.suffix.lower() not in (*SEPARATORS, *[".npy"] * may_be_array):
        endings = ".csv or .tsv" + ", or .npy" * may_be_array
        raise UserError(f"--output writes a table, so {output} must end in {endings}. For JSON, use --json.")


def write_predictions(output: Path, blocks: Iterable[Block]) -> int:
    if output.is_dir():  # Masks are written as they are made.
        return sum(1 for _ in blocks)
    if output.suffix.lower() == ".npy":
        return write_rows(output, (row for block in blocks if block.embeddings is not None for row in block.embeddings))
    return write_table(output, (block.columns() for block in blocks))

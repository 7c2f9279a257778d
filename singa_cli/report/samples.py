"""Single samples: the worst mistakes, and training samples as the net sees them."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import PurePath

import numpy as np
from PIL import Image

from singa.datasets.batching import TrainingBatches
from singa.datasets.dataset import Dataset
from singa.datasets.split import Split
from singa.engine.arrays import Array
from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.ops.feeding import Blend
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.evaluation import Evaluation
from singa.engine.trainer.feed import Chunk
from singa.engine.trainer.intake import Intake
from singa.engine.trainer.predictor import scores
from singa_cli.report.markup import Html, image, number_text, section, table, tag
from singa_cli.trained import Trained

MOST_MISTAKES = 16
MOST_TRAINING_SAMPLES = 16
MOST_NAMES = 3
THUMBNAIL_SIDE = 160
LARGEST_LOSSLESS_SIDE = 64


def mistakes_section(evaluation: Evaluation, split: Split) -> Html:
    data, wrong = evaluation.lesson.data, _wrong(evaluation)
    if not len(wrong):
        return section("Worst mistakes", f"There are none among the {len(split):,} {split.name} samples.")
    worst = wrong[np.argsort(-evaluation.losses[wrong], kind="stable")[:MOST_MISTAKES]]
    dense = evaluation.targets[worst] if data.task == "regression" else data.dense_targets(evaluation.targets[worst])
    said = [_said(row, data) for row in scores(evaluation.outputs[worst], data)]
    true = [_true(row, data) for row in dense]
    names = [split.sample_name(index) for index in worst]
    samples = np.stack([split.load(index) for index in worst])
    total = f" of {len(wrong):,} wrong answers" * (data.task != "regression")
    note = f"The {len(worst)}{total} with the highest loss, on the {split.name} split."
    if len(data.sample_shape) == 1:
        columns = [("sample", list(map(_short, names))), ("true", true), ("predicted", said)]
        return section("Worst mistakes", note, _rows(columns, samples, data))
    (top, left), (height, width, _) = data.centre(), data.sample_shape
    captions = [
        [tag("b", answer, title=answer), tag("i", guess, title=guess), tag("small", _short(name), title=name)]
        for answer, guess, name in zip(true, said, names, strict=True)
    ]
    gallery = _gallery(samples[:, top : top + height, left : left + width], captions, data)
    return section("Worst mistakes", f"{note} The net's answer is in orange, below the true one.", gallery)


def training_section(trained: Trained, dataset: Dataset) -> Html:
    job, data, whole = trained.job, dataset.preprocessing, trained.lesson.samples_per_step
    places = np.arange(min(whole, MOST_TRAINING_SAMPLES))
    feed = TrainingBatches(dataset, job.data, job.seed, whole, places, resident_limit=0)
    with closing(feed.chunks(0, 1, 1)) as chunks:
        chunk = next(chunks)
    scale, shift = data.scale_and_shift()
    samples = (_first_batch(chunk, feed, data) - shift) / scale
    targets = data.in_target_units(chunk.targets[0]) if data.task == "regression" else chunk.targets[0]
    answers = [_true(row, data) for row in targets]
    changes = ", ".join(augmentation.type_name.replace("_", " ") for augmentation in job.data.augment)
    note = f"From the first training batch, {f'after {changes}' if changes else 'which has no augmentation'}."
    if len(data.sample_shape) == 1:
        # Undoing the normalisation leaves rounding errors, which would show where a value is 0.
        samples[np.abs(samples * scale) < 1e-9] = 0
        return section("What the net sees", note, _rows([("target", answers)], samples, data))
    captions = [[tag("b", answer, title=answer)] for answer in answers]
    return section("What the net sees", note, _gallery(samples, captions, data))


def _first_batch(chunk: Chunk, feed: TrainingBatches, data: Preprocessing) -> Array:
    """By the ops that training runs."""
    assert chunk.samples is not None
    graph = Graph()
    intake = Intake(graph, data, len(chunk.samples), feed.border, "float32")
    given = {intake.store: chunk.samples}

    def first_row(rows: Array) -> Value:
        value = Value(rows[0].shape, "int32" if rows.dtype.kind == "i" else "float32", persistent=True)
        given[value] = rows[0]
        return value

    batch = intake.batch(first_row(chunk.placements))
    if chunk.partners is not None and chunk.mixtures is not None:
        mixed = [batch, intake.batch(first_row(chunk.partners)), first_row(chunk.mixtures)]
        batch = graph.add(Blend(), mixed, [batch.like()]).output()
    result = assign(graph, batch.stored("batch"), lambda x: x, batch)
    executable = Executable(Plan(ReferenceDevice(double=True), {"batch": graph}))
    executable.load_fixed({})
    for value, array in given.items():
        executable.write(value, array)
    executable.replay("batch")
    return executable.read(result)


def _wrong(evaluation: Evaluation) -> Array:
    task, outputs = evaluation.lesson.data.task, evaluation.outputs
    if task == "classification":
        return np.flatnonzero(outputs.argmax(axis=1) != evaluation.true_classes())
    if task == "multi_label":
        return np.flatnonzero(((outputs > 0) != (evaluation.targets >= 0.5)).any(axis=1))
    return np.arange(len(outputs))


def _true(row: Array, data: Preprocessing) -> str:
    """A mixed or soft target shows its shares."""
    if data.task == "regression":
        return _few([number_text(value, 6) for value in row])
    places = [place for place in np.argsort(-row, kind="stable") if row[place] >= 0.005]
    return _few([data.outputs[place] + f" ({row[place]:.0%})" * bool(row[place] < 0.995) for place in places])


def _said(row: Array, data: Preprocessing) -> str:
    if data.task == "regression":
        return _true(row, data)
    places = np.flatnonzero(row > 0.5) if data.task == "multi_label" else [row.argmax()]
    return _few([f"{data.outputs[place]} ({row[place]:.0%})" for place in places])


def _few(texts: Sequence[str]) -> str:
    return ", ".join(texts[:MOST_NAMES]) + ", …" * (len(texts) > MOST_NAMES) or "no label"


def _short(name: str) -> str:
    return PurePath(name).name


def _rows(leading: Sequence[tuple[str, list[str]]], samples: Array, data: Preprocessing) -> Html:
    from singa_cli.report.rows import columns_of  # It loads the table reader, which runs on pictures can spare.

    headings, columns = zip(*leading, *columns_of(samples, data).items(), strict=True)
    return tag("div", table(headings, zip(*columns, strict=True)), class_="card")


def _gallery(samples: Array, captions: Sequence[Sequence[Html]], data: Preprocessing) -> Html:
    if data.stored_type != "uint8":
        low, high = data.recipe.get("range", (samples.min(), samples.max()))
        samples = (samples - low) * (255 / ((high - low) or 1))
    figures = (
        tag("figure", _thumbnail(sample), tag("figcaption", *caption))
        for sample, caption in zip(samples.round().clip(0, 255).astype(np.uint8), captions, strict=True)
    )
    return tag("div", *figures, class_="gallery")


def _thumbnail(sample: Array) -> Html:
    """Of other than one or three channels, it shows the first, or the first three."""
    picture = Image.fromarray(np.ascontiguousarray(sample[..., :3] if sample.shape[-1] >= 3 else sample[..., 0]))
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    return image(picture, "", lossy=max(picture.size) > LARGEST_LOSSLESS_SIDE)

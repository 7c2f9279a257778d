"""Single samples: the worst mistakes, and training samples as the net sees them."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import PurePath

import numpy as np
from PIL import Image

from singa.datasets.inputs.base import Shown
from singa.datasets.pipeline.batches import TrainingBatches
from singa.datasets.pipeline.dataset import Dataset
from singa.datasets.pipeline.split import Split, join
from singa.datasets.targets import Target
from singa.engine.arrays import Array
from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.elementwise import assign
from singa.engine.nn.ends import Batch
from singa.engine.trainer.batch import BatchGraph
from singa.engine.trainer.step import TrainingSetup
from singa.engine.trainer.tables import Tables
from singa_cli.report.markup import Html, image, section, table, tag
from singa_cli.training.doubts import Doubt
from singa_cli.training.findings import JudgedTarget
from singa_cli.training.trained_net import TrainedNet
from singa_cli.ui.figures import given_text

MOST_MISTAKES = 16
MOST_TRAINING_SAMPLES = 16
THUMBNAIL_SIDE = 160
LARGEST_LOSSLESS_SIDE = 64

Cells = tuple[str, list[str]]
"""A heading, and a cell for each sample."""


def mistakes_section(judged: JudgedTarget, dataset: Dataset, of: str) -> Html:
    split, target, mask, title = dataset.reported, judged.target, judged.findings.mistakes, f"Worst mistakes{of}"
    wrong = np.arange(len(judged.indices)) if mask is None else np.flatnonzero(mask)
    if not len(wrong):
        return section(title, f"There are none among the {len(judged.indices):,} {split.name} samples.")
    worst = wrong[np.argsort(-judged.losses[wrong], kind="stable")[:MOST_MISTAKES]]
    true, said = (
        _true_texts(target, target.encode(judged.stored[worst])),
        list(map(target.said_text, judged.decoded[worst])),
    )
    total = f" of {len(wrong):,} wrong answers" * (mask is not None)
    note = f"The {len(worst)}{total} with the highest loss, on the {split.name} split."
    return _answers_section(title, note, dataset, split.part("", judged.indices[worst]), ("true", true), said)


def doubts_section(doubts: Sequence[Doubt] | None, dataset: Dataset) -> Html:
    title = "Doubtful labels"
    if not doubts:
        return section(title, "`singa doubts` on this run ranks every sample, and adds the first ones here.")
    first = doubts[:MOST_MISTAKES]
    labels = [f"{one.target}: " * bool(one.target) + given_text(one.label) for one in first]
    said = [f"{given_text(one.suggested)} ({one.score:.0%})" for one in first]
    note = "Of all splits, each judged by a net that never saw it, with the strength of the doubt."
    return _answers_section(
        title,
        note,
        dataset,
        join([one.split.part("", np.array([one.index])) for one in first]),
        ("label", labels),
        said,
    )


def _answers_section(title: str, note: str, dataset: Dataset, split: Split, true: Cells, said: list[str]) -> Html:
    names, samples = list(map(split.sample_name, range(len(split)))), split.load(np.arange(len(split)))
    shown = [one.shown(one.cropped(samples[one.name])) for one in dataset.preprocessing.inputs]
    short = [PurePath(name).name for name in names]
    if shown[0].pictures is None:
        return section(title, note, cell_rows([("sample", short), true, ("predicted", said)], shown))
    captions = [
        [tag("b", answer, title=answer), tag("i", guess, title=guess), tag("small", brief, title=name)]
        for answer, guess, brief, name in zip(true[1], said, short, names, strict=True)
    ]
    return section(title, f"{note} The net's answer is in orange, below the given one.", gallery(shown, captions))


def training_section(trained: TrainedNet, dataset: Dataset) -> Html:
    job, data, setup = trained.job, dataset.preprocessing, trained.setup
    places = np.arange(min(setup.samples_per_step, MOST_TRAINING_SAMPLES))
    feed = TrainingBatches(dataset, job.data, job.seed, setup.samples_per_step, places, resident_limit=0)
    inputs, rows = _first_batch(setup, feed, len(places))
    shown = []
    for one in data.inputs:
        scale, shift = one.scale_and_shift()
        # Undoing the normalisation leaves rounding errors, which would show where a value is 0.
        shown.append(
            one.shown(np.where(np.abs(inputs[one.name] - shift) < 1e-9, 0, (inputs[one.name] - shift) / scale))
        )
    answers = [
        (
            target.name if len(rows) > 1 else "target",
            np.where(own["weight"][:, 0], _true_texts(target, own), "–").tolist(),
        )
        for target, own in zip(data.targets, rows, strict=True)
    ]
    changes = ", ".join(augmentation.type_name.replace("_", " ") for augmentation in job.data.augment)
    note = f"From the first training batch, {f'after {changes}' if changes else 'which has no augmentation'}."
    if shown[0].pictures is None:
        return section("What the net sees", note, cell_rows(answers, shown))
    by_sample = zip(*(texts for _, texts in answers), strict=True)
    captions = [[tag("b", text, title=text) for text in texts] for texts in by_sample]
    return section("What the net sees", note, gallery(shown, captions))


def _first_batch(setup: TrainingSetup, feed: TrainingBatches, count: int) -> tuple[Batch, list[Batch]]:
    """The inputs, by the ops that training runs, and each target's rows."""
    with closing(feed.chunks(0, 1, 1)) as chunks:
        chunk = next(chunks)
    assert chunk.samples is not None
    graph = Graph()
    batch = BatchGraph(graph, setup.fed, setup.heads, feed, count, feed.samples_per_step, "float32")
    results = {name: assign(graph, value.stored(name), lambda x: x, value) for name, value in batch.inputs.items()}
    tables, contents = Tables(1, batch.fed, []), batch.contents(chunk)
    executable = Executable(
        Plan(ReferenceDevice(double=True), {"batch": tables.around(graph)}, also=tuple(tables.of.values()))
    )
    executable.load_fixed({})
    given: dict[Value, Array] = {tables.of[row]: content.reshape(1, *row.shape) for row, content in contents.items()}
    for value, array in (given | {store: chunk.samples[name] for name, store in batch.stores.items()}).items():
        executable.write(value, array)
    executable.replay("batch")
    rows: list[Batch] = [{name: contents[value] for name, value in own.items()} for own in batch.targets]
    return {name: executable.read(value) for name, value in results.items()}, rows


def _true_texts(target: Target, rows: Batch) -> list[str]:
    return [target.true_text(dict(zip(rows, sample, strict=True))) for sample in zip(*rows.values(), strict=True)]


def _cells(shown: Sequence[Shown]) -> list[Cells]:
    return [column for one in shown for column in (one.cells or {}).items()]


def cell_rows(leading: Sequence[Cells], shown: Sequence[Shown]) -> Html:
    headings, columns = zip(*leading, *_cells(shown), strict=True)
    return tag("div", table(headings, zip(*columns, strict=True)), class_="card")


def gallery(shown: Sequence[Shown], captions: Sequence[Sequence[Html]]) -> Html:
    figures = []
    for index, caption in enumerate(captions):
        thumbnails = (_thumbnail(one.pictures[index]) for one in shown if one.pictures is not None)
        facts = ", ".join(f"{heading} {cells[index]}" for heading, cells in _cells(shown))
        further = [tag("small", facts, title=facts)] if facts else []
        figures.append(tag("figure", *thumbnails, tag("figcaption", *caption, *further)))
    return tag("div", *figures, class_="gallery")


def _thumbnail(sample: Array) -> Html:
    """Of other than one or three channels, it shows the first, or the first three."""
    picture = Image.fromarray(np.ascontiguousarray(sample[..., :3] if sample.shape[-1] >= 3 else sample[..., 0]))
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    return image(picture, "", lossy=max(picture.size) > LARGEST_LOSSLESS_SIDE)

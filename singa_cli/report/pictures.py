"""What a net makes of pictures: masks over them, their reconstructions, and new ones over time."""

from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

import numpy as np
from PIL import Image

from singa.datasets.inputs.base import Shown
from singa.datasets.pipeline.dataset import Dataset
from singa.datasets.pipeline.split import Split
from singa.engine.arrays import Array
from singa.engine.graph.core import Value
from singa.engine.nn.metrics import Dice
from singa.engine.nn.net import Net
from singa_cli.report.markup import Html, card, image, section, table, tag
from singa_cli.report.samples import cell_rows, gallery
from singa_cli.training.findings import JudgedTarget
from singa_cli.training.trained_net import TrainedNet

SHOWN, MOST_SHEETS = 6, 12
_COLOURS = np.array(
    [(37, 99, 235), (234, 88, 12), (22, 163, 74), (219, 39, 119), (234, 179, 8), (8, 145, 178), (147, 51, 234)]
)


def _made(trained: TrainedNet, split: Split) -> Array:
    wanted: Callable[[Net], list[Value]] = lambda net: [net.made or net.outputs[0]]  # noqa: E731
    predictor = trained.predictor(trained.metadata.environment.get("device"), len(split), wanted=wanted)
    return np.concatenate([predictor.outputs(batch)[0] for batch in split.batches(predictor.batch_size)])


def _captions(split: Split, figures: Sequence[str]) -> list[list[Html]]:
    names = list(map(split.sample_name, range(len(split))))
    return [
        [tag("b", figure), tag("small", PurePath(name).name, title=name)]
        for name, figure in zip(names, figures, strict=True)
    ]


def mask_sections(trained: TrainedNet, dataset: Dataset, judged: JudgedTarget) -> list[Html]:
    picture, mask, overlaps = dataset.preprocessing.inputs[0], judged.target.truth, judged.findings.overlaps
    assert mask is not None and overlaps is not None
    rows = [
        [name, f"{own['dice']:.3f}", f"{own['iou']:.3f}", f"{own['support']:,}"]
        for name, own in judged.per_class().items()
    ]
    note = "Over all pixels of the split. Pixels with the ignored value count for nothing."
    sections = [section("Classes", note, card("Overlap", table(["class", "Dice", "IoU", "pixels"], rows)))]
    dices = np.array([Dice().value(counts, 1) for counts in overlaps])
    for title, chosen in (("Worst masks", np.argsort(dices)[:SHOWN]), ("Best masks", np.argsort(-dices)[:SHOWN])):
        split = dataset.reported.part("", judged.indices[chosen])
        samples = split.load(np.arange(len(split)))
        pixels, true = (
            picture.shown(picture.cropped(samples[picture.name])).pictures,
            mask.cropped(samples[mask.name])[..., 0],
        )
        assert pixels is not None
        both = [
            Shown(_overlaid(pixels, classes))
            for classes in (true.astype(int) - 1, _made(trained, split).argmax(axis=-1))
        ]
        figures = gallery(both, _captions(split, [f"Dice {dice:.3f}" for dice in dices[chosen]]))
        sections.append(section(title, "The true mask is above, and the net's below.", figures))
    return sections


def _overlaid(pixels: Array, classes: Array) -> Array:
    """The first class is left bare."""
    colours = _COLOURS[(classes - 1) % len(_COLOURS)]
    return np.where(classes[..., None] > 0, pixels[..., :3] * 0.5 + colours * 0.5, pixels[..., :3]).astype(np.uint8)


def reconstruction_sections(trained: TrainedNet, dataset: Dataset, judged: JudgedTarget) -> list[Html]:
    first, order, sections = dataset.preprocessing.inputs[0], np.argsort(-judged.decoded[:, 0]), []
    middle = max(0, len(order) // 2 - SHOWN // 2)
    for title, chosen in (("Most unusual", order[: 2 * SHOWN]), ("Typical", order[middle : middle + SHOWN])):
        split, errors = (
            dataset.reported.part("", judged.indices[chosen]),
            [f"error {one:.3f}" for one in judged.decoded[chosen, 0]],
        )
        given = first.shown(first.cropped(split.load(np.arange(len(split)))[first.name]))
        if given.pictures is None:
            names = [PurePath(split.sample_name(place)).name for place in range(len(split))]
            sections.append(
                section(
                    title,
                    "By how badly the net rebuilds them.",
                    cell_rows([("sample", names), ("score", errors)], [given]),
                )
            )
            continue
        scale, shift = first.scale_and_shift()
        figures = gallery([given, first.shown((_made(trained, split) - shift) / scale)], _captions(split, errors))
        sections.append(section(title, "The sample is above, and what the net rebuilds of it below.", figures))
    return sections


def sheets_section(folder: Path, last_step: int) -> Html:
    steps = sorted(
        int(file.stem) for file in folder.glob("*.png") if file.stem.isdecimal() and int(file.stem) <= last_step
    )
    figures = []
    for step in steps[:: -(len(steps) // MOST_SHEETS + 1)][::-1]:
        with Image.open(folder / f"{step}.png") as sheet:
            sheet.thumbnail((960, 960))
            figures.append(tag("figure", image(sheet, f"Samples at step {step}"), tag("figcaption", f"step {step:,}")))
    note = "Each column is drawn from the same noise."
    return section("Samples over time", note, tag("div", *figures, class_="card sheets")) if figures else Html()

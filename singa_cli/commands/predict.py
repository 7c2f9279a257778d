"""`singa predict`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa.engine.text import counted, shortened
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, path_type, plugin_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa.datasets.targets import Answer
    from singa_cli.actions.predict import Block, Prediction

ROWS_ALIGNED_TOGETHER = 10_000


@click.command()
@click.argument("snapshot", type=path_type)
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("--text", "texts", metavar="TEXT", multiple=True, help="A text as an input. May be repeated.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a table's column to the results. May be repeated.")
@click.option("--embed", is_flag=True, help="Give each input's vector: what the last dense layer reads.")
@click.option("--top", metavar="K", type=click.IntRange(min=1), help="Give the K likeliest classes.")
@click.option(
    "--output", metavar="PATH", type=path_type, help="Write a .csv, a folder of masks, or with --embed an .npy."
)
@device_option
@plugin_option
@json_option
def command(
    snapshot: Path,
    inputs: tuple[str, ...],
    texts: tuple[str, ...],
    keep: tuple[str, ...],
    embed: bool,
    top: int | None,
    output: Path | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Apply a trained net to new data.

    SNAPSHOT is a file, a run folder, hf:OWNER/MODEL, a folder in the hub's layout or an .onnx file. Each INPUT is a
    photo, a text file, a folder of them, a table or an .npz.
    """
    if not inputs and not texts:
        raise click.UsageError("Missing argument 'INPUT...'. Give files or folders, or --text.")
    with _startup.importing():
        from singa_cli.actions.predict import predict, write_predictions
        from singa_cli.ui.download_display import download_progress

    with download_progress() as progress:
        blocks = predict(snapshot, inputs, top, device, progress, output, texts, embed, keep)
    with terminal.json_list() if as_json else nullcontext() as add:
        if add is not None:
            blocks = _each_told(blocks, add)
        if output is not None:
            count = write_predictions(output, blocks)
            if not as_json:
                terminal.print_text(f"Wrote {counted(count, 'prediction')} to {output}")
        elif as_json:
            deque(blocks, maxlen=0)
        else:
            predictions = chain.from_iterable(blocks)
            while rows := [_row(each, top is not None) for each in islice(predictions, ROWS_ALIGNED_TOGETHER)]:
                terminal.print_table(None, rows)


def _each_told(blocks: Iterable["Block"], add: Callable[[object], None]) -> Iterator["Block"]:
    for block in blocks:
        for prediction in block:
            add(prediction.document())
        yield block


def _row(prediction: "Prediction", ranked: bool) -> list[str]:
    start = [prediction.input, *(prediction.keep or {}).values()]
    if prediction.outputs is not None:
        return [*start, *(f"{name}: {shortened(str(nested))}" for name, nested in prediction.outputs.items())]
    if prediction.mask is not None:
        return [*start, "  ".join(f"{name} {share:.1%}" for name, share in (prediction.scores or {}).items() if share)]
    if prediction.embedding is not None:
        return [*start, " ".join(f"{number:.5g}" for number in prediction.embedding)]
    return [*start, *(f"{name}: " * bool(name) + _text(one, ranked) for name, one in prediction.answers.items())]


def _text(answer: "Answer", ranked: bool) -> str:
    from singa_cli.ui.figures import given_text

    label, scores = answer.label, answer.scores
    if label is None or scores is None:
        return given_text(answer.value)
    names = list(scores) if ranked else [label] if isinstance(label, str) else label
    return "  ".join(f"{name} {scores[name]:.1%}" for name in names) or "(no label)"

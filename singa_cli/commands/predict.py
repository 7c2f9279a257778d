"""`singa predict`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa.engine.errors import counted
from singa_cli import startup, terminal
from singa_cli.options import device_option, json_option, plugin_option

if TYPE_CHECKING:
    from singa_cli.predicting import Prediction


@click.command()
@click.argument("snapshot", type=click.Path(path_type=Path))
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--top", metavar="K", type=click.IntRange(min=1), help="Give the K likeliest classes.")
@click.option("--output", metavar="FILE.csv", type=click.Path(path_type=Path), help="Write a table instead.")
@device_option
@plugin_option
@json_option
def command(
    snapshot: Path, inputs: tuple[str, ...], top: int | None, output: Path | None, device: str | None, as_json: bool
) -> None:
    """Apply a trained net to new data.

    SNAPSHOT is a file or a run folder. Each INPUT is a photo, a folder of photos, a table or an .npz.
    """
    with startup.importing():
        from singa_cli.download_display import download_progress
        from singa_cli.predicting import predict

    with download_progress() as progress:
        predictions = predict(snapshot, inputs, top, device, progress, output)
    if as_json:
        terminal.print_json(list(map(_document, predictions)))
    elif output is not None:
        terminal.print_text(f"Wrote {counted(len(predictions), 'prediction')} to {output}")
    else:
        terminal.print_table(None, [(each.input, _answer(each, ranked=top is not None)) for each in predictions])


def _document(prediction: "Prediction") -> dict[str, object]:
    if prediction.value is not None:
        return {"input": prediction.input, "value": prediction.value}
    return {"input": prediction.input, "label": prediction.label, "scores": prediction.scores}


def _answer(prediction: "Prediction", ranked: bool) -> str:
    label, scores, value = prediction.label, prediction.scores, prediction.value
    if isinstance(value, dict):
        return "  ".join(f"{name} {number:.7g}" for name, number in value.items())
    if label is None or scores is None:
        return f"{value:.7g}"
    names = list(scores) if ranked else [label] if isinstance(label, str) else label
    return "  ".join(f"{name} {scores[name]:.1%}" for name in names) or "(no label)"

"""`singa generate`."""

from pathlib import Path

import click

from singa.engine.text import counted
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, path_type, plugin_option
from singa_cli.ui import terminal


@click.command()
@click.argument("snapshot", type=path_type)
@click.option("--prompt", metavar="TEXT", default="", help="The text to continue, a question, or a picture's class.")
@click.option("--length", metavar="N", type=click.IntRange(min=1), default=200, help="The most tokens. Default: 200.")
@click.option(
    "--temperature",
    metavar="T",
    type=click.FloatRange(min=0),
    default=0.8,
    help="0 takes the likeliest token. Default: 0.8.",
)
@click.option("--top-k", metavar="K", type=click.IntRange(min=1), help="Draw among the K likeliest tokens.")
@click.option(
    "--top-p",
    metavar="P",
    type=click.FloatRange(0, 1, min_open=True),
    help="Draw among the likeliest tokens that add up to P.",
)
@click.option("--count", metavar="N", type=click.IntRange(1, 100_000), default=1, help="How many samples.")
@click.option("--seed", metavar="S", type=click.IntRange(min=0), help="Makes the draws repeatable.")
@click.option("--chat/--plain", default=None, help="Use the model's chat template or not. Default: if it is untuned.")
@click.option("--output", metavar="FOLDER", type=path_type, help="Write each sample to a file.")
@device_option
@plugin_option
@json_option
def command(
    snapshot: Path,
    prompt: str,
    length: int,
    temperature: float,
    top_k: int | None,
    top_p: float | None,
    count: int,
    seed: int | None,
    chat: bool | None,
    output: Path | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Write text with a language model, or draw pictures with a GAN, an RBM or a variational auto-encoder.

    SNAPSHOT is a file, a run folder, hf:OWNER/MODEL or a folder in the hub's layout.
    """
    with _startup.importing():
        from singa.engine.trainer.generator import Sampler
        from singa_cli.actions.generate import generate, makes_pictures
        from singa_cli.training.trained_net import TrainedNet

    trained, show = TrainedNet.open(snapshot), (lambda piece: None) if as_json or output else terminal.print_piece
    if makes_pictures(trained) and output is None:
        raise click.UsageError("This net draws pictures. Name a folder for them with --output.")
    made = generate(
        trained, prompt, length, Sampler(temperature, top_k, top_p), count, seed, chat, device, output, show
    )
    if as_json:
        terminal.print_json([one.document() for one in made])
    elif output:
        terminal.print_text(f"Wrote {counted(sum(1 for _ in made), 'sample')} to {output}")
    else:
        for number, _ in enumerate(made, 1):
            terminal.print_text("\n\n-----\n" * (number < count))

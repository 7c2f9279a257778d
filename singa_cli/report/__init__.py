"""`report.html`: one file that shows how a run went. It has no scripts, and loads nothing."""

from singa.datasets.dataset import Dataset
from singa.engine.files import replacing
from singa.engine.trainer.evaluation import Evaluation
from singa_cli.job.loader import job_to_yaml
from singa_cli.report import classes, curves, samples, values
from singa_cli.report.markup import Html, figure_text, metric_name, section, tag
from singa_cli.report.style import STYLE
from singa_cli.runs.folder import RunFolder
from singa_cli.runs.log import read_log
from singa_cli.runs.record import Record
from singa_cli.terminal import format_duration
from singa_cli.trained import Trained, reported_split

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(
    trained: Trained,
    folder: RunFolder,
    dataset: Dataset,
    evaluation: Evaluation | None = None,
    latest: Record | None = None,
) -> None:
    """`evaluation` is the snapshot's on the reported split, and is computed if it is missing.

    `latest` is the run's record at its end, where the snapshot is an earlier, better one.
    """
    split, data, run = reported_split(dataset), trained.record.preprocessing, latest or trained.record
    evaluation = evaluation or trained.evaluate(split)
    name = folder.path.resolve().name
    head = [
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("title", f"{name} · singa"),
        tag("style", Html(STYLE)),
    ]
    page = [
        _heading(name, trained, run, split.name, len(split)),
        _tiles(evaluation, split.name, run),
        curves.section_of(read_log(folder.metrics), trained.record.step),
        values.section_of(evaluation) if data.task == "regression" else classes.section_of(evaluation),
        samples.mistakes_section(evaluation, split),
        samples.training_section(trained, dataset),
        section("Job", "With every default filled in.", tag("pre", job_to_yaml(trained.job), class_="card")),
        tag("footer", " · ".join(f"{key} {fact}" for key, fact in run.environment.items())),
    ]
    document = tag("html", tag("head", *head), tag("body", tag("main", *page)), lang="en")
    with replacing(folder.report) as file:
        file.write(f"<!doctype html>\n{document}\n".encode())


def _heading(name: str, trained: Trained, run: Record, split_name: str, count: int) -> Html:
    sizes = ", ".join(f"{size:,} {part}" for part, size in run.data.splits.items())
    return tag(
        "header",
        tag("p", "singa run", class_="brand"),
        tag("h1", name),
        tag("p", tag("bdi", run.data.source), f": {sizes}"),
        tag("p", f"{trained.path.name} (step {trained.record.step:,}), measured on {count:,} {split_name} samples"),
    )


def _tiles(evaluation: Evaluation, split_name: str, run: Record) -> Html:
    labels = sorted(evaluation.metrics, key=lambda label: label == "loss")
    tiles = [(figure_text(label, evaluation.metrics[label]), f"{split_name} {metric_name(label)}") for label in labels]
    tiles.append((format_duration(run.standing.seconds), f"for {run.step:,} steps"))
    if run.standing.training_seconds:
        speed = run.step * evaluation.lesson.samples_per_step / run.standing.training_seconds
        tiles.append((f"{speed:,.0f}", f"samples/s on {run.environment['device']}"))
    cards = (tag("div", tag("strong", figure), caption, class_="card") for figure, caption in tiles)
    return tag("div", *cards, class_="tiles")

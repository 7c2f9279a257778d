"""`report.html`: one file that shows how a run went. It has no scripts, and loads nothing."""

from collections.abc import Sequence

from singa.datasets.pipeline.dataset import Dataset
from singa.engine.files import replacing as replacing
from singa.engine.text import format_duration
from singa.engine.trainer.evaluation import Evaluation
from singa_cli.job.loader import job_to_yaml
from singa_cli.report import classes, columns, curves, pictures, ranking, samples, values, writing
from singa_cli.report.markup import Html, section, tag
from singa_cli.report.markup import metric_name as metric_name
from singa_cli.report.page import figure_tiles, tiles_of, write_page
from singa_cli.store.folder import RunFolder
from singa_cli.store.log import read_log
from singa_cli.store.metadata import RunMetadata
from singa_cli.training.doubts import Doubt
from singa_cli.training.figures import Figures
from singa_cli.training.findings import JudgedTarget, judged_targets
from singa_cli.training.importance import quick_importances
from singa_cli.training.trained_net import TrainedNet
from singa_cli.ui.figures import baseline_text as baseline_text
from singa_cli.ui.figures import figure_text as figure_text
from singa_cli.ui.figures import interval_text as interval_text
from singa_cli.ui.figures import samples_text


def write_report(
    trained: TrainedNet,
    folder: RunFolder,
    dataset: Dataset,
    evaluation: Evaluation | None = None,
    latest: RunMetadata | None = None,
    test: Figures | None = None,
    doubts: Sequence[Doubt] | None = None,
) -> None:
    """`evaluation` is the snapshot's on the reported split, and is computed if it is missing.

    `latest` is the run's metadata at its end, where the snapshot is an earlier, better one.
    """
    split, data, run = dataset.reported, trained.metadata.preprocessing, latest or trained.metadata
    evaluation = evaluation or trained.evaluate(split)[0]
    judged = judged_targets(data, evaluation, split)
    name = folder.path.resolve().name
    page = [
        _heading(name, trained, run, split.name, len(split), test),
        _tiles(evaluation, split.name, run, trained.setup.samples_per_step, test),
        curves.section_of(read_log(folder.metrics), trained.metadata.step),
        pictures.sheets_section(folder.sheets, run.step),
        *_details(trained, dataset, judged, doubts),
        section("Job", "With every default filled in.", tag("pre", job_to_yaml(trained.job), class_="card")),
        tag("footer", " · ".join(f"{key} {fact}" for key, fact in run.environment.items())),
    ]
    write_page(folder.report, name, page, like=folder.last)


def _details(
    trained: TrainedNet, dataset: Dataset, judged: list[JudgedTarget], doubts: Sequence[Doubt] | None
) -> list[Html]:
    targets = dataset.preprocessing.targets
    if targets[0].has_positions:
        return [writing.section_of(trained, dataset)]
    if not targets[0].has_values:
        of_target = pictures.mask_sections if targets[0].truth else pictures.reconstruction_sections
        return of_target(trained, dataset, judged[0]) if targets[0].has_answers else []
    sections = (part for one in judged for part in _target_sections(one, dataset, len(targets) > 1))
    importance = columns.section_of(quick_importances(trained, dataset.reported))
    return [*sections, importance, samples.doubts_section(doubts, dataset), samples.training_section(trained, dataset)]


def _target_sections(judged: JudgedTarget, dataset: Dataset, is_named: bool) -> list[Html]:
    of, findings = f": {judged.target.name}" * is_named, judged.findings
    sections = [classes.section_of(judged, of)] if findings.class_counts is not None else []
    sections += [ranking.section_of(judged, of)] if len(findings.rankings) == 1 else []
    sections += [values.section_of(judged.target.outputs, findings.values, of)] if findings.values else []
    return [*sections, samples.mistakes_section(judged, dataset, of)]


def _heading(
    name: str, trained: TrainedNet, run: RunMetadata, split_name: str, count: int, test: Figures | None
) -> Html:
    measured = (
        samples_text("test", test.samples, test.independent_samples) if test else samples_text(split_name, count, count)
    )
    if split_name != "test":
        role = "chose it" if split_name == "validation" else "trained it"
        measured += f". The {'details below' if test else 'figures'} are of the {split_name} samples, which {role}."
    if caveat := trained.metadata.preprocessing.targets[0].caveat:
        measured += f". {caveat}"
    sizes = ", ".join(f"{size:,} {part}" for part, size in run.data.splits.items())
    return tag(
        "header",
        tag("p", "singa run", class_="brand"),
        tag("h1", name),
        tag("p", tag("bdi", trained.job.data.source), f": {sizes}"),
        tag("p", f"{trained.path.name} (step {trained.metadata.step:,}), measured on {measured}"),
    )


def _tiles(
    evaluation: Evaluation, split_name: str, run: RunMetadata, samples_per_step: int, test: Figures | None
) -> Html:
    tiles = figure_tiles(evaluation.metrics, split_name, test)
    tiles.append((format_duration(run.state.seconds), f"for {run.step:,} steps"))
    if run.state.training_seconds:
        speed = run.step * samples_per_step / run.state.training_seconds
        tiles.append((f"{speed:,.0f}", f"samples/s on {run.environment['device']}"))
    return tiles_of(tiles)

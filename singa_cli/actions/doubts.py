"""`singa doubts` from start to end."""

import logging
from contextlib import suppress
from pathlib import Path

from singa.datasets.sources.builtin import Progress
from singa.engine.errors import SingaError
from singa.engine.text import format_duration
from singa_cli.report import write_report
from singa_cli.store import hub
from singa_cli.store.folder import RunFolder
from singa_cli.training.doubts import USUAL_FOLDS, Doubt, cross_validated, judged, ranked
from singa_cli.training.ensemble import open_nets
from singa_cli.training.figures import stored_figures

logger = logging.getLogger(__name__)


def doubts(snapshot: Path, folds: int | None, device: str | None, progress: Progress | None) -> list[Doubt]:
    """All samples, the most doubtful first. A run's report gains the first few."""
    nets, found = open_nets(snapshot), list[Doubt]()
    if len(nets) > 1 and folds is None:
        for net in nets:
            split = net.split(None, "test", progress)
            found += judged(split, net.metadata.preprocessing.targets, net.outputs(split, device))
        return ranked(found)
    trained, count = nets[0], folds or USUAL_FOLDS
    dataset, seconds = trained.dataset(progress), format_duration(trained.metadata.state.training_seconds)
    logger.info("Training the job %d more times, each without a part of the samples. It took %s once.", count, seconds)
    if (weights := trained.job.net.weights) and not weights.startswith(hub.PREFIX):
        logger.info("If %s was trained on these labels, it will defend the wrong ones.", weights)
    found, folder = ranked(cross_validated(trained, dataset, device, count)), RunFolder(snapshot)
    if folder.report.is_file():
        with suppress(SingaError, OSError), folder.locked():  # The list is the result, whatever becomes of the page.
            latest = folder.metadata().get(folder.last)
            write_report(trained, folder, dataset, None, latest, stored_figures(folder, trained.metadata.step), found)
            logger.info("%s now shows the first of them.", folder.report)
    return found

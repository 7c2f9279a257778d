"""Everything that comes before a run's first step: its folder, its saved state, its device and its data."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.pipeline.dataset import Dataset
from singa.datasets.sources.builtin import Progress
from singa.engine.arrays import Weights
from singa.engine.cluster.workers import Workers
from singa.engine.devices.base import Device
from singa.engine.errors import UserError
from singa.engine.formats.snapshot import NewerFormatError
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.store.claim import claim_folder
from singa_cli.store.folder import RunFolder
from singa_cli.store.locations import is_lost, paths_in, with_paths
from singa_cli.store.metadata import RunMetadata
from singa_cli.training.compiled_job import CompiledJob, check_before_download, compile_job, device_for
from singa_cli.training.job_data import KeptData, open_job_data
from singa_cli.training.resume import require_same_data


@dataclass
class OpenRun:
    job: Job
    """As it is stored."""
    folder: RunFolder
    dataset: Dataset
    compiled: CompiledJob
    saved: RunMetadata | None
    """Of the snapshot to continue from. A new run has none."""
    _tensors: Weights

    def take_tensors(self) -> Weights:
        """That snapshot's, for the leader. They are not kept, as the device will hold them."""
        tensors, self._tensors = self._tensors, {}
        return tensors


def open_run(
    loaded: LoadedJob,
    out: Path | None,
    restart: bool,
    progress: Progress | None,
    workers: Workers,
    held: ExitStack,
    kept: KeptData | None = None,
) -> OpenRun:
    """Every worker calls this. `held` takes the folder's lock."""
    job = _followed(loaded)
    check_before_download(job)  # Even with the data at hand: opening a GPU takes longer than a mistake should cost.
    folder = workers.lead(lambda: claim_folder(loaded, job, out, restart, held))
    saved, tensors = _saved_run(folder, restart, workers)
    device = device_for(job, workers, any_precision=saved is not None)
    dataset = _open_data(job, saved, folder, device, progress, workers, kept)
    settled = job
    if saved and not saved.state.warms_average and job.updater.ema and job.updater.ema_warmup is None:
        settled = job.model_copy(update={"updater": job.updater.model_copy(update={"ema_warmup": False})})
    return OpenRun(job, folder, dataset, compile_job(settled, dataset, device, workers), saved, tensors)


def _followed(loaded: LoadedJob) -> Job:
    """A run folder's job names the data where it was, and the two may have been moved since."""
    with suppress(NewerFormatError):  # With --restart it is no obstacle, and otherwise it is refused later.
        for path, metadata in RunFolder(loaded.run_folder).metadata().items() if loaded.run_folder else ():
            lost = [key for key, location in paths_in(loaded.job).items() if is_lost(location)]
            found = paths_in(metadata.parse_job(path)) if lost else {}
            moved = {key: found[key] for key in lost if _is_moved(paths_in(loaded.job)[key], found.get(key))}
            return with_paths(loaded.job, moved)
    return loaded.job


def _is_moved(lost: str, found: str | None) -> bool:
    return found is not None and not is_lost(found) and Path(found).name == Path(lost).name


def _saved_run(folder: RunFolder, restart: bool, workers: Workers) -> tuple[RunMetadata | None, Weights]:
    """The metadata of the run to continue, if any, and for the leader its tensors."""
    snapshot, metadata = (folder.newest_snapshot() if workers.leads and not restart else None) or (None, None)
    return workers.lead(lambda: metadata), snapshot.tensors if snapshot else {}


def _open_data(
    job: Job,
    metadata: RunMetadata | None,
    folder: RunFolder,
    device: Device,
    progress: Progress | None,
    workers: Workers,
    kept: KeptData | None,
) -> Dataset:
    with workers.first_on_each_machine():
        try:
            dataset = open_job_data(job, metadata.preprocessing if metadata else None, progress, device, kept)
        except UserError as error:
            if metadata is None or error.key[:1] != ("data",):
                raise
            advice = f"If the data has changed since the run in {folder.path} was saved, start anew with --restart."
            raise UserError(f"{error}\n{advice}", error.key) from error
    for rank, fingerprint in enumerate(fingerprints := workers.all_gather(dataset.fingerprint)):
        if fingerprint != fingerprints[0]:
            raise UserError(
                f"Worker {rank} finds other data here than worker 0. Give each machine the same copy.",
                ("data", "source"),
            )
    if metadata is not None:
        require_same_data(metadata, dataset, folder)
    return dataset

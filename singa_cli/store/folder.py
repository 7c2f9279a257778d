"""A run folder's files, and the lock that keeps two processes out of one folder."""

import itertools
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from singa.engine.errors import RunError, UserError
from singa.engine.files import exclusive, leftovers, replacing
from singa.engine.formats.snapshot import NewerFormatError, Snapshot, read_facts, read_snapshot
from singa_cli.job.files import RUN_JOB, RUN_JOB_HEADING, has_run_heading, is_run_job
from singa_cli.job.loader import job_to_yaml, load_job
from singa_cli.job.spec import Job
from singa_cli.store.folds import FoldsFolder
from singa_cli.store.metadata import RunMetadata
from singa_cli.store.sweeps import SweepFolder

logger = logging.getLogger(__name__)


class BusyError(UserError):
    """Another process holds the folder."""


@dataclass(frozen=True)
class RunFolder:
    path: Path
    _held: list[os.stat_result] = field(default_factory=list, compare=False, repr=False)
    """The lock file, while this process holds it."""

    @property
    def job(self) -> Path:
        return self.path / RUN_JOB

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def test(self) -> Path:
        return self.path / "test.json"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def sheets(self) -> Path:
        return self.path / "sample-sheets"

    @property
    def last(self) -> Path:
        return self.path / "last.safetensors"

    @property
    def previous(self) -> Path:
        return self.path / "previous.safetensors"

    @property
    def best(self) -> Path:
        return self.path / "best.safetensors"

    @property
    def lock(self) -> Path:
        """Its holder writes its job's digest in it, which tells others whose the folder is while it is empty."""
        return self.path / ".lock"

    def snapshots(self) -> list[Path]:
        return [path for path in (self.last, self.previous, self.best) if path.exists()]

    def contents(self) -> list[Path]:
        """What has one of a run's names here. Anything else in the folder is the user's."""
        return [path for path in self._own_names() if os.path.lexists(path)]

    def _own_names(self) -> tuple[Path, ...]:
        return (
            self.best,
            self.previous,
            self.last,
            self.metrics,
            self.test,
            self.report,
            self.tensorboard,
            self.sheets,
            self.job,
        )

    def foreign_files(self) -> list[Path]:
        """Those of `contents` that singa cannot have written."""
        if has_run_heading(self.job):
            return []
        with suppress(NewerFormatError):
            if not self.metadata():
                return self.contents()
        return [self.job] * self.job.exists()

    def require_held(self) -> None:
        """A lock goes with its folder, so another run may have started in one of the same name."""
        with suppress(OSError):
            if not self._held or os.path.samestat(self._held[0], self.lock.stat()):
                return
        raise RunError(f"{self.path} was deleted or replaced while this run was in progress, so the run stops.")

    def metadata(self) -> dict[Path, RunMetadata]:
        """Of the snapshots whose metadata can be read. That is quick, as no checksum is verified."""
        records = {}
        for path in self.snapshots():
            try:
                records[path] = RunMetadata.read(read_facts(path), path)
            except NewerFormatError:
                raise
            except UserError:
                continue
        return records

    def stored_job(self) -> Job | None:
        """The job that trained here, or `None` if it cannot be told. The snapshots know best."""
        records = self.metadata()
        # Damage to a digit leaves a valid job, and the run must not pass for another.
        in_doubt = any(one.job != other.job for one, other in itertools.pairwise(records.values()))
        for path, metadata in records.items():
            with suppress(UserError):
                if in_doubt:
                    read_snapshot(path)
                return metadata.parse_job(path)
        with suppress(UserError, OSError):
            if is_run_job(self.job):
                return load_job(self.job).job
        return None

    def write_job(self, job: Job) -> None:
        with replacing(self.job) as file:
            file.write(f"{RUN_JOB_HEADING}\n{job_to_yaml(job)}".encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder if need be, and removes it again if no run was started in it."""
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UserError(
                f"Cannot make the run folder {self.path}: {error.strerror}. Choose one with --out."
            ) from error
        with exclusive(self.lock, self._refuse_as_busy) as is_locked:
            if not is_locked:
                logger.warning("%s cannot be locked on its file system. Take care to run one process there.", self.path)
            self._held[:] = [self.lock.stat()]
            for leftover in itertools.chain.from_iterable(map(leftovers, self._own_names())):
                leftover.unlink()
            try:
                yield
            finally:
                if made and not self.contents():
                    with suppress(OSError, RunError):
                        self.require_held()
                        self.lock.unlink()
                        for folder in made:
                            folder.rmdir()

    def _refuse_as_busy(self) -> None:
        raise BusyError(f"A run is in progress in {self.path}. Wait for it, or choose another --out.")

    def move_aside(self) -> None:
        if not self.contents():
            return
        here = self.path.resolve()
        places = (here.with_name(f"{here.name}.old-{number}") for number in itertools.count(1))
        aside = next(place for place in places if not place.exists())
        aside.mkdir()
        for path in self.contents():
            shutil.move(path, aside / path.name)
        logger.info("The earlier run is now in %s.", aside)

    def newest_snapshot(self) -> tuple[Snapshot, RunMetadata] | None:
        """The snapshot to resume from. A damaged one is renamed, so that saving never rotates it over a good one."""
        whole: list[tuple[RunMetadata, Snapshot, Path]] = []
        damaged = []
        for path in self.snapshots():
            if whole and path == self.previous:
                continue
            try:
                snapshot = read_snapshot(path)
                whole.append((RunMetadata.read(snapshot.facts, path), snapshot, path))
            except NewerFormatError:
                raise
            except UserError as error:
                damaged.append((path, error))
        if not whole:
            if damaged:
                reasons = "\n".join(str(error) for _, error in damaged)
                raise RunError(
                    f"{reasons}\nNo snapshot of this run is whole. --restart moves them aside and starts anew."
                )
            return None
        # A best that is ahead of `last` was written just before a kill, and is as good to resume from.
        metadata, snapshot, chosen = max(whole, key=lambda found: found[0].step)
        for path, reason in damaged:
            logger.warning("%s Falling back to %s, of step %d.", reason, chosen.name, metadata.step)
            path.replace(path.with_suffix(".damaged"))
        if chosen != self.last:
            with replacing(self.last) as file:
                file.write(chosen.read_bytes())
        if not self.best.exists():
            metadata.state.best = None
        return snapshot, metadata


def open_snapshot(path: Path) -> tuple[Path, Snapshot]:
    """A file as it is; of a run folder its best snapshot, else its last, passing over any that is damaged."""
    if not path.exists():
        raise UserError(f"There is no file or run folder {path}.")
    sweep = SweepFolder(path)
    if sweep.facts and not sweep.winners:
        raise UserError(f"The sweep in {path} has no winner yet. The same `singa sweep` command continues it.")
    folder = RunFolder(sweep.run(sweep.winners[-1]) if sweep.facts else path)
    files = [file for file in (folder.best, folder.last, folder.previous) if file.exists()] if path.is_dir() else [path]
    if not files and FoldsFolder(path).count:
        raise UserError(
            f"{path} holds a net for each fold, and this takes one. Name it, as in {FoldsFolder(path).run(1)}."
        )
    if not files and SweepFolder(path.parent).facts:
        raise UserError(f"{path} did not win its sweep, so it kept no snapshot. `singa train {path}` trains it again.")
    if not files:
        raise UserError(f"{path} holds no snapshot. Give a run folder, such as runs/quickstart, or a snapshot file.")
    for file, fallback in itertools.pairwise(files):
        try:
            return file, read_snapshot(file)
        except NewerFormatError:
            raise
        except UserError as error:
            logger.warning("%s Falling back to %s.", error, fallback.name)
    return files[-1], read_snapshot(files[-1])

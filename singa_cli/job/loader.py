"""From a file, a shipped job, a run folder or a mapping, and any KEY=VALUE arguments, to a checked `Job`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from singa.engine.errors import UserError, UserErrors
from singa.engine.parts import Part
from singa_cli.job import files, limits, plugins, syntax
from singa_cli.job.converter import convert
from singa_cli.job.files import shipped_jobs
from singa_cli.job.merge import merge
from singa_cli.job.mistakes import Mistake, Mistakes, gathering
from singa_cli.job.nodes import Entries, Node, Origin, Place, Scalar, find, is_null
from singa_cli.job.overrides import read_override
from singa_cli.job.reader import Budget, read_python, read_yaml
from singa_cli.job.scalars import absolute
from singa_cli.job.spec import Job
from singa_cli.job.sweep import with_dotted_space
from singa_cli.job.writer import job_to_yaml, one_line

__all__ = ["LoadedJob", "job_to_yaml", "load_job", "load_part", "shipped_jobs"]

_Part = TypeVar("_Part", bound=Part)


@dataclass(frozen=True)
class LoadedJob:
    job: Job
    name: str
    """The file's stem, the shipped job's name or the run folder's name. A mapping is called `job`."""
    run_folder: Path | None
    """The folder that the job was read from, if it was named as a run."""
    written: Node = field(repr=False, compare=False)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds the file and line to each `UserError` with a `key` that is raised inside."""
        try:
            yield
        except UserError as error:
            located = self._locate(error)
            if located is error:
                raise
            raise located from error

    def with_settings(self, settings: Mapping[str, Any]) -> "LoadedJob":
        """Each is a dotted key with a plain value. Paths start where those of the `sweep` block do."""
        tree, folder = self.written, find(self.written, ("sweep", "space")).origin.folder
        assert isinstance(tree, Entries)
        with gathering() as mistakes:
            reader = _Reader(mistakes)
            for key, value in settings.items():
                tree = reader.override(tree, f"{key}={one_line(value)}", folder)
            job = convert(tree, Job, mistakes)
        return replace(self, job=job, written=tree)

    def is_typed_absolute(self, key: Sequence[str]) -> bool:
        """Whether the user wrote an absolute path there. A run folder's job has them from singa."""
        node = self.written
        for step in key:
            if not isinstance(node, Entries) or step not in node.entries:
                return False
            node = node.entries[step].value
        return isinstance(node, Scalar) and Path(node.text).is_absolute() and not node.place.origin.is_run_job

    def _locate(self, error: UserError) -> UserError:
        if isinstance(error, UserErrors):
            return UserErrors([self._locate(each) for each in error.errors])
        if not error.key or isinstance(error, Mistake):
            return error
        return Mistake(find(self.written, error.key), error.key, str(error))


def load_job(
    source: str | Path | Mapping[str, Any], overrides: Sequence[str] = (), device: str | None = None
) -> LoadedJob:
    """Raises one `UserError` that holds every mistake found. `device` is one more override."""
    plugins.load_installed()
    name, run_folder = "job", None
    with gathering() as mistakes:
        reader = _Reader(mistakes)
        if isinstance(source, Mapping):
            tree = reader.mapping(source)
        else:
            path = _path_of(source, Path.cwd())
            file = files.job_file(path, str(source))
            tree = reader.file(file, chain=())
            run_folder = file.parent if files.is_run_job(file) else None
            name = file.parent.name if run_folder or path.is_dir() else path.stem
        for argument in [*overrides, f"device={device}"] if device else overrides:
            tree = reader.override(tree, argument)
        job = convert(tree := with_dotted_space(tree), Job, mistakes)
    return LoadedJob(job, name, run_folder, tree)


def load_part(family: type[_Part], name: str, keys: Mapping[str, Any]) -> _Part:
    """One part, from keys in Python that are read and checked as a job's are."""
    try:
        member = family.member(name)
    except ValueError as error:
        raise UserError(str(error)) from None
    with gathering() as mistakes:
        tree = read_python(keys, Place(Origin(f"the {family.kind} {member.type_name}", Path.cwd())), Budget())
        assert isinstance(tree, Entries)
        return convert(tree, member, mistakes)


def _path_of(source: str | Path, folder: Path) -> Path:
    """A shipped job's name wins over a file's, unless it is written like ./quickstart. A `Path` drops the ./"""
    if not str(source):
        raise UserError("The job's name is empty. Give a job file, a run folder or a shipped job.")
    path, shipped = Path(absolute(str(source), folder)), files.shipped_job(str(source))
    return shipped if shipped and (isinstance(source, str) or not path.exists()) else path


class _Reader:
    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._budget = Budget()

    def mapping(self, source: Mapping[str, Any]) -> Entries:
        place = Place(Origin("the job", Path.cwd()))
        return self._extended(read_python(source, place, self._budget), place.origin, chain=())

    def file(self, file: Path, chain: tuple[Path, ...]) -> Entries:
        origin = files.origin_of(file)
        text = syntax.decode(files.read_bytes(file, origin), origin)
        return self._extended(read_yaml(text, origin, self._budget, self._mistakes), origin, (*chain, file))

    def override(self, tree: Entries, argument: str, folder: Path | None = None) -> Entries:
        change = read_override(argument, self._budget, self._mistakes, folder)
        return tree if change is None else merge(tree, change, Job, self._mistakes)

    def _extended(self, root: Node | None, origin: Origin, chain: tuple[Path, ...]) -> Entries:
        if not isinstance(root, Entries):
            problem = "This file is empty." if root is None else "This is not a mapping of keys."
            least = "The least that a job needs is `data: {source: ...}` and `net: {model: ...}`."
            raise Mistake(root.place if root else Place(origin), (), f"{problem} {least}")
        entries = dict(root.entries)
        extends = entries.pop("extends", None)
        own = Entries(root.place, entries)
        if extends is None or is_null(extends.value):
            return own
        try:
            base = self.file(_base_file(extends.value, origin, chain), chain)
        except UserError as error:
            if isinstance(error, Mistake):
                raise
            raise Mistake(extends.place, ("extends",), str(error)) from error
        return merge(base, own, Job, self._mistakes)


def _base_file(named: Node, origin: Origin, chain: tuple[Path, ...]) -> Path:
    if not isinstance(named, Scalar):
        raise UserError("Give one job file, run folder or shipped job.")
    file = files.job_file(_path_of(named.text, origin.folder), named.text)
    if not file.is_file():
        raise UserError(f"{file} is not an ordinary file.")
    if any(map(file.samefile, chain)):
        circle = " extends ".join(files.origin_of(each).label for each in (*chain, file))
        raise UserError(f"The jobs extend each other in a circle: {circle}.")
    if len(chain) >= limits.FILES:
        raise UserError(f"More than {limits.FILES} files extend each other, which is the limit.")
    return file

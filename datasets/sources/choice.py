"""Telling which source a path is."""

from pathlib import Path

from singa.datasets.sources.base import Request, Source, Splits
from singa.datasets.sources.builtin import SETS, is_builtin
from singa.datasets.spec import DataSpec
from singa.datasets.tables.files import PACKED_ENDINGS
from singa.engine.errors import Checks, UserError, suggest

PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff")

_SAVE_AS_NPZ = "Save the arrays with numpy.savez(FILE, x=samples, y=targets)."
_ADVICE_BY_ENDING = {
    ending: advice
    for endings, advice in [
        (".numbers", "Save the table as CSV."),
        (".zip .tar .gz .tgz .bz2 .xz .zst .7z .rar", "Unpack the archive, and give what was in it."),
        (".onnx", "It is a model: give your data here, and the model as --model for `singa init`, or as net.model."),
        (".npy .h5 .hdf5 .mat .pt .pth .pkl .pickle", _SAVE_AS_NPZ),
    ]
    for ending in endings.split()
}


def _sources() -> tuple[type[Source], ...]:
    """The first that recognises a path reads it. Work without data, such as a benchmark, never loads them."""
    from singa.datasets.sources.arrays.source import Arrays
    from singa.datasets.sources.photos.source import MaskedPhotos, PhotoFolder, PhotoList
    from singa.datasets.sources.records.source import Lmdb, Records
    from singa.datasets.sources.table import Table
    from singa.datasets.sources.text import TextFile, TextFolder

    return Lmdb, MaskedPhotos, TextFolder, PhotoFolder, Arrays, PhotoList, Records, TextFile, Table


def source_at(location: str, request: Request) -> Source:
    source = recognised(location, request)
    if source is None:
        raise unreadable(Path(location))
    return source


def recognised(location: str, request: Request) -> Source | None:
    """Content decides where it can, and the ending otherwise. `None` is a file of another kind, such as one photo."""
    if is_builtin(location):
        from singa.datasets.sources.builtin.source import Builtin

        return Builtin(location=location)
    path = Path(location)
    start = _start_of(path, location, may_be_empty=request.wants_text and not request.needs_targets)
    ending, kinds = path.suffix.lower(), _sources()
    if start is not None and ending in (*_ADVICE_BY_ENDING, *PICTURE_ENDINGS):
        kinds = kinds[-1:] if ending in PACKED_ENDINGS and not path.stem.lower().endswith(".tar") else ()
    return next((kind(location=location) for kind in kinds if kind.recognises(path, start, request)), None)


def _start_of(path: Path, location: str, may_be_empty: bool) -> bytes | None:
    try:
        if path.is_dir():
            return None
        if not path.exists():
            raise UserError(f"There is no file or folder {location}.{_nearest(path)}")
        if not path.is_file():
            raise UserError(f"{location} is a pipe or a device. Save its content as a file, and give that.")
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise UserError(f"Could not read {location}: {error.strerror or error}.") from error
    if not start and not may_be_empty:
        raise UserError(f"{location} is empty.")
    return start


def _nearest(path: Path) -> str:
    try:
        neighbours = [entry.name for entry in path.parent.iterdir()]
    except OSError:
        neighbours = []
    return suggest(path.name, [*SETS, *neighbours]) or f" The built-in sets are {', '.join(SETS)}."


def job_source(request: Request) -> Source:
    """The job's own, once it is known to follow all the job's keys."""
    spec, checks = request.spec, Checks()
    source = source_at(spec.source, request)
    for key, field in DataSpec.model_fields.items():
        followers = [kind.noun for kind in _sources() if key in kind.keys]
        if followers and key not in source.keys and getattr(spec, key) != field.default:
            message = f"`{key}` is for {' or '.join(followers)}, but {spec.source} is {source.noun}. Remove the key."
            checks.keep(UserError(message, ("data", key)))
    checks.raise_any()
    return source


def read_source(source: Source, request: Request) -> Splits:
    """Its splits that have samples. There is at least one."""
    found = {name: examples for name, examples in source.read(request).items() if len(examples)}
    if not found:
        raise UserError(f"{source.location} holds no samples.")
    return found


def unreadable(path: Path) -> UserError:
    advice = _ADVICE_BY_ENDING.get(
        path.suffix.lower(),
        "Give a built-in set, a folder with a folder of photos for each class, a table, an .npz, "
        "or a SINGA BinFile or kvfile.",
    )
    return UserError(f"{path} is not a kind of data that singa reads. {advice}")


def may_be_photo(path: Path) -> bool:
    """Whether a file of no other kind is worth giving to the picture decoder, which goes by content."""
    return path.suffix.lower() not in _ADVICE_BY_ENDING

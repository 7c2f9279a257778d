"""Telling what kind of source a path is, and handing it to its reader."""

from enum import Enum
from pathlib import Path

from singa.datasets.builtin import SETS, Progress, is_builtin
from singa.datasets.examples import Examples, Request, SplitName
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError, UserErrors, suggest

TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".txt")
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff")

_SAVE_AS_NPZ = "Save the arrays with numpy.savez(FILE, x=samples, y=targets)."
_ADVICE_BY_ENDING = {
    ending: advice
    for endings, advice in [
        (".xlsx .xlsm .xls .ods .numbers .parquet .feather .json .jsonl", "Save the table as CSV."),
        (".zip .tar .gz .tgz .bz2 .xz .7z .rar", "Unpack the archive, and give what was in it."),
        (".npy .h5 .hdf5 .mat .pt .pth .pkl .pickle", _SAVE_AS_NPZ),
    ]
    for ending in endings.split()
}


class Kind(Enum):
    BUILTIN = "a built-in set"
    ARRAYS = "an .npz"
    PHOTO_FOLDER = "a folder of photos"
    PHOTO_LIST = "a list of photos"
    TABLE = "a table"
    RECORDS = "a file of SINGA's records"
    OTHER_FILE = "a file of another kind"


_PHOTOS = (Kind.PHOTO_FOLDER, Kind.PHOTO_LIST)
_KINDS_BY_KEY: dict[str, tuple[Kind, ...]] = {
    "layout": (Kind.ARRAYS,),
    "shape": (Kind.RECORDS,),
    "target": (Kind.TABLE, Kind.PHOTO_LIST),
    "ignore": (Kind.TABLE, Kind.PHOTO_LIST),
    "decimal_mark": (Kind.TABLE, Kind.PHOTO_LIST),
    "date_order": (Kind.TABLE,),
    "image_size": _PHOTOS,
    "fit": _PHOTOS,
    "skip_bad_files": _PHOTOS,
}
"""The keys that only some kinds of source can follow."""


def kind_of(source: str, request: Request) -> Kind:
    """Content decides where it can, and the ending otherwise."""
    if is_builtin(source):
        return Kind.BUILTIN
    path = Path(source)
    try:
        if path.is_dir():
            return Kind.PHOTO_FOLDER
        if not path.exists():
            raise UserError(f"There is no file or folder {source}.{_nearest(path)}")
        if not path.is_file():
            raise UserError(f"{source} is a pipe or a device. Save its content as a file, and give that.")
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise UserError(f"Could not read {source}: {error.strerror or error}.") from error
    if not start:
        raise UserError(f"{source} is empty.")
    return _kind_of_file(path, start, request)


def _kind_of_file(path: Path, start: bytes, request: Request) -> Kind:
    ending = path.suffix.lower()
    if ending in _ADVICE_BY_ENDING or ending in PICTURE_ENDINGS:
        return Kind.OTHER_FILE
    if ending == ".npz" or start == b"PK\x03\x04":
        return Kind.ARRAYS
    if ending not in TABLE_ENDINGS:
        return Kind.RECORDS if _holds_records(path) else Kind.OTHER_FILE
    if request.known and request.known.reader == "table":
        return Kind.TABLE

    from singa.datasets.photos import lists_photos

    if lists_photos(path):
        return Kind.PHOTO_LIST
    # A table's header may be all numbers, which a named target shows.
    return Kind.RECORDS if request.spec.target is None and _holds_records(path) else Kind.TABLE


def _holds_records(path: Path) -> bool:
    from singa.datasets.records import holds_records

    return holds_records(path)


def _nearest(path: Path) -> str:
    try:
        neighbours = [entry.name for entry in path.parent.iterdir()]
    except OSError:
        neighbours = []
    return suggest(path.name, [*SETS, *neighbours]) or f" The built-in sets are {', '.join(SETS)}."


def refuse_idle_keys(spec: DataSpec, kind: Kind) -> None:
    errors = [
        UserError(
            f"`{key}` is for {' or '.join(other.value for other in kinds)}, but {spec.source} is {kind.value}. "
            "Remove the key.",
            ("data", key),
        )
        for key, kinds in _KINDS_BY_KEY.items()
        if kind not in (*kinds, Kind.OTHER_FILE) and getattr(spec, key) != DataSpec.model_fields[key].default
    ]
    if errors:
        raise errors[0] if len(errors) == 1 else UserErrors(errors)


def read_source(source: str, kind: Kind, request: Request, progress: Progress | None) -> dict[SplitName, Examples]:
    """The source's splits that have samples. There is at least one."""
    found = {name: examples for name, examples in _read(source, kind, request, progress).items() if len(examples)}
    if not found:
        raise UserError(f"{source} holds no samples.")
    return found


def _read(source: str, kind: Kind, request: Request, progress: Progress | None) -> dict[SplitName, Examples]:
    path = Path(source)
    if kind is Kind.BUILTIN:
        from singa.datasets.builtin.reader import read_builtin

        return read_builtin(SETS[source], request, progress)
    if kind is Kind.ARRAYS:
        from singa.datasets.arrays.reader import read_arrays

        return read_arrays(path, request)
    if kind in _PHOTOS:
        from singa.datasets.photos import read_photos

        return read_photos(path, request)
    if kind is Kind.TABLE:
        from singa.datasets.tables import read_table

        return read_table(path, request)
    if kind is Kind.RECORDS:
        from singa.datasets.records import read_records

        return read_records(path, request)
    raise unreadable(path)


def unreadable(path: Path) -> UserError:
    advice = _ADVICE_BY_ENDING.get(
        path.suffix.lower(),
        "Give a built-in set, a folder with a folder of photos for each class, a .csv or .tsv, an .npz, "
        "or a SINGA BinFile or kvfile.",
    )
    return UserError(f"{path} is not a kind of data that singa reads. {advice}")


def may_be_photo(path: Path) -> bool:
    """Whether a file of no other kind is worth giving to the picture decoder, which goes by content."""
    return path.suffix.lower() not in _ADVICE_BY_ENDING

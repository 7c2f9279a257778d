"""Predicted masks as PNG files, which never take the place of any that people have drawn."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa_cli.store.outputs import prepare_output

_MAKER = "Software", "singa"


def mask_files(folder: Path, pictures: Sequence[str]) -> dict[str, Path]:
    """By picture. Call it before the work."""
    if folder.is_file() or folder.suffix.lower() in (".csv", ".tsv", ".npy", ".png"):
        raise UserError(f"Masks are written to a folder, and {folder} is none. Choose another name.")
    files, owners = {path: folder / f"{Path(path).stem}.png" for path in pictures}, dict[str, str]()
    for path, file in files.items():
        if (owner := owners.setdefault(file.name.casefold(), path)) != path:
            raise UserError(f"The masks of {owner} and {path} would both be {file}. Predict their folders one by one.")
        if file.exists() and not _is_ours(file):
            raise UserError(f"{file} exists already, and is no prediction. Choose another folder.")
        prepare_output(file, {"an input": [path]})
    return files


def _is_ours(file: Path) -> bool:
    with suppress(OSError, ValueError), Image.open(file, formats=["PNG"]) as picture:
        return _MAKER in picture.info.items()
    return False


def write_mask(file: Path, mask: Image.Image) -> None:
    facts = PngInfo()
    facts.add_text(*_MAKER)
    with replacing(file) as stream:
        mask.save(stream, "PNG", pnginfo=facts)

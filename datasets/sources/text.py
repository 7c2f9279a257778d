"""Plain text: a file, a folder of files, or a folder of files for each class."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from singa.datasets.examples import Examples, SplitName, TargetColumn, Texts, digest
from singa.datasets.sources.base import END_OF_TEXT, Request, Source, Splits
from singa.datasets.sources.choice import PICTURE_ENDINGS
from singa.datasets.sources.folders import contents, readable
from singa.datasets.sources.split_names import split_named
from singa.datasets.tables.files import form_of
from singa.datasets.tables.rows import Encoding, Rows, read_text
from singa.datasets.tables.text import loose, tidy
from singa.datasets.targets import Classes
from singa.datasets.targets.named import in_order
from singa.engine.errors import UserError
from singa.engine.text import counted, quoted, some

logger = logging.getLogger(__name__)

TEXT_ENDINGS = (".txt", ".text", ".md")
PIECE_CHARACTERS = 2**16
_UNLABELLED = ("unsup", "unsupervised", "unlabeled", "unlabelled")
_KEYS = ("tokenizer", "length", "encoding")


class TextFile(Source, type="text_file"):
    """One document."""

    noun = "a text"
    keys = _KEYS

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        """A `.txt` may also be a table."""
        spec, known, ending = request.spec, request.known, path.suffix.lower()
        if (
            start is None
            or ending in (".csv", ".tsv", ".tab", ".npz")
            or (ending not in TEXT_ENDINGS and form_of(path) != "text")
        ):
            return False
        if known:
            names = set(map(loose, known.tokens.columns)) if known.tokens else set()
            return known.tokens is not None and not any(
                names <= set(map(loose, row)) for row in first_rows(path) if names
            )
        if spec.target or spec.inputs:
            return False
        return request.wants_text or (ending in TEXT_ENDINGS and not is_tabular(first_rows(path)))

    def is_corpus(self, request: Request) -> bool:
        return True

    def documents(self, request: Request) -> Callable[[], Iterator[str]]:
        return lambda: _pieces(self.path, request.spec.encoding)

    def read(self, request: Request) -> Splits:
        if request.needs_targets:
            raise UserError(
                f"{self.location} is one text, with no labels. Give class folders, or a table and its target."
            )
        return {"train": _examples([self.path], request, [])}


class TextFolder(Source, type="text_folder"):
    """Text files, in a folder for each class or for a language model."""

    noun = "a folder of texts"
    keys = _KEYS

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        """Photos often have a note or a label file beside them, so a single photo makes it a folder of those."""
        if start is not None or request.known or request.wants_text:
            return start is None and request.wants_text
        count = 0
        for file in _files(path):
            if file.suffix.lower() in (*PICTURE_ENDINGS, ".csv", ".tsv", ".heic", ".avif", ".ppm", ".pgm"):
                return False
            count += 1 if _is_text(file) else -1
        return count > 0

    def is_corpus(self, request: Request) -> bool:
        return request.spec.task == "auto" and len(_class_folders(_unwrapped(self.path))) < 2

    def _texts(self) -> list[Path]:
        if not (paths := list(filter(_is_text, _files(self.path)))):
            raise UserError(f"{self.location} holds no .txt files.")
        return paths

    def documents(self, request: Request) -> Callable[[], Iterator[str]]:
        paths = self._texts()

        def pieces() -> Iterator[str]:
            for place, path in enumerate(paths):
                yield END_OF_TEXT * bool(place)
                yield from _pieces(path, request.spec.encoding)

        return pieces

    def inputs_to_predict(self, request: Request) -> list[Examples]:
        return [_examples(self._texts(), request, [])]

    def read(self, request: Request) -> Splits:
        root = _unwrapped(self.path)
        splits: dict[SplitName, Path] = {}
        for folder in _class_folders(root):
            if (
                (split := split_named(folder.name))
                and _class_folders(folder)
                and splits.setdefault(split, folder) != folder
            ):
                raise UserError(f"{splits[split]} and {folder} are both the {split} split. Keep one of them.")
        return {split: _labelled(folder, request) for split, folder in (splits or {"train": root}).items()}


def _is_text(path: Path) -> bool:
    return path.suffix.lower() in TEXT_ENDINGS


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) not in above:  # A link back up would never end.
        folders, files = contents(folder)
        yield from (folder / name for name in files)
        for name in folders:
            yield from _files(folder / name, (*above, real))


def _class_folders(folder: Path) -> list[Path]:
    return [folder / name for name in contents(folder)[0] if any(map(_is_text, _files(folder / name)))]


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often puts one more folder around the data."""
    inner = _class_folders(folder)
    is_wrapper = len(inner) == 1 and _class_folders(inner[0]) and not inner[0].is_symlink()
    return _unwrapped(inner[0]) if is_wrapper else folder


def _labelled(folder: Path, request: Request) -> Examples:
    folders = _class_folders(folder)
    if unlabelled := [one for one in folders if loose(one.name) in _UNLABELLED]:
        logger.info("%s: ignored, as its texts have no labels.", unlabelled[0])
    found = [
        (path, tidy(readable(one.name)))
        for one in folders
        if one not in unlabelled
        for path in _files(one)
        if _is_text(path)
    ]
    if not found:
        raise UserError(f"{folder} has no class folders with .txt files in them. Make a folder for each class.")
    if strays := [name for name in contents(folder)[1] if _is_text(Path(name))]:
        count = counted(len(strays), "text")
        logger.info("%s: left out %s outside the class folders (%s).", folder, count, some(map(quoted, strays)))
    places = {name: place for place, name in enumerate(in_order({name for _, name in found}))}
    labels = np.array([places[name] for _, name in found], np.int32)
    return _examples([path for path, _ in found], request, [TargetColumn("label", Classes.task, tuple(places), labels)])


def _examples(paths: Sequence[Path], request: Request, targets: list[TargetColumn]) -> Examples:
    encoding = Encoding(likely=request.spec.encoding, is_checked=not request.known)
    texts = ("\n".join(read_text(path, encoding).splitlines()).strip() if path.stat().st_size else "" for path in paths)
    column = Texts("text", list(texts))
    facts = [column.digest(), *((one.outputs, one.values.tolist()) for one in targets)]
    return Examples(len(paths), lambda index: str(paths[index]), [column], targets, digest(facts))


def _pieces(path: Path, encoding: str | None) -> Iterator[str]:
    try:
        with path.open("rb") as start:
            encoding = encoding or json.detect_encoding(start.read(4))
        with path.open(encoding=encoding) as file:
            while piece := file.read(PIECE_CHARACTERS):
                if "\0" in piece:
                    raise UserError(f"{path} is not text, or is damaged. Save it again as UTF-8.")
                yield piece
    except UnicodeError as error:
        advice = "Save it as UTF-8, or name its code page in data.encoding, such as cp1252, cp1251 or shift_jis."
        raise UserError(f"{path} is not all in {encoding}. {advice}", ("data", "encoding")) from error
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror or error}.") from error


def first_rows(path: Path) -> list[list[str]]:
    try:
        return [row.cells for _, row in zip(range(50), Rows(path, peek=True), strict=False)]
    except UserError:  # Prose may open a quote that it never closes.
        return []


def is_tabular(rows: Sequence[Sequence[str]]) -> bool:
    """Verse may have a comma in every line, but a table has a column of single words or numbers to predict."""
    widths = np.bincount([len(row) for row in rows], minlength=3)
    regular = [row for row in rows if len(row) == 2 + widths[2:].argmax()]
    has_values = any(
        2 * sum(" " in cell.strip() for cell in cells) < len(cells) for cells in zip(*regular, strict=True)
    )
    is_listing = 2 * sum(Path(row[0].split(" ")[0]).suffix.lower() in PICTURE_ENDINGS for row in rows) > len(rows)
    has_letters = 2 * sum(any(map(str.isalpha, "".join(row))) for row in rows) > len(rows)
    return bool(rows) and (is_listing or not has_letters or (has_values and len(regular) >= 0.7 * len(rows)))

"""The two layouts of photos. Their readers load Pillow, so they are imported only when they are wanted."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from singa.datasets.examples import Examples, SplitName
from singa.datasets.sources.base import TABLE_ENDINGS, Request, Source, Splits, Survey
from singa.datasets.spec import DataSpec
from singa.datasets.targets import Classes, Masks
from singa.engine.errors import UserError

if TYPE_CHECKING:
    from singa.datasets.sources.photos.index import Listing


class _Photos(Source):
    keys: ClassVar[tuple[str, ...]] = ("image_size", "fit", "skip_bad_files")

    def listings(self, request: Request) -> "dict[SplitName, Listing]":
        """The files and their labels, without decoding any."""
        raise NotImplementedError

    def read(self, request: Request) -> Splits:
        from singa.datasets.sources.photos.reader import checked

        return checked(self.listings(request), request)

    def survey(self, spec: DataSpec) -> Survey:
        """A few photos are measured. Training decodes and checks them all."""
        from singa.datasets.sources.photos.reader import probed_sizes

        listings = self.listings(Request(spec))
        train = listings.get("train")
        if train is None:
            raise UserError(f"{spec.source} holds no training photos, only {' and '.join(listings)} photos.")
        sizes = np.array(probed_sizes(train.paths))
        if not len(sizes):
            raise UserError(
                f"{train.paths[0]} is not a picture that can be decoded, nor are the others that were tried."
            )
        held = len(listings["validation"].paths) if "validation" in listings else 0
        survey = Survey.of("photo", train.targets, train.columns, is_first=False)
        return replace(survey, photo_sizes=sizes, validation_samples=held)


class PhotoFolder(_Photos, type="photo_folder"):
    """A folder for each class."""

    noun = "a folder of photos"

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        return start is None

    def listings(self, request: Request) -> "dict[SplitName, Listing]":
        from singa.datasets.sources.photos.folders import list_folders, list_unlabelled

        if not request.needs_targets:
            return list_unlabelled(self.path)
        if request.wanted().task not in (None, Classes.task) and not request.known:
            advice = f"For {request.spec.task}, list the photos in a CSV."
            raise UserError(f"Class folders give each photo one class. {advice}", ("data", "task"))
        return list_folders(self.path, (request.known and request.wanted().outputs) or ())

    def inputs_to_predict(self, request: Request) -> list[Examples]:
        from singa.datasets.sources.photos.reader import loose_photos

        return [loose_photos([self.path], request)]


class PhotoList(_Photos, type="photo_list"):
    """A table with a column of paths."""

    noun = "a list of photos"
    keys = (*_Photos.keys, "target", "inputs", "ignore", "decimal_mark", "date_order", "encoding", "split_by")

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        if path.suffix.lower() not in TABLE_ENDINGS or request.names_only_cells or request.wants_text:
            return False
        from singa.datasets.sources.photos.lists import lists_photos

        return bool(request.spec.picture_names and not request.known) or lists_photos(path)

    def listings(self, request: Request) -> "dict[SplitName, Listing]":
        from singa.datasets.sources.photos.lists import list_rows

        return list_rows(self.path, request)


class MaskedPhotos(Source, type="masked_photos"):
    """Pictures beside their masks, in folders or in a list."""

    noun = "pictures with masks"
    keys = (*_Photos.keys, "mask_values", "ignore_value", "target", "encoding")

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        task = request.wanted().task
        if (
            task not in (None, Masks.task)
            or request.wants_text
            or not (start is None or path.suffix.lower() in TABLE_ENDINGS)
        ):
            return False
        from singa.datasets.sources.photos.pairs import has_masks, lists_masks

        return task == Masks.task or (has_masks(path) if start is None else lists_masks(path, request))

    def read(self, request: Request) -> Splits:
        from singa.datasets.sources.photos.masks import with_masks
        from singa.datasets.sources.photos.pairs import listed, paired

        return with_masks((paired if self.path.is_dir() else listed)(self.path, request), request)

    def survey(self, spec: DataSpec) -> Survey:
        splits = self.read(Request(spec))
        survey, masks = self.survey_of(splits), splits["train"].targets[0].masks
        assert masks is not None
        ignored = masks.legend.ignored
        return replace(survey, photo_sizes=masks.sizes, settings={"task": Masks.task, "ignore_value": ignored})

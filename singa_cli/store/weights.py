"""What `net.weights` names: its tensors, and whatever it says of the data that they were trained on."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.inputs import Picture
from singa.datasets.preprocessing import Inheritance, Preprocessing
from singa.datasets.spec import Normalization
from singa.datasets.splits import ByContent
from singa.datasets.splits.choice import EarlierSplit
from singa.engine.arrays import Shape, Weights
from singa.engine.errors import UserError
from singa.engine.formats.snapshot import Snapshot, is_snapshot, read_facts
from singa.engine.formats.tensors import read_metadata, read_shards, read_tensors
from singa_cli.store import hub
from singa_cli.store.folder import RunFolder, open_snapshot
from singa_cli.store.metadata import RunMetadata, outputs_of

KEY = ("net", "weights")
EXPORTED_KEY = "singa_preprocessing"
"""In the metadata of exported weights."""


@dataclass(frozen=True)
class GivenWeights:
    location: str

    @property
    def _path(self) -> Path:
        """A model folder from the hub stands for its file."""
        from singa.engine.formats.singa.weights import data_file

        path = data_file(Path(self.location))
        return path / hub.WEIGHTS if (path / hub.WEIGHTS).is_file() else path

    def inheritance(self, source: str) -> Inheritance | None:
        """For a job on `source`. `None` for bare weights."""
        if self.location.startswith(hub.PREFIX):
            return _published(hub.fetch_pretrained(self.location).normalization) or Inheritance()
        with suppress(UserError, ValueError):  # Reading the tensors says what is wrong with the file.
            if self._path.is_dir() or is_snapshot(self._path):
                return self._of_run(source)
            if EXPORTED_KEY in (metadata := read_metadata(self._path)):
                return inheritance_of(Preprocessing.model_validate(json.loads(metadata[EXPORTED_KEY])))
        return _published(hub.normalization_in(self._path.parent))

    def _of_run(self, source: str) -> Inheritance:
        path = self._path
        if path.is_dir():
            path = next(iter(RunFolder(path).metadata()), path)
        metadata = RunMetadata.read(read_facts(path), path)
        has_same_source = False
        with suppress(UserError):  # Its job may need a plug-in.
            has_same_source = metadata.parse_job(path).data.source == source
        return inheritance_of(metadata.preprocessing, metadata.data.fingerprint, has_same_source)

    def read(self, shapes: Mapping[str, Shape]) -> tuple[Weights, tuple[str, ...] | None]:
        """The tensors under our names, and the outputs that they were trained for if the file says."""
        from singa.engine.formats.singa.weights import imported_weights, kind_of_weights, read_singa_weights

        location, path = self.location, self._path
        if location.startswith(hub.PREFIX):
            return read_shards(hub.fetch_pretrained(location).shards), None
        if path.is_file() and kind_of_weights(path):
            return read_singa_weights(path).for_net(shapes, location), None
        if not path.is_file() or is_snapshot(path):
            _, snapshot = open_snapshot(path)
            return weights_of(snapshot), tuple(snapshot.facts["classes"])
        tensors, metadata = read_tensors(path)
        if imported := imported_weights(path, tensors, metadata):
            return imported.for_net(shapes, location), None
        with suppress(KeyError, ValueError):
            return tensors, outputs_of(Preprocessing.model_validate(json.loads(metadata[EXPORTED_KEY])))
        return tensors, None


def inheritance_of(data: Preprocessing, fingerprint: str = "", has_same_source: bool = False) -> Inheritance:
    return Inheritance(data.inputs, data.targets, EarlierSplit(data.split or ByContent(), fingerprint, has_same_source))


def _published(normalization: Normalization | None) -> Inheritance | None:
    """Its picture has no size."""
    if normalization is None or not len(normalization.mean) == len(normalization.std) in (1, 3):
        return None
    return Inheritance(
        [Picture.plain((1, 1, len(normalization.mean))).with_moments(normalization.mean, normalization.std)]
    )


def weights_of(snapshot: Snapshot) -> Weights:
    """A slash in a name marks what is no weight, such as the optimizer's state."""
    return {name: array for name, array in snapshot.tensors.items() if "/" not in name}

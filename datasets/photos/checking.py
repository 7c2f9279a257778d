"""Decodes every photo before the first step, and remembers the outcome for as long as the files stay the same."""

import hashlib
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import PIL
from pydantic import ValidationError

from singa.datasets.photos.decoding import BadPhoto
from singa.datasets.photos.samples import PhotoSamples
from singa.datasets.photos.threads import map_blocks
from singa.engine.errors import RunError
from singa.engine.files import replacing
from singa.engine.home import singa_home
from singa.engine.parts import Spec

logger = logging.getLogger(__name__)

# Fewer photos are checked again in a moment, and would only litter the cache folder.
REMEMBER_FROM = 1000
_SECONDS_BETWEEN_NOTICES = 10


class Verdict(Spec):
    digest: str
    """Of the sound files' bytes, in order."""
    faults: dict[int, str]
    """Why each bad file is bad, by its place."""


def check(samples: PhotoSamples) -> Verdict:
    if len(samples.paths) < REMEMBER_FROM:
        return _decode_all(samples)
    record = _record_path(samples)
    with suppress(OSError, ValidationError):
        return Verdict.model_validate_json(record.read_bytes())
    verdict = _decode_all(samples)
    with suppress(OSError, RunError):  # A cache folder that is full or read-only costs only time.
        record.parent.mkdir(parents=True, exist_ok=True)
        with replacing(record) as file:
            file.write(verdict.model_dump_json().encode())
    return verdict


def _record_path(samples: PhotoSamples) -> Path:
    state = hashlib.sha256(f"{PIL.__version__} {samples.paths.root.resolve()}".encode(errors="replace"))
    for path in samples.paths:
        state.update(path.encode(errors="replace"))
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            state.update(f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n".encode())
    return singa_home() / "checked-photos" / f"{state.hexdigest()[:32]}.json"


def _decode_all(samples: PhotoSamples) -> Verdict:
    def examine(index: int) -> bytes | str:
        try:
            samples.read(index)
            return hashlib.sha256(Path(samples.paths[index]).read_bytes()).digest()
        except (BadPhoto, OSError) as error:
            return str(error)

    state, faults = hashlib.sha256(), {}
    count, last_notice = len(samples.paths), time.monotonic()
    for index, outcome in enumerate(map_blocks(examine, range(count))):
        if isinstance(outcome, str):
            faults[index] = outcome
        else:
            state.update(outcome)
        if time.monotonic() - last_notice > _SECONDS_BETWEEN_NOTICES:
            logger.info("Checked %s of %s photos.", f"{index + 1:,}", f"{count:,}")
            last_notice = time.monotonic()
    return Verdict(digest=state.hexdigest(), faults=faults)

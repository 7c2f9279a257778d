"""Decodes every photo before the first step, and remembers the outcome for as long as the files stay the same."""

import hashlib
import logging
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import PIL
from pydantic import ValidationError

from singa.datasets.prefetch import map_in_threads
from singa.datasets.sources.photos.decoder import BadPhoto
from singa.datasets.sources.photos.samples import PhotoSamples
from singa.engine.memos import Memo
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
    keys: str
    """The first 8 bytes of each file's digest, in hexadecimal."""


def check(samples: PhotoSamples) -> Verdict:
    if len(samples.paths) < REMEMBER_FROM:
        return _decode_all(samples)
    memo = Memo("checked-photos", f"{_identity(samples)}.json")
    with suppress(ValidationError):
        verdict = Verdict.model_validate_json(memo.read())
        # A share that was away, or a lack of descriptors, makes a file bad only for a while.
        if all(_examine(samples, index) == reason for index, reason in verdict.faults.items()):
            return verdict
    verdict = _decode_all(samples)
    memo.write(verdict.model_dump_json().encode())
    return verdict


def _identity(samples: PhotoSamples) -> str:
    state = hashlib.sha256(f"{PIL.__version__} {samples.paths.root.resolve()}".encode(errors="replace"))
    for path in samples.paths:
        state.update(path.encode(errors="replace"))
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            state.update(f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n".encode())
    return state.hexdigest()[:32]


def _examine(samples: PhotoSamples, index: int) -> bytes | str:
    """A sound file's digest, or why the file is bad."""
    try:
        samples.check(index)
        return hashlib.sha256(Path(samples.paths[index]).read_bytes()).digest()
    except (BadPhoto, OSError) as error:
        return str(error)


def _decode_all(samples: PhotoSamples) -> Verdict:
    state, faults, keys = hashlib.sha256(), {}, bytearray()
    count, last_notice = len(samples.paths), time.monotonic()
    for index, outcome in enumerate(map_in_threads(partial(_examine, samples), range(count))):
        if isinstance(outcome, str):
            faults[index] = outcome
        else:
            state.update(outcome)
        keys += bytes(8) if isinstance(outcome, str) else outcome[:8]
        if time.monotonic() - last_notice > _SECONDS_BETWEEN_NOTICES:
            logger.info("Checked %s of %s photos.", f"{index + 1:,}", f"{count:,}")
            last_notice = time.monotonic()
    return Verdict(digest=state.hexdigest(), faults=faults, keys=keys.hex())

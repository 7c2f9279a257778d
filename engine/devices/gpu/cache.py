"""Compiled kernels and tuning choices, kept between runs. A damaged or read-only cache only costs time."""

import hashlib
import logging
from pathlib import Path

from singa.engine.errors import RunError
from singa.engine.files import replacing
from singa.engine.home import singa_home

logger = logging.getLogger(__name__)

_DIGEST_BYTES = hashlib.sha256().digest_size


def _path(key: str) -> Path:
    return singa_home() / "kernels" / hashlib.sha256(key.encode()).hexdigest()[:40]


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def recall(key: str) -> bytes | None:
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(key, content) else None


def remember(key: str, content: bytes) -> None:
    path = _path(key)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(_digest(key, content) + content)
    except (OSError, RunError) as error:
        logger.debug("Could not cache a kernel: %s", error)

"""Compiled kernels and tuning choices, kept between runs. A damaged or read-only cache only costs time."""

import hashlib

from singa.engine.memos import Memo

_DIGEST_BYTES = hashlib.sha256().digest_size


def _memo(key: str) -> Memo:
    return Memo("kernels", hashlib.sha256(key.encode()).hexdigest()[:40])


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def recall(key: str) -> bytes | None:
    stored = _memo(key).read()
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(key, content) else None


def remember(key: str, content: bytes) -> None:
    _memo(key).write(_digest(key, content) + content)

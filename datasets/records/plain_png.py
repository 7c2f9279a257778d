"""The simplest PNG: one stream of unfiltered rows. Reading it needs only zlib, which for a small picture takes a
fraction of the time that opening it with Pillow does."""

import functools
import struct
import zlib

import numpy as np

from singa.engine.arrays import Array, Shape

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2}


def encode(pixels: Array) -> bytes:
    """From (H, W, 1) grey or (H, W, 3) RGB."""
    rows = np.zeros((len(pixels), 1 + pixels[0].size), np.uint8)  # Each starts with its filter, 0.
    rows[:, 1:] = pixels.reshape(len(pixels), -1)
    return _head(pixels.shape) + _chunk(b"IDAT", zlib.compress(rows.tobytes(), 1)) + _chunk(b"IEND", b"")


def decode(content: bytes | memoryview, shape: Shape) -> Array | None:
    """`None` for any other file, or another shape."""
    head, size = _head(shape), shape[0] * (1 + shape[1] * shape[2])
    if content[: len(head)] != head or content[len(head) + 4 : len(head) + 8] != b"IDAT":
        return None
    stream = zlib.decompressobj()
    try:
        unpacked = stream.decompress(content[len(head) + 8 :], size + 1)
    except zlib.error:
        return None
    if len(unpacked) != size or not stream.eof or unpacked[:: size // shape[0]].strip(b"\0"):
        return None
    return np.frombuffer(unpacked, np.uint8).reshape(shape[0], -1)[:, 1:].reshape(shape)


@functools.lru_cache(maxsize=4)
def _head(shape: Shape) -> bytes:
    height, width, channels = shape
    return SIGNATURE + _chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, _COLOUR_TYPES[channels]))


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

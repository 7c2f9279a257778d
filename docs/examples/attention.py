"""Single-head attention over a picture's pixels, from primitives. Use it with `--plugin attention.py`."""

from singa_cli import api
from singa_cli.api import maths


class PixelAttention(api.Layer, type="pixel_attention"):
    """softmax(Q·Kᵀ / √width) · V, added to its input."""

    width: int = 16

    def build(self, scope: api.Scope, source: api.Value) -> api.Value:
        x, start = source.reshape(source.shape[0], -1, source.channels), api.initializer("xavier")
        sizes = {"query": self.width, "key": self.width, "value": source.channels}
        q, k, v = (x @ scope.parameter(name, (size, source.channels), start).mT for name, size in sizes.items())
        return source + (maths.softmax(q @ k.mT / self.width**0.5) @ v).reshape(*source.shape)

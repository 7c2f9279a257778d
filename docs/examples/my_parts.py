"""An activation, a layer with weights, an optimizer and a model. Use them with `--plugin my_parts.py`."""

from singa_cli import api
from singa_cli.api import maths


class Mish(api.Activation, type="mish"):
    """x · tanh(softplus(x))."""

    def formula(self, x: api.Expression) -> api.Expression:
        return x * maths.tanh(maths.softplus(x))


class LayerScale(api.Layer, type="layer_scale"):
    """Multiplies each channel by a learned factor."""

    start: float = 1
    """Where the factors start."""

    def build(self, scope: api.Scope, source: api.Value) -> api.Value:
        factors = scope.parameter("weight", (source.channels,), api.initializer("constant", value=self.start))
        return api.elementwise(scope.graph, lambda x, factor: x * factor, source, factors)


class Signum(api.Optimizer, type="signum"):
    """Steps by the sign of the gradient's moving mean."""

    learning_rate: float = 1e-3
    """The step size."""

    def apply(self, update: api.Update) -> None:
        mean = update.store("mean", 0.9 * update.state("mean") + 0.1 * update.gradient)
        update.weight -= update.rate * maths.sign(mean)


class MishNet(api.Model, type="mish-net"):
    """One hidden layer."""

    width: int = 64
    """Its size."""

    def layers(self) -> list[api.Layer]:
        return [api.layer("dense", units=self.width), Mish(), LayerScale(), api.layer("dense")]

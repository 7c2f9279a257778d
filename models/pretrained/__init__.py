"""Published models, built from their config.json. Each family is our layers and a map of tensors' names."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from singa.engine.errors import UserError
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.net import Model
from singa.engine.text import quoted
from singa.models.pretrained.decoders import Gpt2, Llama
from singa.models.pretrained.encoders import Bert, DistilBert, Roberta
from singa.models.pretrained.family import Ending, Family, TextFamily
from singa.models.pretrained.timm import ARCHITECTURES, Timm, model_named
from singa.models.pretrained.vision import Dinov2, ResNet, Vit

__all__ = ["Built", "Ending", "Family", "TextFamily", "family_of"]

_FAMILIES: dict[str, type[Family]] = {
    "bert": Bert,
    "distilbert": DistilBert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
    "gpt2": Gpt2,
    "llama": Llama,
    "vit": Vit,
    "dinov2": Dinov2,
    "resnet": ResNet,
}


class Built(Model):
    """A published model's layers, in the place of its name."""

    given: list[Layer]

    def layers(self) -> list[Layer]:
        return self.given


def family_of(config: Mapping[str, Any], location: str) -> Family:
    kind = str(config.get("model_type") or config.get("architecture") or "unnamed")
    is_timm = "model_type" not in config and model_named(kind) is not None
    if not is_timm and (kind not in _FAMILIES or "model_type" not in config):
        families = f"{', '.join(_FAMILIES)}; and timm's {ARCHITECTURES}"
        raise UserError(f"{location} has the architecture {quoted(kind)}. The families that work are {families}.")
    family = Timm if is_timm else _FAMILIES[kind]
    try:
        return family.model_validate({key: value for key, value in config.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "setting"
        raise UserError(
            f"{location} has a `{key}` in its config.json that singa cannot follow: {first['msg']}."
        ) from error

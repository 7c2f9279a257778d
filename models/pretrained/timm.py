"""timm's models. Their config.json names an architecture, and our own models have their tensors' names."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field

from singa.engine.arrays import Array, Weights
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.joining import Flatten
from singa.engine.nn.net import Model
from singa.engine.parts import Count, Positive
from singa.models import convnext, resnet
from singa.models.mobile import EfficientNet, MobileNetV3
from singa.models.pretrained.family import Ending, Family
from singa.models.pretrained.vision import new_head

ARCHITECTURES = "resnet18 to 152, mobilenetv3_small and _large, efficientnet_b0 to b7, and convnext_atto to _large"
_RESNETS = {
    one.type_name: one
    for one in (resnet.ResNet18, resnet.ResNet34, resnet.ResNet50, resnet.ResNet101, resnet.ResNet152)
}
_COMPOUND = [(1, 1), (1, 1.1), (1.1, 1.2), (1.2, 1.4), (1.4, 1.8), (1.6, 2.2), (1.8, 2.6), (2, 3.1)]
"""The width and the depth of EfficientNet-B0 to B7."""


def model_named(architecture: str) -> Model | None:
    name, ported = architecture.removeprefix("tf_"), architecture.startswith("tf_")
    if found := re.fullmatch(r"mobilenetv3_(small|large)_(050|075|100)", name):
        return MobileNetV3.model_validate({"size": found[1], "width": int(found[2]) / 100, "ported": ported})
    if found := re.fullmatch(r"efficientnet_b([0-7])", name):
        width, depth = _COMPOUND[int(found[1])]
        return EfficientNet(width=width, depth=depth, ported=ported)
    sizes = {f"convnext_{size}": size for size in get_args(convnext.Size)}
    if architecture in sizes:
        return convnext.ConvNext(size=sizes[architecture])
    return _RESNETS[architecture]() if architecture in _RESNETS else None


class Evaluation(BaseModel):
    """How timm shows a photo to the model."""

    input_size: tuple[Literal[1, 3], Count, Count] = (3, 224, 224)
    interpolation: Literal["bilinear", "bicubic", "lanczos", "nearest"] = "bicubic"
    crop_pct: Annotated[float, Field(ge=0.25, le=1)] = 0.875
    crop_mode: Literal["center", "squash"] = "center"
    mean: list[float] = [0.485, 0.456, 0.406]
    std: list[Positive] = [0.229, 0.224, 0.225]


class Timm(Family):
    architecture: str
    num_classes: Annotated[int, Field(ge=0, le=10**6)] = 1000
    num_features: Annotated[int, Field(ge=1, le=10**5)]
    label_names: list[str] | None = None
    global_pool: Literal["avg"] = "avg"
    model_args: dict[Literal["num_classes", "in_chans", "global_pool", "drop_rate", "drop_path_rate"], Any] = {}
    """Any other would change the architecture."""
    pretrained_cfg: Evaluation = Evaluation()

    @property
    def feature_count(self) -> int:
        return self.num_features

    def layers(self, ending: Ending) -> list[Layer]:
        model = model_named(self.architecture)
        assert model is not None
        *body, head = model.layers()
        return [*body, new_head(str(head.name)) if ending == "head" else Flatten()]

    def labels(self, config: Mapping[str, Any]) -> Sequence[str] | None:
        """Like timm, it takes 1,000 classes without names for ImageNet's."""
        if self.label_names is None and self.num_classes == 1000:
            return files(__package__).joinpath("imagenet.txt").read_text("utf-8").splitlines()
        return self.label_names or list(map(str, range(self.num_classes))) or None

    def exported_config(self, config: Mapping[str, Any], ending: Ending, labels: Sequence[str]) -> dict[str, Any]:
        kept = {key: value for key, value in config.items() if not key.startswith(("label_", "model_args"))}
        settings = {**config.get("pretrained_cfg", {}), "num_classes": len(labels)}
        return kept | {"num_classes": len(labels), "label_names": list(labels), "pretrained_cfg": settings}

    def imported(self, published: Weights, ending: Ending) -> dict[str, Array]:
        """The larger ConvNeXts have dense layers where ours have 1 x 1 convolutions."""
        return {
            name + ".weight" * name.endswith(".gamma"): array[..., None, None] if _is_dense_mlp(name, array) else array
            for name, array in published.items()
        }

    def exported(self, weights: Weights, ending: Ending) -> dict[str, Array]:
        is_dense = self.architecture.endswith(("tiny", "small", "base", "large"))
        return {
            name.replace(".gamma.weight", ".gamma"): array.squeeze() if is_dense and ".mlp." in name else array
            for name, array in weights.items()
        }


def _is_dense_mlp(name: str, array: Array) -> bool:
    return ".mlp." in name and array.ndim == 2

"""How a published picture model wants its photos."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, Field

from singa.datasets.inputs import Picture
from singa.datasets.resize_rule import USUAL_SIDE, Resample, ResizeRule
from singa.engine.errors import UserError
from singa.engine.parts import Positive
from singa.models.pretrained.timm import Evaluation

IMAGENET_MEAN, IMAGENET_STD = Evaluation().mean, Evaluation().std
_Side = Annotated[int, Field(ge=1, le=8192)]
_USUAL_CROP = 0.875
_NEVER_CROPPED = 384
"""From this size on, ConvNeXt's processor stretches instead."""


class _Size(BaseModel):
    height: _Side | None = None
    width: _Side | None = None
    shortest_edge: _Side | None = None

    @property
    def sides(self) -> tuple[int, int]:
        return self.height or self.shortest_edge or USUAL_SIDE, self.width or self.shortest_edge or USUAL_SIDE


def _as_size(size: object) -> object:
    sides = [size, size] if isinstance(size, int) else size
    return dict(zip(("height", "width"), sides, strict=False)) if isinstance(sides, list) else sides


def _as_list(numbers: object) -> object:
    return numbers if isinstance(numbers, list) else [numbers]


class _Processor(BaseModel):
    """preprocessor_config.json."""

    size: Annotated[_Size, BeforeValidator(_as_size)] = _Size()
    crop_size: Annotated[_Size, BeforeValidator(_as_size)] = _Size()
    do_center_crop: bool = False
    crop_pct: Annotated[float, Field(ge=0.25, le=1)] | None = None
    resample: Literal[0, 1, 2, 3] = 2
    do_rescale: bool = True
    rescale_factor: Positive = 1 / 255
    do_normalize: bool = True
    image_mean: Annotated[list[float], BeforeValidator(_as_list)] = [0.5]
    image_std: Annotated[list[Positive], BeforeValidator(_as_list)] = [0.5]

    def rule(self, channels: Literal[1, 3]) -> ResizeRule:
        (height, width), kept, crops = self.size.sides, 1.0, self.size.shortest_edge is not None
        if self.crop_pct:
            crops = height < _NEVER_CROPPED
            kept = self.crop_pct if crops else 1
        elif self.do_center_crop:
            kept, (height, width) = self.crop_size.sides[0] / height, self.crop_size.sides
        return ResizeRule(
            height=height,
            width=width,
            channels=channels,
            fit="crop" if crops else "stretch",
            kept=kept,
            resample=get_args(Resample)[self.resample],
            publisher="transformers",
        )


def published_picture(config: Mapping[str, Any], processor: Mapping[str, Any]) -> Picture:
    """From the two JSON files, of which the second may be empty. Raises `ValueError` for what it cannot follow."""
    if "model_type" not in config and not processor:
        shown = Evaluation.model_validate(config.get("pretrained_cfg", {}))
        channels, height, width = shown.input_size
        fit: Any = "crop" if shown.crop_mode == "center" else "stretch"
        rule = ResizeRule(height=height, width=width, channels=channels, fit=fit, kept=shown.crop_pct)
        rule = rule.model_copy(update={"resample": shown.interpolation, "publisher": "timm"})
        return photo_input(rule, shown.mean, shown.std)
    usual: dict[str, Any] = {"size": config.get("image_size", USUAL_SIDE)}
    if config.get("model_type") != "vit" and not processor:
        usual = {"crop_pct": _USUAL_CROP, "resample": 3, "image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
    read = _Processor.model_validate(usual | {key: one for key, one in processor.items() if one is not None})
    moments = (read.image_mean, read.image_std) if read.do_normalize else ([0.0], [1.0])
    picture = photo_input(read.rule(config.get("num_channels", 3)), *moments)
    return picture.model_copy(update={"divisor": round(1 / read.rescale_factor, 6) if read.do_rescale else 1})


def photo_input(rule: ResizeRule, mean: Sequence[float], std: Sequence[float]) -> Picture:
    if not {len(mean), len(std)} <= {1, rule.channels}:
        raise ValueError("It needs a mean and a deviation for each channel.")
    return Picture.plain(rule.shape).with_moments(mean, std).model_copy(update={"resize": rule})


def exported_processor(picture: Picture, config: dict[str, Any]) -> dict[str, Any] | None:
    """What `published_picture` reads back. timm's goes into `config` instead."""
    (height, width, channels), rule = picture.sample_shape, picture.photo_rule("")
    kept = rule.kept * height / rule.height
    if rule.fit == "pad":
        raise UserError("A hub model's photos are cropped or stretched, and this net's are padded. Export to ONNX.")
    if "model_type" not in config:
        config["pretrained_cfg"] = {key: one for key, one in config["pretrained_cfg"].items() if "test_" not in key} | {
            "input_size": [channels, height, width],
            "interpolation": rule.resample,
            "crop_pct": kept,
            "crop_mode": "center" if rule.fit == "crop" else "squash",
            "mean": picture.mean,
            "std": picture.std,
        }
        return None
    whole = [int(side / kept + 1e-6) for side in (height, width)]
    return {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": min(whole)} if rule.fit == "crop" else {"height": whole[0], "width": whole[1]},
        "do_center_crop": True,
        "crop_size": {"height": height, "width": width},
        "resample": get_args(Resample).index(rule.resample),
        "rescale_factor": 1 / picture.divisor,
        "image_mean": picture.mean,
        "image_std": picture.std,
    }

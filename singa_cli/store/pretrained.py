"""What `net.model` names when it is no model of ours: a published model, or an ONNX file."""

from pathlib import Path
from typing import TYPE_CHECKING

from singa.datasets.preprocessing import Preprocessing
from singa.engine.errors import UserError, import_extra
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.pooling import GlobalAvgPool
from singa.engine.nn.layers.sequences import SequencePool
from singa.engine.nn.layers.upsampling import UnetDecoder
from singa.engine.nn.net import Model, is_onnx
from singa.models.pictures import mask_head
from singa.models.pretrained import Built, family_of
from singa_cli.store import hub
from singa_cli.store.published import KEY, PublishedModel, ending_of

if TYPE_CHECKING:
    from singa_cli.store.onnx_model import OnnxModel


def is_pretrained(location: Path) -> bool:
    return str(location).startswith(hub.PREFIX) or is_onnx(location) or (location / "config.json").is_file()


def pretrained_model(location: str) -> "PublishedModel | OnnxModel":
    return onnx_file(location) if is_onnx(location) else PublishedModel(location)


def onnx_file(location: str) -> "OnnxModel":
    import_extra("onnx", "onnx", "Reading an ONNX model")
    from singa_cli.store.onnx_model import OnnxModel

    return OnnxModel(location)


def model_of(location: str, data: Preprocessing) -> Model:
    """From the snapshot's facts alone, so the location need not exist any more."""
    if data.published is None:
        raise UserError(f"{location} cannot be built for this data.", KEY)
    layers: list[Layer]
    if data.published.graph:
        layers = onnx_file(location).layers(data.published)
        return Built.model_construct(given=layers)
    family, ending, pooling = family_of(data.published.config, location), ending_of(data), data.published.pooling
    if ending == "next_token" and not family.writes:
        raise UserError(
            f"{location} is an encoder, which cannot continue text. Name what to predict in data.target.", KEY
        )
    if data.targets[0].truth:
        layers = family.layers(ending)
        pooled = next(place for place, layer in enumerate(layers) if isinstance(layer, GlobalAvgPool | SequencePool))
        return Built.model_construct(given=[*layers[:pooled], *mask_head(UnetDecoder(name="decoder"))])
    layers = family.layers(ending) + ([SequencePool(mode=pooling)] if pooling and family.reads_tokens else [])
    return Built.model_construct(given=layers)

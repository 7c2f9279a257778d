"""The picture models of `transformers`: ViT, DINOv2 and ResNet."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from singa.engine.nn.initializers import Constant
from singa.engine.nn.layers.attention import Transformer
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.convolution import Conv, Dense
from singa.engine.nn.layers.dropout import Dropout
from singa.engine.nn.layers.normalization import LayerNorm
from singa.engine.nn.layers.pooling import GlobalAvgPool
from singa.engine.nn.layers.sequences import PatchPositions, Pooling, SequencePool
from singa.engine.parts import BelowOne, Count, Depth, Positive
from singa.models.pretrained.family import Ending, Family, Link, PublishedActivation, TransformerFamily
from singa.models.resnet import residual_stages, wide_stem


def new_head(name: str) -> Layer:
    """It starts at 0, so that its first gradients do not shake the pretrained layers."""
    return Dense(name=name, weight_init=Constant(), bias_init=Constant())


class Vit(TransformerFamily):
    body = "vit"
    classes: ClassVar[dict[Ending, str]] = {"head": "ViTForImageClassification"}
    head_pooling: ClassVar[Pooling] = "first"
    block_names: ClassVar[dict[str, tuple[str, ...]]] = {
        "self_attn.in_proj_": tuple(f"attention.attention.{one}" for one in ("query", "key", "value")),
        "self_attn.out_proj.": ("attention.output.dense",),
        "norm1.": ("layernorm_before",),
        "linear1.": ("intermediate.dense",),
        "linear2.": ("output.dense",),
        "norm2.": ("layernorm_after",),
    }

    image_size: Count = 224
    patch_size: Count = 16
    num_channels: Literal[1, 3] = 3
    intermediate_size: Count = 3072
    hidden_act: PublishedActivation = "gelu"
    hidden_dropout_prob: BelowOne = 0
    layer_norm_eps: Positive = 1e-12
    qkv_bias: Literal[True] = True

    def transformer(self) -> Transformer:
        return Transformer(
            name="transformer",
            layers=self.num_hidden_layers,
            heads=self.num_attention_heads,
            hidden=self.intermediate_size,
            activation=self.hidden_act,
            epsilon=self.layer_norm_eps,
            dropout=self.hidden_dropout_prob,
        )

    def layers(self, ending: Ending) -> list[Layer]:
        body = [
            Conv(name="embeddings.patches", filters=self.hidden_size, kernel=self.patch_size, stride=self.patch_size),
            PatchPositions(name="embeddings.positions", grid=max(1, self.image_size // self.patch_size)),
            Dropout(name="embeddings.dropout", rate=self.hidden_dropout_prob),
            self.transformer(),
            LayerNorm(name="norm", epsilon=self.layer_norm_eps),
        ]
        if ending == "features":
            return [*body, SequencePool(mode="first")]
        return [*body, SequencePool(mode=self.head_pooling), new_head("head")]

    def links(self) -> Iterator[Link]:
        yield Link("embeddings.patches.", ("embeddings.patch_embeddings.projection",))
        yield Link("embeddings.positions.token", ("embeddings.cls_token",))
        yield Link("embeddings.positions.weight", ("embeddings.position_embeddings",))
        yield from self.block_links("encoder.layer", self.block_names)
        yield Link("norm.", ("layernorm",))

    def head_links(self, ending: Ending) -> list[Link]:
        return [Link("head.", ("classifier",))] if ending == "head" else []


class Dinov2(Vit):
    body = "dinov2"
    classes: ClassVar[dict[Ending, str]] = {"head": "Dinov2ForImageClassification"}
    head_pooling = "first_and_mean"
    block_names: ClassVar[dict[str, tuple[str, ...]]] = Vit.block_names | {
        "norm1.": ("norm1",),
        "linear1.": ("mlp.fc1",),
        "linear2.": ("mlp.fc2",),
        "norm2.": ("norm2",),
        "scale1.weight": ("layer_scale1.lambda1",),
        "scale2.weight": ("layer_scale2.lambda1",),
    }
    exported_settings: ClassVar[dict[str, object]] = {"use_mask_token": False}

    patch_size: Count = 14
    mlp_ratio: Positive = 4
    layer_norm_eps: Positive = 1e-6
    use_swiglu_ffn: Literal[False] = False

    def transformer(self) -> Transformer:
        hidden = int(self.hidden_size * self.mlp_ratio)
        return super().transformer().model_copy(update={"hidden": hidden, "layer_scale": True})


class ResNet(Family):
    body = "resnet"
    classes: ClassVar[dict[Ending, str]] = {"head": "ResNetForImageClassification"}

    num_channels: Literal[1, 3] = 3
    embedding_size: Count = 64
    hidden_sizes: Annotated[list[Annotated[Count, Field(ge=4)]], Field(min_length=1)] = [256, 512, 1024, 2048]
    depths: Annotated[list[Depth], Field(max_length=10)] = [3, 4, 6, 3]
    layer_type: Literal["basic", "bottleneck"] = "bottleneck"
    hidden_act: Literal["relu"] = "relu"
    downsample_in_first_stage: Literal[False] = False
    downsample_in_bottleneck: Literal[False] = False

    @model_validator(mode="after")
    def _one_width_each(self) -> Self:
        if len(self.depths) != len(self.hidden_sizes):
            raise ValueError("`depths` and `hidden_sizes` differ in length")
        return self

    @property
    def feature_count(self) -> int:
        return self.hidden_sizes[-1]

    def layers(self, ending: Ending) -> list[Layer]:
        stages = residual_stages(self.embedding_size, self.hidden_sizes, self.depths, self.layer_type == "bottleneck")
        return [*wide_stem(self.embedding_size), *stages, GlobalAvgPool(), *[new_head("head")] * (ending == "head")]

    def links(self) -> Iterator[Link]:
        pairs = {("conv1", "bn1"): "embedder.embedder"}
        for stage, place in ((stage, place) for stage, depth in enumerate(self.depths) for place in range(depth)):
            ours, theirs = f"layer{stage + 1}.{place}", f"encoder.stages.{stage}.layers.{place}"
            pairs[f"{ours}.downsample.0", f"{ours}.downsample.1"] = f"{theirs}.shortcut"
            pairs |= {(f"{ours}.conv{at + 1}", f"{ours}.bn{at + 1}"): f"{theirs}.layer.{at}" for at in range(3)}
        for (convolution, norm), theirs in pairs.items():
            yield Link(f"{convolution}.", (f"{theirs}.convolution",))
            yield Link(f"{norm}.", (f"{theirs}.normalization",))

    def head_links(self, ending: Ending) -> list[Link]:
        return [Link("head.", ("classifier.1",))] if ending == "head" else []

"""GPT-2 and the Llama family."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import AliasChoices, BaseModel, Field

from singa.engine.nn.initializers import Gaussian
from singa.engine.nn.layers.attention import Transformer
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.convolution import Dense
from singa.engine.nn.layers.normalization import LayerNorm, RmsNorm
from singa.engine.nn.layers.sequences import Embedding, Positions, SequencePool
from singa.engine.parts import BelowOne, Count, Depth, Positive
from singa.models.pretrained.family import Ending, Link, PublishedActivation, TextFamily

_TOKENS = "embeddings.tokens"


class _Decoder(TextFamily):
    writes = True

    tie_word_embeddings: bool = False

    def blocks(self) -> list[Layer]:
        raise NotImplementedError

    def layers(self, ending: Ending) -> list[Layer]:
        body = [Embedding(name=_TOKENS, units=self.hidden_size, vocabulary=self.vocab_size), *self.blocks()]
        if ending == "head":
            return [*body, SequencePool(mode="last"), Dense(name="head", bias=False, weight_init=Gaussian(std=0.002))]
        shares = _TOKENS if self.tie_word_embeddings else None
        return (
            body
            if ending == "features"
            else [*body, Dense(name="logits", units=self.vocab_size, bias=False, shares=shares)]
        )

    def head_links(self, ending: Ending) -> list[Link]:
        if ending == "head":
            return [Link("head.", ("score",))]
        return [Link("logits.", ("lm_head",))] if ending == "next_token" and not self.tie_word_embeddings else []


class Gpt2(_Decoder):
    body = "transformer"
    classes: ClassVar[dict[Ending, str]] = {"head": "GPT2ForSequenceClassification", "next_token": "GPT2LMHeadModel"}

    hidden_size: Count = Field(alias="n_embd")
    num_hidden_layers: Depth = Field(alias="n_layer")
    num_attention_heads: Count = Field(alias="n_head")
    max_position_embeddings: Count = Field(alias="n_positions")
    n_inner: Count | None = None
    activation_function: PublishedActivation = "gelu_tanh"
    layer_norm_epsilon: Positive = 1e-5
    resid_pdrop: BelowOne = 0.1
    tie_word_embeddings: bool = True
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    add_cross_attention: Literal[False] = False

    def blocks(self) -> list[Layer]:
        return [
            Positions(name="embeddings.positions", length=self.context),
            Transformer(
                name="transformer",
                layers=self.num_hidden_layers,
                heads=self.num_attention_heads,
                causal=True,
                hidden=self.n_inner,
                activation=self.activation_function,
                epsilon=self.layer_norm_epsilon,
                dropout=self.resid_pdrop,
            ),
            LayerNorm(name="norm", epsilon=self.layer_norm_epsilon),
        ]

    def links(self) -> Iterator[Link]:
        yield from (Link(f"{_TOKENS}.", ("wte",)), Link("embeddings.positions.", ("wpe",)), Link("norm.", ("ln_f",)))
        names = {
            "self_attn.in_proj_": "attn.c_attn",
            "self_attn.out_proj.": "attn.c_proj",
            "linear1.": "mlp.c_fc",
            "linear2.": "mlp.c_proj",
            "norm1.": "ln_1",
            "norm2.": "ln_2",
        }
        for place in range(self.num_hidden_layers):
            for ours, theirs in names.items():
                yield Link(f"transformer.layers.{place}.{ours}", (f"h.{place}.{theirs}",), is_transposed=True)


class _Rotation(BaseModel):
    """Stretched contexts turn by other angles, which would give wrong answers without a sign."""

    rope_type: Literal["default"] = Field(default="default", validation_alias=AliasChoices("rope_type", "type"))
    rope_theta: Positive | None = None


class Llama(_Decoder):
    body = "model"
    classes: ClassVar[dict[Ending, str]] = {"head": "LlamaForSequenceClassification", "next_token": "LlamaForCausalLM"}

    intermediate_size: Count
    num_key_value_heads: Count | None = None
    head_dim: Count | None = None
    hidden_act: PublishedActivation = "silu"
    rms_norm_eps: Positive = 1e-6
    rope_theta: Positive = 10_000
    rope_parameters: _Rotation = Field(_Rotation(), validation_alias=AliasChoices("rope_scaling", "rope_parameters"))
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False

    def blocks(self) -> list[Layer]:
        base = self.rope_parameters.rope_theta or self.rope_theta
        return [
            Positions(name="embeddings.positions", mode="rotary", base=base, length=self.context),
            Transformer(
                name="transformer",
                layers=self.num_hidden_layers,
                heads=self.num_attention_heads,
                kv_heads=self.num_key_value_heads,
                head_units=self.head_dim,
                causal=True,
                bias=False,
                hidden=self.intermediate_size,
                activation=self.hidden_act,
                gated=True,
                norm="rms",
                epsilon=self.rms_norm_eps,
            ),
            RmsNorm(name="norm", epsilon=self.rms_norm_eps),
        ]

    def links(self) -> Iterator[Link]:
        yield from (Link(f"{_TOKENS}.", ("embed_tokens",)), Link("norm.", ("norm",)))
        heads = self.num_attention_heads
        width, groups = self.head_dim or self.hidden_size // heads, self.num_key_value_heads or heads
        names = {
            "self_attn.out_proj.": "self_attn.o_proj",
            "gate.": "mlp.gate_proj",
            "linear1.": "mlp.up_proj",
            "linear2.": "mlp.down_proj",
            "norm1.": "input_layernorm",
            "norm2.": "post_attention_layernorm",
        }
        for place in range(self.num_hidden_layers):
            block, parts = f"transformer.layers.{place}", tuple(f"layers.{place}.self_attn.{one}_proj" for one in "qkv")
            yield Link(f"{block}.self_attn.in_proj_", parts, sizes=(heads * width, groups * width, groups * width))
            yield from (Link(f"{block}.{ours}", (f"layers.{place}.{theirs}",)) for ours, theirs in names.items())

"""BERT, RoBERTa and DistilBERT. Their heads are those of `transformers`, so a tuned model loads there."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import Field

from singa.engine.nn.initializers import Constant, Gaussian
from singa.engine.nn.layers.activations import Relu, Tanh
from singa.engine.nn.layers.attention import Transformer
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.convolution import Dense
from singa.engine.nn.layers.dropout import Dropout
from singa.engine.nn.layers.normalization import LayerNorm
from singa.engine.nn.layers.sequences import Embedding, Positions, SequencePool
from singa.engine.parts import BelowOne, Count, Depth, Positive, Whole
from singa.models.pretrained.family import Ending, Link, PublishedActivation, TextFamily


class Bert(TextFamily):
    body = "bert"
    classes: ClassVar[dict[Ending, str]] = {"head": "BertForSequenceClassification"}
    head_names: ClassVar[tuple[str, str]] = "bert.pooler.dense", "classifier"
    head_activation: ClassVar[type[Layer]] = Tanh
    block_names: ClassVar[dict[str, tuple[str, ...]]] = {
        "self_attn.in_proj_": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "self_attn.out_proj.": ("attention.output.dense",),
        "norm1.": ("attention.output.LayerNorm",),
        "linear1.": ("intermediate.dense",),
        "linear2.": ("output.dense",),
        "norm2.": ("output.LayerNorm",),
    }
    blocks: ClassVar[str] = "encoder.layer"

    intermediate_size: Count
    hidden_act: PublishedActivation = "gelu"
    hidden_dropout_prob: BelowOne = 0.1
    layer_norm_eps: Positive = 1e-12
    type_vocab_size: Whole = 2
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False

    def layers(self, ending: Ending) -> list[Layer]:
        start, dropout = self.max_position_embeddings - self.context, self.hidden_dropout_prob
        body = [
            Embedding(name="embeddings.tokens", units=self.hidden_size, vocabulary=self.vocab_size),
            Positions(name="embeddings.positions", length=self.context, start=start, segments=self.type_vocab_size),
            LayerNorm(name="embeddings.norm", epsilon=self.layer_norm_eps),
            Dropout(name="embeddings.dropout", rate=dropout),
            Transformer(
                name="transformer",
                layers=self.num_hidden_layers,
                heads=self.num_attention_heads,
                hidden=self.intermediate_size,
                activation=self.hidden_act,
                norm_first=False,
                epsilon=self.layer_norm_eps,
                dropout=dropout,
            ),
        ]
        if ending == "features":
            return body
        small, zeros = Gaussian(std=0.02), Constant()
        pooler = Dense(name="pooler", units=self.hidden_size, weight_init=small, bias_init=zeros)
        head = Dense(name="head", weight_init=small, bias_init=zeros)
        return [*body, SequencePool(mode="first"), pooler, self.head_activation(), Dropout(rate=dropout), head]

    def links(self) -> Iterator[Link]:
        yield Link("embeddings.tokens.", ("embeddings.word_embeddings",))
        yield Link("embeddings.positions.", ("embeddings.position_embeddings",))
        yield Link("embeddings.positions.segment_", ("embeddings.token_type_embeddings",))
        yield Link("embeddings.norm.", ("embeddings.LayerNorm",))
        yield from self.block_links(self.blocks, self.block_names)

    def head_links(self, ending: Ending) -> list[Link]:
        return [Link("pooler.", self.head_names[:1]), Link("head.", self.head_names[1:])] if ending == "head" else []


class Roberta(Bert):
    body = "roberta"
    classes: ClassVar[dict[Ending, str]] = {"head": "RobertaForSequenceClassification"}
    head_names = "classifier.dense", "classifier.out_proj"

    pad_token_id: Whole = 1

    @property
    def context(self) -> int:
        """Its positions count on from the padding token's number."""
        return self.max_position_embeddings - self.pad_token_id - 1


class DistilBert(Bert):
    body = "distilbert"
    classes: ClassVar[dict[Ending, str]] = {"head": "DistilBertForSequenceClassification"}
    head_names = "pre_classifier", "classifier"
    head_activation = Relu
    block_names: ClassVar[dict[str, tuple[str, ...]]] = {
        "self_attn.in_proj_": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        "self_attn.out_proj.": ("attention.out_lin",),
        "norm1.": ("sa_layer_norm",),
        "linear1.": ("ffn.lin1",),
        "linear2.": ("ffn.lin2",),
        "norm2.": ("output_layer_norm",),
    }
    blocks = "transformer.layer"

    hidden_size: Count = Field(alias="dim")
    num_hidden_layers: Depth = Field(alias="n_layers")
    num_attention_heads: Count = Field(alias="n_heads")
    intermediate_size: Count = Field(alias="hidden_dim")
    hidden_act: PublishedActivation = Field("gelu", alias="activation")
    hidden_dropout_prob: BelowOne = Field(0.1, alias="dropout")
    type_vocab_size: Whole = 0

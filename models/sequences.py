"""Transformers and recurrent nets. All but `gpt` have fixed sizes, those of the speed comparison with PyTorch."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from singa.engine.nn.initializers import Gaussian
from singa.engine.nn.layers.attention import ActivationName, Transformer
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.convolution import Conv, Dense
from singa.engine.nn.layers.normalization import LayerNorm
from singa.engine.nn.layers.recurrent import Gru, Lstm
from singa.engine.nn.layers.sequences import Embedding, Positions, SequencePool
from singa.engine.nn.net import Model
from singa.engine.parts import BelowOne, Count, Depth


class _OverTokens(Model):
    usual_input, usual_vocabulary, usual_classes = (64,), 65, 0
    usual_updater: ClassVar[Mapping[str, object]] = {"type": "adamw", "learning_rate": 1e-4}


def _embedding(units: int) -> Layer:
    return Embedding(name="embedding", units=units, weight_init=Gaussian(std=0.02))


def _encoder(depth: int, heads: int) -> list[Layer]:
    return [
        Positions(name="positions"),
        Transformer(name="transformer", layers=depth, heads=heads),
        LayerNorm(name="norm"),
    ]


def _tied_head() -> Layer:
    return Dense(name="head", shares="embedding", bias=False)


class Gpt(_OverTokens, type="gpt"):
    """A transformer that predicts the next token, with a tied head."""

    usual_batch = 12

    units: Count = 128
    """The width."""
    depth: Depth = 4
    """How many blocks."""
    heads: Count = 4
    """Of each block's attention."""
    positions: Literal["learned", "sinusoidal", "rotary"] = "rotary"
    """The mode of `positions`."""
    activation: ActivationName = "relu_squared"
    """Of each block's hidden layer."""
    dropout: BelowOne = 0
    """The share that is zeroed in each block."""

    def layers(self) -> list[Layer]:
        blocks = Transformer(
            name="transformer",
            layers=self.depth,
            heads=self.heads,
            activation=self.activation,
            dropout=self.dropout,
            bias=False,
        )
        positions = Positions(name="positions", mode=self.positions)
        return [_embedding(self.units), positions, blocks, LayerNorm(name="norm"), _tied_head()]


class CharGpt(_OverTokens, type="char-gpt"):
    """GPT-2's form with 4 blocks of width 128."""

    usual_batch = 12

    def layers(self) -> list[Layer]:
        return [_embedding(128), *_encoder(4, 4), _tied_head()]


class Gpt2(_OverTokens, type="gpt2"):
    """A net of the size of the smallest GPT-2, untrained. `hf:openai-community/gpt2` is the trained one."""

    usual_input, usual_vocabulary, usual_batch = (256,), 50257, 2

    def layers(self) -> list[Layer]:
        return [_embedding(768), *_encoder(12, 12), _tied_head()]


class CharLstm(_OverTokens, type="char-lstm"):
    """Two LSTM layers of 256 units that predict the next token."""

    def layers(self) -> list[Layer]:
        return [Embedding(name="embedding", units=256), Lstm(name="cells", units=256, layers=2), Dense(name="head")]


class CharGru(_OverTokens, type="char-gru"):
    """Two GRU layers of 256 units that predict the next token."""

    def layers(self) -> list[Layer]:
        return [Embedding(name="embedding", units=256), Gru(name="cells", units=256, layers=2), Dense(name="head")]


class MiniLm(_OverTokens, type="minilm"):
    """An encoder of MiniLM-L6's size that classifies a text, untrained."""

    usual_input, usual_vocabulary, usual_classes = (32,), 30522, 77

    def layers(self) -> list[Layer]:
        return [_embedding(384), *_encoder(6, 12), SequencePool(), Dense(name="head")]


class VitSmall(Model, type="vit-small"):
    """A vision transformer over patches of 16 x 16 pixels, with 12 blocks of width 384."""

    usual_batch = 8
    usual_updater: ClassVar[Mapping[str, object]] = _OverTokens.usual_updater

    def layers(self) -> list[Layer]:
        patches = Conv(name="patches", filters=384, kernel=16, stride=16, weight_init=Gaussian(std=0.02))
        return [patches, *_encoder(12, 6), SequencePool(), Dense(name="head")]

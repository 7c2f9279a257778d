"""Layers, one file a family. Importing the package registers them all."""

from singa.engine.nn.layers import (  # noqa: F401
    activations,
    attention,
    blocks,
    convolution,
    dropout,
    gates,
    generative,
    joining,
    normalization,
    pooling,
    recurrent,
    sequences,
    tables,
    upsampling,
)

"""Layers, one file a family. Importing the package registers them all."""

from singa.engine.nn.layers import activations, blocks, convolution, dropout, joining, normalization, pooling

__all__ = ["activations", "blocks", "convolution", "dropout", "joining", "normalization", "pooling"]

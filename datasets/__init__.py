"""Downloaders, readers, decoders and batching. No device code."""

"""Turning gradients into new weights. Importing the package registers every optimizer."""

from singa.engine.updater import muon, optimizers

__all__ = ["muon", "optimizers"]

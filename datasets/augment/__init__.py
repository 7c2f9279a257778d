"""Random changes to training samples. Importing the package declares them all."""

from singa.datasets.augment import geometry, mixes, pixels
from singa.datasets.augment.base import Augmentation

__all__ = ["Augmentation", "geometry", "mixes", "pixels"]

"""Random changes to training samples. Importing the package declares them all."""

from singa.datasets.augment import mixing, placing, retouching
from singa.datasets.augment.base import Augmentation

__all__ = ["Augmentation", "mixing", "placing", "retouching"]

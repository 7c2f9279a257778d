"""What a net can predict. Importing the package declares them all."""

from singa.datasets.targets.base import Answer, Target
from singa.datasets.targets.classes import Classes
from singa.datasets.targets.labels import Labels
from singa.datasets.targets.masks import Masks
from singa.datasets.targets.next_tokens import NextTokens
from singa.datasets.targets.unlabelled import Generation, Reconstruction
from singa.datasets.targets.values import Values

__all__ = ["Answer", "Classes", "Generation", "Labels", "Masks", "NextTokens", "Reconstruction", "Target", "Values"]

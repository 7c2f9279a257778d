"""Named nets. Importing the package registers them all."""

from singa.models import classic, resnet, sequences, xception

__all__ = ["classic", "resnet", "sequences", "xception"]

"""Named nets. Importing the package registers them all."""

from singa.models import classic, resnet, xception

__all__ = ["classic", "resnet", "xception"]

"""Named nets. Importing the package registers them all."""

from singa.models import classic, convnext, mobile, resnet, sequences, tables, xception

__all__ = ["classic", "convnext", "mobile", "resnet", "sequences", "tables", "xception"]

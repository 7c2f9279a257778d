"""Named nets. Importing the package registers them all."""

from singa.models import classic, convnext, mobile, pictures, resnet, sequences, tables, xception

__all__ = ["classic", "convnext", "mobile", "pictures", "resnet", "sequences", "tables", "xception"]

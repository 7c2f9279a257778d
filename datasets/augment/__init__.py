"""Random changes to training samples."""

from singa.engine.parts import Part


class Augmentation(Part, kind="augmentation"):
    """A random change to training samples."""

"""The family of augmentations, and what a list of them makes of a sample's shape."""

from collections.abc import Sequence
from typing import ClassVar

from singa.engine.arrays import Shape
from singa.engine.errors import UserError
from singa.engine.parts import Part


class Augmentation(Part, kind="augmentation"):
    """A random change to training samples."""

    repeatable: ClassVar[bool] = False
    """Whether a job may name it more than once."""
    suits_masks: ClassVar[bool] = True

    def shape_after(self, shape: Shape, dtype: str) -> Shape:
        """The shape of a changed sample. Raises `UserError` for samples that it does not suit."""
        if len(shape) != 3:
            raise UserError(f"{self.type_name} changes pictures, but a sample here is {shape[0]} numbers. Remove it.")
        return shape


def augmented_shape(augmentations: Sequence[Augmentation], shape: Shape, dtype: str) -> Shape:
    """What the net sees of a stored sample, once each augmentation is known to suit it."""
    for index, augmentation in enumerate(augmentations):
        key = ("data", "augment", index)
        if not augmentation.repeatable and type(augmentation) in map(type, augmentations[:index]):
            raise UserError(f"{augmentation.type_name} is listed twice. Keep one.", key)
        try:
            shape = augmentation.shape_after(shape, dtype)
        except UserError as error:
            raise UserError(str(error), key) from None
    return shape

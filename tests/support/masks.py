"""Pictures of bright boxes, with their masks."""

from pathlib import Path

import numpy as np
from PIL import Image


def boxes(seed, size=(16, 16)):
    """A picture, and its classes: 1 where it is red, and 2 where it is green."""
    random, classes = np.random.default_rng(seed), np.zeros(size, np.uint8)
    for place in [1, 2] * (size[0] * size[1] // 256 or 1):
        top, left = (random.integers(side - 5) for side in size)
        classes[top : top + 4, left : left + 6] = place
    return (random.integers(0, 50, (*size, 3)) + 200 * (classes[..., None] == [1, 2, 9])).astype(np.uint8), classes


def binary(classes):
    return Image.fromarray(np.uint8(255) * (classes > 0))


def save(picture, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    picture.save(name)


def write_masked(pictures="set/images/{}.png", masks="set/masks/{}.png", form=binary, numbers=range(24), size=(16, 16)):
    for number in numbers:
        pixels, classes = boxes(number, size)
        save(Image.fromarray(pixels), pictures.format(number))
        save(form(classes), masks.format(number))

"""Small folders of photos."""

from pathlib import Path

import numpy as np
from PIL import Image


def write_photos(root="photos", classes=("blue", "red"), count=4, size=(45, 38), seed=0):
    """Smooth noise, brighter in one channel for each class. Gives their paths in singa's order."""
    random, paths = np.random.default_rng(seed), []
    for channel, name in enumerate(classes):
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            coarse = random.integers(0, 150, (6, 7, 3)) + 100 * (np.arange(3) == channel)
            paths.append(Path(root, name, f"{number:03}.png"))
            Image.fromarray(coarse.astype(np.uint8)).resize(size[:: (-1) ** number]).save(paths[-1])
    return paths

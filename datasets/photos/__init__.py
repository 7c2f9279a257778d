"""Photos in class folders, or listed with their labels in a CSV."""

from singa.datasets.photos.lists import lists_photos
from singa.datasets.photos.reading import read_photo_inputs, read_photos

__all__ = ["lists_photos", "read_photo_inputs", "read_photos"]

"""Opening what is to be predicted, where it is small."""

from singa.datasets.pipeline import unlabelled


def open_inputs(*arguments):
    (piece,) = unlabelled.open_inputs(*arguments)
    return piece.split

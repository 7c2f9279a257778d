"""A built-in set as examples."""

from singa.datasets.arrays.reader import ArrayExamples
from singa.datasets.builtin.cache import load
from singa.datasets.builtin.catalogue import BuiltinSet, Progress
from singa.datasets.examples import Answers, Examples, Request, SplitName


def read_builtin(chosen: BuiltinSet, request: Request, progress: Progress | None) -> dict[SplitName, Examples]:
    given = request.spec.classes
    if request.known and all(name.isdecimal() for name in request.known.outputs):
        # A net that was trained on bare class numbers knows the labels by those.
        given = sorted(request.known.outputs, key=int)
    names = chosen.class_names(given)
    return {
        split: ArrayExamples(
            f"{chosen.name}:{split}", stored.pictures, Answers("classification", names, stored.labels), stored.checksum
        )
        for split, stored in load(chosen, progress).items()
    }

"""Giving samples without labels their target."""

from dataclasses import replace

import numpy as np

from singa.datasets.examples import Examples, digest
from singa.datasets.sources.arrays.columns import ArrayColumn
from singa.datasets.sources.base import Request
from singa.datasets.targets import Classes
from singa.engine.errors import UserError
from singa.engine.nn.layers.scope import CLASS


def with_own_target(examples: Examples, request: Request, classes: tuple[str, ...]) -> Examples:
    """With `classes`, each sample's becomes a second input."""
    assert request.unlabelled is not None
    first, target = examples.inputs[0], request.unlabelled.column(len(examples))
    if not classes:
        return replace(examples, inputs=[first], targets=[target], checksum=first.digest)
    places = Classes(name=CLASS, outputs=classes).matched(examples.targets[0], examples.where)
    flags = ArrayColumn(
        CLASS, np.eye(len(classes), dtype=np.float32)[places] if places.ndim == 1 else places, digest(classes)
    )
    return replace(examples, inputs=[first, flags], targets=[target])


def classes_of(examples: Examples, request: Request) -> tuple[str, ...]:
    if request.known:
        return tuple(getattr(request.known.targets[0], "classes", ()))
    if not request.spec.conditional:
        return ()
    if request.spec.task != "generation" or [one.task for one in examples.targets] != [Classes.task]:
        raise UserError("`conditional` is for a GAN on samples that have one class each.", ("data", "conditional"))
    return tuple(request.spec.classes or examples.targets[0].outputs)

"""Looking at data that has one input and one target."""

import numpy as np

from singa.datasets.inputs import Numbers, Picture
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.sources.base import Request
from singa.datasets.sources.choice import source_at
from singa.datasets.spec import DataSpec
from singa.datasets.targets import Target


def only(by_name):
    (value,) = by_name.values()
    return value


def everything(split):
    return np.concatenate([only(batch) for batch in split.batches(7)])


def first_sample(split):
    return only(split.load(np.array([0])))[0]


def read_splits(path, **keys):
    request = Request(DataSpec(source=str(path), **keys))
    return source_at(str(path), request).read(request)


def plain_data(shape, task, outputs, **keys):
    """For pictures in bytes, or rows of numbers."""
    one = (
        Picture.plain(shape)
        if len(shape) == 3
        else Numbers(**dict(Picture.plain((1, 1, *shape))) | {"stored_shape": shape, "sample_shape": shape})
    )
    return Preprocessing(inputs=[one], targets=[Target.for_task(task)(name="y", outputs=tuple(outputs), **keys)])


def with_target(data, **changes):
    return data.model_copy(update={"targets": [data.targets[0].model_copy(update=changes)]})

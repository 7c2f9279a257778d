"""The `cluster` block of a job."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from singa.engine.parts import Count, Positive, Spec

USUAL_FRACTION = 0.05
USUAL_THRESHOLD = 0.05

_MODES_OF_KEY = {
    "fraction": ("sparse_topk",),
    "threshold": ("sparse_threshold",),
    "error_feedback": ("sparse_topk", "sparse_threshold"),
}


class ClusterSpec(Spec):
    mode: Literal["plain", "half", "partial_update", "sparse_topk", "sparse_threshold"] = "plain"
    """What workers exchange in a step: the gradients, the gradients in float16, one bucket of the weights, or only
    the gradients' largest entries, chosen by `fraction` or by `threshold`."""
    bucket_size: Count = 2**21
    """Tensors travel together until they hold more than this many elements."""
    fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    """For `sparse_topk`: the share of each bucket's entries that a worker sends. The default is 0.05."""
    threshold: Positive | None = None
    """For `sparse_threshold`: the least magnitude that is sent, in the gradient of the worker's own mean loss.
    The default is 0.05."""
    error_feedback: bool | None = None
    """For the sparse modes: add what was not sent to the next step's gradient. The default is true."""
    sync_batch_norm: bool = False
    """Take batch norm's statistics over the whole batch, instead of each worker's share."""

    @model_validator(mode="after")
    def _keys_suit_the_mode(self) -> Self:
        for key, modes in _MODES_OF_KEY.items():
            if getattr(self, key) is not None and self.mode not in modes:
                raise ValueError(f"`{key}` has no effect in mode {self.mode}. It is for {' and '.join(modes)}.")
        return self

    @property
    def is_sparse(self) -> bool:
        return self.mode in ("sparse_topk", "sparse_threshold")

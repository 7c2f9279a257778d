"""The `cluster` block of a job."""

from typing import Literal

from singa.engine.parts import Spec


class ClusterSpec(Spec):
    mode: Literal["plain", "half", "partial_update", "sparse_topk", "sparse_threshold"] = "plain"
    """How workers exchange what they learn."""

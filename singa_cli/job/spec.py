"""A whole job. Importing this module registers every built-in part."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

import singa.engine.nn.layers
import singa.models  # noqa: F401
from singa.datasets.spec import DataSpec
from singa.engine.cluster.spec import ClusterSpec
from singa.engine.devices import parse_device
from singa.engine.devices.base import Precision
from singa.engine.devices.spec import GpuSpec
from singa.engine.errors import UserError
from singa.engine.nn.losses import Loss
from singa.engine.nn.metrics import Metric
from singa.engine.nn.net import NetSpec
from singa.engine.parts import Count, Positive, Spec
from singa.engine.trainer.objectives import Objective
from singa.engine.trainer.spec import EvaluationSpec, TrainSpec
from singa.engine.updater.base import Optimizer
from singa.engine.updater.optimizers import Sgd
from singa_cli.job.sweep import SweepSpec


def _check_device(name: str) -> str:
    try:
        parse_device(name)
    except UserError as error:
        raise ValueError(str(error)) from None
    return name


class SnapshotSpec(Spec):
    every_steps: Count | None = None
    """Also save after every so many steps."""
    every_minutes: Positive = 10
    """Also save when this long has passed since the last save."""
    every_epochs: Count = 1
    """Save at the end of every so many epochs."""
    best_metric: str | None = None
    """Which validation figure picks the best snapshot: `loss`, or one of `metrics`. The default is the first metric,
    or the loss where there are several targets."""


class LogSpec(Spec):
    every_steps: Count = 100
    """How often `metrics.jsonl` gets a line of training figures, besides each epoch's end."""
    report: bool = True
    """Write `report.html` when the run ends."""
    tensorboard: bool | None = None
    """Write TensorBoard events. The default is to do so when the extra is installed."""


class Job(Spec):
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides the initial weights, the order of the data, augmentation and dropout, but not the split."""
    device: Annotated[str, AfterValidator(_check_device)] = "auto"
    """`auto`, `cpu`, `cuda[:N]`, `opencl[:N]` or `reference`. `auto` takes CUDA if it works, else the CPU."""
    precision: Literal["auto"] | Precision = "auto"
    """`auto` is bfloat16 on NVIDIA's Ampere or newer, else float32. The weights are always kept in float32."""
    data: DataSpec
    """What to learn from."""
    net: NetSpec
    """What to train."""
    loss: Loss | None = None
    """The default suits the target. Of several targets, it serves those that it suits."""
    metrics: list[Metric] | None = None
    """The default is accuracy for classes, F1 and accuracy for several labels, and RMSE and MAE for values."""
    updater: Optimizer = Sgd()
    """The optimizer, with its schedule and groups."""
    objectives: Annotated[list[Objective], Field(min_length=1)] | None = None
    """What is minimised, and which tensors move to that end. The default is the sum of the targets' losses, for all."""
    train: TrainSpec = TrainSpec()
    """How long to train."""
    evaluation: EvaluationSpec = EvaluationSpec()
    """When and how the net is evaluated. `singa eval` and `singa predict` follow it too."""
    snapshot: SnapshotSpec = SnapshotSpec()
    """When to save."""
    log: LogSpec = LogSpec()
    """What to record."""
    cluster: ClusterSpec = ClusterSpec()
    """How several workers share the work. It is idle with one."""
    gpu: GpuSpec = GpuSpec()
    """Switches for the optimisations of `cuda` and `opencl`. Each is on unless `plain` is."""
    sweep: SweepSpec | None = None
    """What `singa sweep` tries. `singa check` checks it, and other commands pass over it."""

"""The `gpu` block of a job: a switch for each of the GPUs' optimisations."""

from typing import get_args

from singa.engine.devices.base import Optimization
from singa.engine.parts import Spec


class GpuSpec(Spec):
    plain: bool = False
    """Turn off every optimisation that is not set to true here, and make `precision: auto` float32."""
    queueing: bool | None = None
    """Start a launch without waiting for the one before."""
    capture: bool | None = None
    """On CUDA, replay a step as one graph."""
    cudnn: bool | None = None
    """On CUDA, convolve with cuDNN instead of our own, much slower kernel."""
    cublas: bool | None = None
    """On CUDA, multiply matrices with cuBLAS instead of our own, much slower kernel."""
    merged_formulas: bool | None = None
    """Run independent formulas, such as every weight's update, in one launch."""
    shortcut_norm: bool | None = None
    """Apply a projected shortcut's batch norm as the shortcut is added."""
    pooling_formulas: bool | None = None
    """Join max pooling to the activation after it, and its backward pass to the formula before it."""
    pooled_norm: bool | None = None
    """Join max pooling whose windows do not overlap to the batch norm after it."""
    softmax_casts: bool | None = None
    """Let the softmax kernels read and write 16-bit floats themselves."""
    maskless_relu: bool | None = None
    """Work out again what the ReLU after a batch norm did, instead of keeping a mask."""
    unfolding: bool | None = None
    """On CUDA, lay the pixels of a window side by side for a convolution of up to 4 channels."""
    staged_uploads: bool | None = None
    """On CUDA, copy data to the GPU on a second stream while steps run."""

    @property
    def disabled(self) -> frozenset[Optimization]:
        switches = {name: getattr(self, name) for name in get_args(Optimization) if name in GpuSpec.model_fields}
        return frozenset(name for name, is_on in switches.items() if (self.plain if is_on is None else not is_on))

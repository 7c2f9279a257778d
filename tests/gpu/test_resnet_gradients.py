"""A whole ResNet's gradient, read from the replayed graph, is about as near the truth as PyTorch's."""

import numpy as np
import pytest
from gpu.effort import IS_EXHAUSTIVE

from singa.engine.devices.executable import Executable, Plan
from singa.engine.graph.autodiff import differentiate
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign
from singa.engine.nn.layers.scope import Training
from singa.engine.nn.losses import SoftmaxCrossEntropy
from singa.engine.nn.net import NetSpec, add_net
from singa.models.resnet import ResNet18Cifar
from support.devices import NAMES, PRECISIONS, device_or_skip

pytestmark = pytest.mark.peer
CLASSES, LOSS_SCALE = 10, 256
SETTINGS = [("cuda", precision, 128, 32) for precision in PRECISIONS["cuda"]]
if IS_EXHAUSTIVE:  # This keeps the test itself working where there is no GPU.
    SETTINGS.append(("opencl", "bfloat16", 8, 12))


def our_gradients(device, pictures, labels):
    """The initial weights, and their gradients."""
    graph, batch = Graph(), len(labels)
    source = Value(pictures.shape, device.activation_type, persistent=True)
    targets, position = Value((batch, CLASSES), persistent=True), Value((2,), "int32", persistent=True)
    net = add_net(graph, NetSpec(model=ResNet18Cifar()), {"x": source}, [CLASSES], Training(0, position, []))
    losses = SoftmaxCrossEntropy().terms(graph, net.output, targets)
    graph, learned = fuse_forward(graph, [losses]), [one for one in net.parameters if one.learned]
    seed = assign(graph, losses.like(), lambda: LOSS_SCALE / batch)
    gradients = differentiate(graph, losses, seed, [one.working for one in learned])
    kept = {
        one: assign(graph, one.value.stored(""), lambda x: x / LOSS_SCALE, gradients[one.working]) for one in learned
    }
    executable = Executable(Plan(device, {"step": fuse_backward(graph)}))
    weights = {one.name: one.initial(0, None) for one in learned}
    for one in learned:
        executable.write(one.working, one.to_engine(weights[one.name]))
    executable.write(source, pictures)
    executable.write(targets, np.eye(CLASSES)[labels])
    executable.replay("step")
    return weights, np.concatenate([one.from_engine(executable.read(kept[one])).ravel() for one in learned])


def their_gradients(torch, place, precision, weights, pictures, labels):
    functional, wide = torch.nn.functional, torch.float64 if precision == "float64" else torch.float32
    named = {name: torch.tensor(array, dtype=wide, device=place, requires_grad=True) for name, array in weights.items()}

    def conv_norm(x, conv, norm, stride=1):
        x = functional.conv2d(x, named[f"{conv}.weight"], None, stride, named[f"{conv}.weight"].shape[-1] // 2)
        return functional.batch_norm(x, None, None, named[f"{norm}.weight"], named[f"{norm}.bias"], training=True)

    is_half = precision in ("bfloat16", "float16")
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=precision == "tf32"),
        torch.autocast(place, getattr(torch, precision) if is_half else None, enabled=is_half),
    ):
        x = conv_norm(torch.tensor(pictures, dtype=wide, device=place).permute(0, 3, 1, 2), "conv1", "bn1").relu()
        for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
            stride = 2 if f"{block}.downsample.0.weight" in named else 1
            y = conv_norm(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
            skip = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
            x = (conv_norm(y, f"{block}.conv2", f"{block}.bn2") + skip).relu()
        logits = functional.linear(x.mean((2, 3)), named["fc.weight"], named["fc.bias"])
        (functional.cross_entropy(logits, torch.tensor(labels, device=place)) * LOSS_SCALE).backward()
    return np.concatenate([tensor.grad.cpu().numpy().ravel() for tensor in named.values()]) / LOSS_SCALE


@pytest.mark.parametrize(("name", "precision", "batch", "side"), [one for one in SETTINGS if one[0] in NAMES])
def test_gradient_error_is_at_most_one_and_a_half_times_pytorchs(name, precision, batch, side):
    device, torch = device_or_skip(name, precision), pytest.importorskip("torch")
    place = "cuda" if name == "cuda" else "cpu"
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("This PyTorch was built without CUDA")
    random = np.random.default_rng(0)
    pictures, labels = (
        random.normal(size=(batch, side, side, 3)).astype(np.float32),
        random.integers(CLASSES, size=batch),
    )
    weights, ours = our_gradients(device, pictures, labels)
    truth, theirs = (their_gradients(torch, place, kind, weights, pictures, labels) for kind in ("float64", precision))
    our_error, their_error = (np.linalg.norm(found - truth) / np.linalg.norm(truth) for found in (ours, theirs))
    print(f"{name} {precision}: relative error {our_error:.2e}, PyTorch's {their_error:.2e}")
    assert our_error <= 1.5 * their_error

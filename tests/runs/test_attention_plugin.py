"""docs/examples/attention.py: a layer that is nothing but primitives."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.training import last_tensors, start_singa, write_job, write_pictures

PLUGIN = Path(__file__).parents[2] / "docs/examples/attention.py"
LAYERS = [{"type": "pixel_attention", "name": "attention", "width": 5}, "flatten", {"type": "dense", "name": "head"}]


def run(*arguments):
    """In a process of its own, so that other tests do not meet the layer."""
    process = start_singa(*arguments, "--plugin", PLUGIN)
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out


def train(device, steps):
    data = {"validation": "none", "test": "none", "normalize": "none", "shuffle": False}
    write_job(
        Path("job.yaml"), data=data, net={"layers": LAYERS}, updater={"learning_rate": 0.1}, train={"steps": steps}
    )
    run("train", "job.yaml", "--out", f"{device}-{steps}", "--device", device, "precision=float32")
    return last_tensors(Path(f"{device}-{steps}"))


@pytest.mark.peer
def test_its_steps_are_pytorchs_on_every_device(device):
    torch = pytest.importorskip("torch")
    pictures, labels = write_pictures("data.npz")
    start = train("reference", 0)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in start.items() if "/" not in name}
    for step in range(3):
        x = torch.tensor(pictures[8 * step : 8 * step + 8]).flatten(2).mT
        q, k, v = (x @ weights[f"attention.{name}"].T for name in ("query", "key", "value"))
        features = (x + torch.nn.functional.scaled_dot_product_attention(q, k, v)).mT.flatten(1)
        logits = features @ weights["head.weight"].T + weights["head.bias"]
        torch.nn.functional.cross_entropy(logits, torch.tensor(labels[8 * step : 8 * step + 8])).backward()
        for weight in weights.values():
            weight.data -= 0.1 * weight.grad
            weight.grad = None
    ours = train(device.name, 3)
    for name, weight in weights.items():
        moved = weight.detach().numpy() - start[name]
        np.testing.assert_allclose(ours[name] - start[name], moved, atol=1e-3 * np.abs(moved).max(), err_msg=name)


def test_it_exports():
    onnxruntime = pytest.importorskip("onnxruntime")
    pictures, _ = write_pictures("data.npz")
    train("reference", 3)
    run("export", "reference-3", "net.onnx")
    expected = [list(one["scores"].values()) for one in json.loads(run("predict", "reference-3", "data.npz", "--json"))]
    (scores,) = onnxruntime.InferenceSession("net.onnx").run(None, {"input": pictures})
    np.testing.assert_allclose(scores, expected, atol=1e-5)

"""The real timm ResNet-18."""

import os

import numpy as np
import pytest
from safetensors.numpy import load_file

from singa.engine.graph.ops.convolution import ConvolutionGradient
from singa_cli.job.loader import load_job
from singa_cli.store.hub import fetch_pretrained
from singa_cli.training.compiled_job import compile_job, device_for
from singa_cli.training.job_data import open_job_data
from singa_cli.training.trained_net import TrainedNet
from support.inputs import open_inputs
from support.results import trained_run, write_photos
from support.training import write_job

WEIGHTS = "hf:timm/resnet18.a1_in1k"
NET = {"model": "resnet18", "weights": WEIGHTS}
PHOTOS = {"source": "photos", "image_size": 32}

pytestmark = [
    pytest.mark.pretrained,
    pytest.mark.skipif(os.environ.get("SINGA_TEST_HUB") != "1", reason="SINGA_TEST_HUB is not 1"),
]


@pytest.fixture(scope="module")
def published():
    return load_file(*fetch_pretrained(WEIGHTS).shards)


def torch_logits(weights, pictures):
    torch = pytest.importorskip("torch")
    functional, tensors = torch.nn.functional, {name: torch.tensor(array) for name, array in weights.items()}

    def conv_norm(x, conv, norm, stride):
        weight = tensors[f"{conv}.weight"]
        statistics = (tensors[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *statistics)

    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = (torch.tensor(pictures) / 255 - mean) / std
    x = functional.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, place in np.ndindex(4, 2):
        block, stride = f"layer{stage + 1}.{place}", 2 if stage and not place else 1
        inner = conv_norm(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        skip = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
        x = (conv_norm(inner, f"{block}.conv2", f"{block}.bn2", 1) + skip).relu()
    return functional.linear(x.mean((2, 3)), tensors["fc.weight"], tensors["fc.bias"]).numpy()


@pytest.mark.peer
def test_untouched_it_gives_pytorchs_logits(published, tmp_path):
    blocks = np.random.default_rng(0).integers(0, 256, (2, 3, 14, 14), np.uint8)
    pictures = blocks.repeat(16, axis=2).repeat(16, axis=3)
    np.savez("data.npz", x=pictures, y=[0, 999])
    data = {"validation": "none", "test": "none", "batch_size": 2, "classes": list(map(str, range(1000)))}
    trained = TrainedNet.open(trained_run(tmp_path, data=data, net=NET, train={"steps": 0}))
    inputs = open_inputs(["data.npz"], trained.job.data, trained.metadata.preprocessing)
    np.testing.assert_allclose(
        trained.predictor().outputs(inputs.load(np.arange(2)))[0], torch_logits(published, pictures), atol=1e-3
    )


def test_other_classes_get_a_new_head_and_frozen_layers_stay(published, tmp_path):
    write_photos(tmp_path / "photos")
    net = NET | {"freeze": ["conv1", "bn1", "layer[123]"]}
    weights = TrainedNet.open(trained_run(tmp_path, data=PHOTOS, net=net, train={"steps": 1})).weights
    assert weights["fc.weight"].shape == (3, 512)
    for name, array in weights.items():
        assert np.array_equal(array, published[name]) != name.startswith(("layer4", "fc")), name


def test_frozen_layers_cost_no_backward_pass(tmp_path):
    write_photos(tmp_path / "photos")
    net = NET | {"freeze": ["conv1", "bn1", "layer[123]"]}
    job = load_job(str(write_job(tmp_path / "job.yaml", data=PHOTOS, net=net, device="reference"))).job
    (graph,) = compile_job(job, open_job_data(job, None, None), device_for(job)).plan.graphs.values()
    backward = [node for node in graph.nodes if type(node.op).__name__.endswith(("Gradient", "Sums"))]
    assert {node.label.split(".")[0] for node in backward} == {"fc", "global_avg_pool1", "layer4"}
    # Nor is a gradient made for what enters the first layers that train.
    entries = {node.label for node in backward if isinstance(node.op, ConvolutionGradient) and not node.outputs[0]}
    assert entries == {"layer4.0.conv1", "layer4.0.downsample.0"}

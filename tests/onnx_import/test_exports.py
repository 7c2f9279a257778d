"""What PyTorch's two exporters write, against onnxruntime; training it on; and our own exports."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from singa.engine.formats.onnx.imported.runner import Run, Runner
from singa_cli.store import hub
from singa_cli.store.pretrained import onnx_file
from support.compare import assert_close
from support.devices import device_or_skip
from support.peers import needs_hub, peer
from support.photos import write_photos
from support.text import write_reviews
from support.training import assert_same_bits, last_tensors, write_job, write_pictures

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24, "num_labels": 3}


def torch_model(name):
    """A model with three outputs, and some samples for it."""
    torch, random = peer("torch"), np.random.default_rng(0)
    nn, functional = torch.nn, torch.nn.functional
    torch.manual_seed(0)

    class Net(nn.Module):
        def __init__(self, function, *parts):
            super().__init__()
            self.function, self.parts = function, nn.ModuleList(parts)

        def forward(self, x, mask=None):
            return self.function(x, *([] if mask is None else [mask]), *self.parts)

    def unet(x, first, second, up, last):
        near = first(x).relu()
        far = second(functional.max_pool2d(near, 2)).relu()
        return last(torch.cat([near, up(far), functional.interpolate(far, scale_factor=2, mode="bilinear")], 1))

    pictures, ids = {"x": random.normal(size=(6, 3, 32, 32)).astype(np.float32)}, random.integers(1, 30, (6, 7))
    if name in ("resnet18", "mobilenet_v3_small"):
        return getattr(peer("torchvision.models"), name)(num_classes=3).eval(), pictures
    if name == "unet":
        parts = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 8, 3, padding=1), nn.ConvTranspose2d(8, 4, 2, 2)
        return Net(unet, *parts, nn.Conv2d(16, 3, 1)).eval(), pictures
    if name == "lstm":
        parts = nn.Embedding(30, 5), nn.LSTM(5, 6, 2, batch_first=True, bidirectional=True), nn.Linear(12, 3)
        return Net(lambda x, table, cells, head: head(cells(table(x))[0][:, -1]), *parts).eval(), {"input_ids": ids}
    transformers = peer("transformers")
    if name == "vit":
        config = transformers.ViTConfig(image_size=32, patch_size=8, initializer_range=0.2, **SMALL)
        vit = transformers.ViTForImageClassification(config)
        for bias in (vit.classifier.bias, vit.vit.embeddings.patch_embeddings.projection.bias):
            nn.init.normal_(bias, std=0.1)  # The new exporter leaves these out where they are 0.
        return Net(lambda x, vit: vit(x).logits, vit).eval(), pictures
    bert = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=30, initializer_range=0.2, **SMALL)
    )
    masks = (np.arange(7) < np.array([7, 3, 5, 1, 7, 6])[:, None]).astype(np.int64)
    return Net(lambda x, mask, bert: bert(x, mask).logits, bert).eval(), {"input_ids": ids, "attention_mask": masks}


def export(name, is_new=False):
    """The old exporter's batch is open, and the new one's is fixed at 2."""
    torch, (model, arrays) = peer("torch"), torch_model(name)
    if is_new:
        peer("onnxscript")
    options = {} if is_new else {"dynamic_axes": {key: {0: "batch"} for key in arrays}, "opset_version": 14}
    samples = tuple(torch.tensor(array[:2]) for array in arrays.values())
    torch.onnx.export(model, samples, "net.onnx", input_names=list(arrays), dynamo=is_new, verbose=False, **options)
    return model, arrays


def theirs(path, arrays):
    session, count = onnxruntime.InferenceSession(str(path)), len(next(iter(arrays.values())))
    pairs = ({name: array[start : start + 2] for name, array in arrays.items()} for start in range(0, count, 2))
    return np.concatenate([session.run(None, pair)[0] for pair in pairs])


def plain_outputs(singa, path, arrays):
    np.savez("inputs.npz", **arrays)
    return np.array([next(iter(row["outputs"].values())) for row in singa("predict", path, "inputs.npz")])


@pytest.mark.peer
@pytest.mark.parametrize("is_new", [False, True], ids=["old", "new"])
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "vit", "bert", "lstm", "unet"])
def test_an_export_agrees_with_onnxruntime_and_runs_fused(singa, name, is_new):
    arrays = {key: np.concatenate([array] * 3) for key, array in export(name, is_new)[1].items()}
    assert_close(plain_outputs(singa, "net.onnx", arrays), theirs("net.onnx", arrays), 1e-5)
    program, cpu = onnx_file("net.onnx").whole()[0], device_or_skip("cpu")
    run = Run(program, {key: (1 + is_new, *array.shape[1:]) for key, array in arrays.items()}, 3, cpu)
    ops = [type(node.op).__name__ for node in run.plan.graphs["run"].nodes]
    fused = {"vit": {"Attention", "RowNorm"}, "bert": {"Attention", "RowNorm"}, "lstm": {"Recurrence"}}
    assert fused.get(name, set()) <= set(ops) and (name == "unet" or "MatMul" not in ops)
    assert name == "lstm" or ops.count("Permute") <= 2


@pytest.mark.peer
@pytest.mark.parametrize("name", ["vit", "bert", "lstm", "unet"])
def test_every_device_runs_an_export(name, device):
    arrays = export(name)[1]
    (outputs,) = Runner(*onnx_file("net.onnx").whole(), device).whole(arrays).values()
    assert_close(outputs, theirs("net.onnx", arrays), 2e-5)


@pytest.mark.peer
@pytest.mark.parametrize(("name", "is_new"), [("vit", True), ("bert", False), ("lstm", False)])
def test_a_step_is_pytorchs_and_the_graph_travels(singa, name, is_new):
    torch, (model, arrays), labels = peer("torch"), export(name, is_new), np.arange(6) % 3
    first, *masks = arrays.values()
    np.savez("data.npz", x=np.where(masks[0], first, -1) if masks else first, y=labels)
    data = {"batch_size": 6, "validation": "none"}
    write_job(
        Path("job.yaml"), data=data, net={"model": "net.onnx"}, updater={"learning_rate": 0.1}, train={"steps": 1}
    )
    singa("train", "job.yaml", "--out", "run")
    for file in Path().glob("net.onnx*"):
        file.unlink()
    inputs = list(map(torch.tensor, arrays.values()))
    before = model(*inputs)
    torch.nn.functional.cross_entropy(before, torch.tensor(labels)).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    ours = np.array([list(row["scores"].values()) for row in singa("predict", "run", "data.npz")])
    assert np.abs(ours - before.softmax(1).detach().numpy()).max() > 1e-3
    assert_close(ours, model(*inputs).softmax(1).detach().numpy(), 1e-5)


@pytest.mark.peer
def test_a_file_is_cut_under_a_new_head_and_resumes_exactly(singa):
    export("vit"), write_photos(count=8)
    node = next(layer["name"] for layer in singa("check", "net.onnx")["layers"] if "fc2" in layer["name"])
    data = {"source": "photos", "validation": "none", "batch_size": 4}
    write_job(Path("job.yaml"), data=data, net={"model": "net.onnx", "cut": node}, updater={"learning_rate": 0.05})
    assert singa("train", "job.yaml", "train.epochs=8", "--out", "whole")["metrics"]["accuracy"] == 1
    assert "ImageNet" in singa.notices and not any("classifier" in name for name in last_tensors(Path("whole")))
    for epochs in (3, 8):
        singa("train", "job.yaml", f"train.epochs={epochs}", "--out", "parts")
    assert_same_bits(last_tensors(Path("parts")), last_tensors(Path("whole")))
    assert singa("export", "whole", "again.onnx")["difference"] < 1e-4
    assert "Did you mean" in singa("train", "job.yaml", f"net.cut={node}x", fails=True)
    singa("train", "job.yaml", "net.cut=null", "--out", "uncut")
    assert last_tensors(Path("uncut"))["head.weight"].shape == (2, 16)


@pytest.mark.peer
def test_a_bare_file_is_evaluated_embedded_and_timed(singa):
    arrays = export("vit")[1]
    labels = theirs("net.onnx", arrays).argmax(1)
    labels[0] = (labels[0] + 1) % 3
    np.savez("data.npz", **arrays, y=labels)
    assert singa("eval", "net.onnx", "--data", "data.npz")["metrics"]["accuracy"] == pytest.approx(5 / 6)
    assert [len(row["embedding"]) for row in singa("predict", "net.onnx", "data.npz", "--embed")] == [16] * 6
    photos = write_photos(classes=("a", "b", "c"))
    said = [int(row["label"]) for row in singa("predict", "net.onnx", *photos)]
    assert singa("eval", "net.onnx", "--data", "photos")["metrics"]["accuracy"] == np.mean(said == np.arange(12) // 4)
    counts = {singa("benchmark", "net.onnx", "--steps", 1, *more)["parameters"] for more in ([], ["--predict"])}
    assert counts == {singa("check", "net.onnx")["parameters"]}


def own_job(kind):
    if kind == "pictures":
        write_pictures("data.npz")
        return "data.npz", {"evaluation": {"flip": True}}
    if kind == "photos":
        write_photos(count=12)
        return "photos", {"data": {"source": "photos", "image_size": 12}}
    if kind == "table":
        Path("rows.csv").write_text(
            "a,kind,y\n" + "".join(f"{row % 7}.5,{'pq'[row % 2]},{row}.25\n" for row in range(60))
        )
        return "rows.csv", {"data": {"source": "rows.csv", "target": "y"}, "net": {"model": "mlp"}}
    write_reviews(Path("reviews.csv"))
    layers = [{"type": "embedding", "units": 8}, {"type": "gru", "units": 8}, "transformer", "sequence_pool", "dense"]
    return "reviews.csv", {"data": {"source": "reviews.csv", "target": "mood", "length": 6}, "net": {"layers": layers}}


@pytest.mark.parametrize("kind", ["pictures", "photos", "table", "text"])
def test_our_own_export_comes_back(singa, kind):
    source, blocks = own_job(kind)
    write_job(Path("job.yaml"), **blocks)
    singa("train", "job.yaml", "--out", "run")
    singa("export", "run", "net.onnx")
    job = yaml.safe_load(Path("job.yaml").read_text()) | {"net": {"model": "net.onnx"}, "train": {"steps": 0}}
    Path("job.yaml").write_text(yaml.safe_dump(job))
    singa("train", "job.yaml", "--out", "again")
    expected = singa("predict", "run", source)
    for model in ("net.onnx", "again"):
        for ours, row in zip(singa("predict", model, source), expected, strict=True):
            assert ours.keys() == row.keys()
            assert ours.get("scores") or ours["value"] == pytest.approx(row["value"], rel=1e-5)
            assert ours.get("scores", {}) == pytest.approx(row.get("scores", {}), abs=1e-5)
    figures = [singa("eval", model, "--data", source)["metrics"] for model in ("run", "net.onnx")]
    assert figures[1] == pytest.approx(figures[0], rel=1e-4)


@needs_hub
@pytest.mark.pretrained
def test_minilm_from_the_hub(singa):
    Path("minilm/onnx").mkdir(parents=True)
    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(hub.file_of("hf:Xenova/all-MiniLM-L6-v2", name), f"minilm/{name}")
    ids, path = np.array([[101, 2009, 2001, 2204, 102], [101, 2919, 102, 0, 0]]), "minilm/onnx/model.onnx"
    arrays = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    expected = theirs(path, arrays)
    assert np.abs(plain_outputs(singa, path, arrays) - expected).max() < 1e-4
    vectors = [row["embedding"] for row in singa("predict", path, "--embed", "--text", "it was good", "--text", "bad")]
    assert np.abs(vectors - np.array([expected[0].mean(0), expected[1, :3].mean(0)])).max() < 1e-4

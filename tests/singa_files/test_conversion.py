import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from singa_files import confs
from singa_files.confs import SMALL, TINY, TINY_LAYERS, dense, layer
from singa_files.writing import byte_records, checkpoint, kvfile, pictures, record, save

from singa.datasets.pipeline.dataset import open_dataset
from singa.engine.parts import describe
from singa.engine.updater.schedules import Clock
from singa_cli.job.loader import load_job
from support.data import first_sample


def write_set(shape, classes=10, count=20):
    samples, labels = pictures(count, shape, classes)
    save("examples/set/train.bin", kvfile(byte_records(samples, labels)))
    save("examples/set/test.bin", kvfile(byte_records(samples[:4], labels[:4])))
    save("examples/set/mean.bin", kvfile([record(shape, None, data=samples.mean(axis=0))]))
    return samples


@pytest.fixture
def converted(singa):
    def converted(text):
        Path("jobs/job.yaml").unlink(missing_ok=True)
        converted.result = singa("import", save("examples/set/job.conf", text), "jobs/job.yaml")
        return load_job("jobs/job.yaml").job

    return converted


def as_the_net_sees(job):
    dataset = open_dataset(job.data)
    scale, shift = dataset.preprocessing.inputs[0].scale_and_shift()
    return np.moveaxis(first_sample(dataset.train) * scale + shift, -1, 0)


@pytest.mark.parametrize(
    ("text", "shape", "count", "normalised"),
    [
        (confs.CIFAR10, (3, 32, 32), 85_098, lambda x: x[0] - x.mean(axis=(0, 2, 3))[:, None, None]),
        (confs.MNIST_MLP, (28, 28), 11_972_510, lambda x: (x[0].ravel() - 127.5) / 127.5),
        (confs.MNIST_CONV, (28, 28), 431_080, lambda x: x[:1] / 255),
    ],
    ids=["cifar10", "mnist-mlp", "mnist-conv"],
)
def test_the_examples_convert_and_train(singa, converted, text, shape, count, normalised):
    samples = write_set(shape, count=10)
    job = converted(text)
    np.testing.assert_allclose(as_the_net_sees(job), normalised(samples), atol=1e-4)
    small = ["jobs/job.yaml", "data.batch_size=10", "log={every_steps: 1, report: false}", "snapshot.every_epochs=9"]
    assert converted.result["parameters"] == singa("check", *small)["parameters"] == count
    run = singa("train", *small, "train.steps=4", "evaluation.every_epochs=0")["run"]
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if line["split"] == "train"]
    assert losses[-1] < losses[0]


def test_cifar10s_settings(converted):
    write_set((3, 32, 32))
    job = converted(confs.CIFAR10)
    updater, layers = job.updater, {each.name: each for each in job.net.layers}
    assert (updater.momentum, updater.weight_decay, updater.rate_in_velocity) == (0.9, 0.004, True)
    assert [
        (group.match, group.learning_rate_multiplier, group.weight_decay_multiplier) for group in updater.groups
    ] == [
        (["conv1.bias", "conv2.bias"], 2, 1),
        (["ip1.weight"], 1, 250),
        (["ip1.bias"], 2, 0),
    ]
    assert (layers["conv1"].weight_init.std, layers["conv1"].bias_init.value) == (1e-4, 0)
    assert (layers["pool2"].type_name, layers["pool2"].stride, layers["pool2"].count_padding) == ("avg_pool", 2, True)
    assert (layers["norm1"].size, layers["norm1"].alpha, layers["norm1"].k) == (3, 5e-5, 1)
    assert (job.train.steps, job.log.every_steps, job.data.batch_size, job.data.shuffle) == (1000, 50, 100, False)
    assert Path(job.data.validation).samefile("examples/set/test.bin")


def test_multipliers_of_no_decay_are_dropped(converted):
    text, count = re.subn(r"weight_decay: ?0.004", "", confs.CIFAR10)
    groups = converted(text).updater.groups
    assert count == 1
    assert [(group.match, group.learning_rate_multiplier) for group in groups] == [
        (["conv1.bias", "conv2.bias"], 2),
        (["ip1.bias"], 2),
    ]


def test_alexnet_converts_without_its_data(singa, converted):
    job = converted(confs.ALEXNET)
    assert converted.result["parameters"] == 62_378_344
    assert [each.type_name for each in job.data.augment] == ["random_crop", "flip"]
    assert (job.data.augment[0].size, len(job.data.classes), job.snapshot.every_steps) == (227, 1000, 100_000)
    assert "There is no file 'examples/set/mean.bin'" in singa.said


@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        ("", lambda t: 0.1),
        ("type: kStep step_conf { gamma: 0.5 change_freq: 4 }", lambda t: 0.1 * 0.5 ** (t // 4)),
        ("type: kFixedStep fixedstep_conf { step: [0, 5] step_lr: [0.3, 0.02] }", lambda t: 0.3 if t < 5 else 0.02),
        ("type: kFixedStep fixedstep_conf { step: [0, 5] step_lr: [0, 0.02] }", lambda t: 0 if t < 5 else 0.02),
        ("type: kLinear linear_conf { change_freq: 8 final_lr: 0.02 }", lambda t: 0.1 - 0.01 * min(t, 8)),
        ("type: kExponential exponential_conf { change_freq: 3 }", lambda t: 0.1 / 2 ** (t / 3)),
        ("type: kInverse inverse_conf { gamma: 0.2 pow: 0.75 }", lambda t: 0.1 * (1 + 0.2 * t) ** -0.75),
        ("type: kInverseT inverset_conf { final_lr: 5 }", lambda t: 0.1 / (1 + t / 5)),
    ],
)
def test_schedules(converted, settings, formula):
    updater = converted(confs.job(TINY_LAYERS, f"learning_rate {{ base_lr: 0.1 {settings} }}")).updater
    factors = [updater.schedule.at(step, Clock(5, 1000)) if updater.schedule else 1 for step in range(12)]
    np.testing.assert_allclose(np.multiply(factors, updater.learning_rate), list(map(formula, range(12))), rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("type: kNesterov momentum: 0.8", {"type": "nesterov", "momentum": 0.8, "rate_in_velocity": True}),
        ("type: kAdaGrad", {"type": "adagrad", "epsilon": 1e-8, "epsilon_inside_root": True}),
        ("type: kRMSProp rmsprop_conf { rho: 0.7 } delta: 1e-6f", {"type": "rmsprop", "rho": 0.7, "epsilon": 1e-6}),
        ("type: kAdaDelta", {"type": "adadelta", "rho": 0.9, "epsilon": 1e-8, "learning_rate": 0.01}),
        ("type: kAdam adam_conf { beta1: 0.5 }", {"type": "adam", "beta1": 0.5, "epsilon_inside_root": True}),
        ("type: kAdamMax", {"type": "adamax", "bias_correction": False}),
        ("clip_low: -1 clip_high: 2", {"constraint": {"type": "clip_value", "threshold": 2, "low": -1}}),
    ],
)
def test_rules(converted, settings, expected):
    assert describe(converted(confs.job(TINY_LAYERS, settings)).updater).items() >= expected.items()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", {"value": 1}),
        ("type: kGaussian value: 2 mean: 1 std: 3", {"mean": 2, "std": 6}),
        ("type: kGaussianSqrtFanIn", {"std": 12**-0.5}),
        ("type: kUniformSqrtFanIn low: 0", {"low": 0, "high": 0.5}),
        ("type: kUniformSqrtFanInOut value: 2", {"low": -0.5, "high": 0.5}),
    ],
)
def test_initializers_of_a_4_by_12_filter(converted, settings, expected):
    stages = confs.conv("conv", 4, 2, 1, 0, f"init {{ {settings} }}", SMALL), dense("scores", 3, SMALL, SMALL)
    job = converted(confs.job(confs.data("shape: [3, 5, 5]", 4) + confs.chain(*stages)))
    assert {key: getattr(job.net.layers[0].weight_init, key) for key in expected} == pytest.approx(expected)


def test_branches_phases_and_odd_names(converted):
    layers = [
        layer("join", "kConcate", "input a/b", "concate_conf { concate_dim: 1 }"),
        confs.data("shape: [1, 6, 6]", 4),
        layer("split", "kSplit", "data"),
        layer("input", "kCudnnConv", "split", "convolution_conf { num_filters: 2 kernel_x: 1 pad_y: 1 }"),
        layer("a/b", "kCudnnActivation", "split", "activation_conf { type: TANH }"),
        layer("norm", "kCudnnBM", "join"),
        layer("scores", "kInnerProduct", "norm", "innerproduct_conf { num_output: 7 bias_term: false }"),
        layer("loss", "kCudnnSoftmaxLoss", "scores data", "softmaxloss_conf { topk: 5 } exclude: kTest"),
        layer("softmax", "kCudnnSoftmax", "scores", "include: kTest"),
        layer("accuracy", "kAccuracy", "softmax data", "include: kTest"),
    ]
    job = converted(confs.job("".join(layers)))
    assert [(each.name, each.type_name, each.inputs) for each in job.net.layers] == [
        ("input_", "conv", None),
        ("a_b", "tanh", ["input"]),
        ("join", "concat", ["input_", "a_b"]),
        ("norm", "batch_norm", None),
        ("scores", "dense", None),
    ]
    assert [metric.label for metric in job.metrics] == ["accuracy", "top_5"]
    assert converted.result["parameters"] == 2 * 3 + 2 + 2 * 3 + 7 * 3 * 36


@pytest.mark.parametrize("last", ["4", "4.5"])
def test_csv_input_is_normalised_alike_as_bytes_or_floats(converted, last):
    save("a.csv", f"0,1,2,3,{last}\n1,5,6,7,8\n2,0,0,0,0\n")
    save("mean.csv", "1,1,3,3\n")
    store = (
        'store_conf { backend: "textfile" path: "a.csv" mean_file: "mean.csv" std_value: 2 batchsize: 1 shape: [2,2] }'
    )
    job = converted(confs.job(layer("data", "kCSVInput", "", store) + confs.chain(dense("scores", 3, SMALL, SMALL))))
    np.testing.assert_allclose(as_the_net_sees(job).ravel(), [-0.5, 0, 0.5, float(last) / 2 - 1], atol=1e-6)


def test_a_checkpoint_becomes_the_starting_weights(singa, converted):
    write_set((4,), classes=3)
    square = np.arange(16.0).reshape(4, 4)
    save("step9-worker0", checkpoint({"w1": square, "b1": square[0], "w2": square[:3], "b2": square[0, :3]}))
    converted('checkpoint_path: "step9-worker0"\n' + TINY)
    weights = load_file(singa("train", "jobs/job.yaml", "train.steps=0", "--device", "reference")["snapshot"])
    np.testing.assert_array_equal(weights["hidden.weight"], square)


def test_what_has_no_counterpart_is_named(singa, converted):
    output = layer("dump\x1b\u2028net: 1", "kCSVOutput", "scores", 'store_conf { path: "out.csv" }')
    text = confs.job(TINY_LAYERS + output, "type: kAdaGrad momentum: 0.9", "debug: true\ntrain_steps: 5 test_freq: 2")
    converted(text.replace("topk: 1", "scale: 2").replace("type: kReLU", "type: kReLU partition_dim: 1"))
    comments = " ".join(Path("jobs/job.yaml").read_text().partition("\ndata:")[0].replace("#", "").split())
    named = ["job.conf:1: `debug`", "job.conf:2: `test_freq`", "`updater.momentum`", "kCSVOutput", "`workspace`"]
    for words in [*named, "`layer.softmaxloss_conf.scale`", "`layer.partition_dim`", "`nworker_groups`"]:
        assert words in singa.said
        assert words in comments
        assert words in " ".join(converted.result["notes"])


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: ("\ufeff" + text.replace("\n", " # café {\r\n")).encode(),
        lambda text: text.replace("\n", " # café\r").encode("latin-1"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" {", ": <").replace("}", ">;").replace('"', "'"),
        lambda text: text.replace('"hidden"', '"hid" "d\\145n"').replace("\n", "\t"),
    ],
)
def test_spellings(converted, respell):
    assert converted(respell(TINY)) == converted(TINY)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kBP", "kCD", "job.conf:2: `alg: kCD` has no counterpart"),
        ("kReLU", "kGRU", "job.conf:23: Layer 'relu' is a kGRU, which has no counterpart"),
        ("type: kReLU", 'user_type: "Mine"', "Layer 'relu' is a Mine"),
        ("kSoftmaxLoss", "kEuclideanLoss", "is a kEuclideanLoss"),
        ("kSGD", "kSDG", "job.conf:3: `type: kSDG` has no counterpart. Did you mean 'kSGD'?"),
        ('srclayers: "hidden"', 'srclayers: "hiden"', "job.conf:26: No training layer is called 'hiden'. Did you"),
        ('srclayers: "hidden"', 'srclayers: "scores"', "reads its own result"),
        ('name: "b_scores"', 'share_from: "b_hidden"', "`share_from` has no counterpart"),
        ("num_output: 4", "num_output: 0", "job.conf:17: This does not convert to a valid job."),
        ("num_output: 4", "num_output: 4.5", "job.conf:21: `num_output` is '4.5', but must be a whole number"),
        ("num_output: 4", "", "job.conf:21: `innerproduct_conf` lacks `num_output`"),
        ("train_steps: 1000", "train_steps: 1\ntrain_steps: 2", "job.conf:2: `train_steps` was already given"),
        ("train_steps: 1000", "train_steps = 1000", "job.conf:1: Where a value for `train_steps` belongs"),
        ("cluster {", "a { cluster {", "The block `a` is never closed"),
        ("cluster {", "a {" * 5000, "nest more than 64"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_has_its_line_and_writes_nothing(refusal, old, new, message):
    assert message in refusal("import", save("job.conf", TINY.replace(old, new)), "job.yaml")
    assert not Path("job.yaml").exists()


def test_an_existing_job_is_kept(refusal):
    assert "exists already" in refusal("import", save("job.conf", TINY), save("job.yaml", "mine"))
    assert Path("job.yaml").read_text() == "mine"

"""Whole runs, from the same weights and batches."""

from collections import OrderedDict

import numpy as np
import pytest
from safetensors.numpy import save_file

from singa.engine.nn.losses import Loss
from singa.engine.updater.base import Optimizer
from singa_cli import api
from support.training import last_tensors, write_job

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.peer

STEPS, BATCH = 10, 8
SGD = {"learning_rate": 0.05, "momentum": 0.9, "weight_decay": 0.01}


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.05, 0.9, weight_decay=0.01)


@pytest.fixture
def model():
    torch.manual_seed(0)
    nn = torch.nn
    layers = OrderedDict(conv1=nn.Conv2d(3, 6, 3, padding=1, bias=False), bn1=nn.BatchNorm2d(6), relu=nn.ReLU())
    model = nn.Sequential(OrderedDict(**layers, pool=nn.MaxPool2d(2), flatten=nn.Flatten(), head=nn.Linear(96, 3)))
    save_file({name: tensor.numpy() for name, tensor in model.state_dict().items()}, "start.safetensors")
    return model


def ours(tmp_path, device="reference", batch=BATCH, overrides=(), **changes):
    data = {
        "validation": "none",
        "test": "none",
        "shuffle": False,
        "normalize": "none",
        "batch_size": batch,
        **changes.pop("data", {}),
    }
    job = write_job(tmp_path / "job.yaml", data=data, train={"steps": STEPS}, precision="float32", **changes)
    return api.train(job, ["net.weights=start.safetensors", *overrides], device=device)


def theirs(model, optimizers, pictures, loss=torch.nn.functional.cross_entropy, before=None, after=None):
    x, y = map(torch.tensor, pictures)
    for step in range(STEPS):
        model.zero_grad()
        part = slice(step * BATCH, (step + 1) * BATCH)
        loss(model(x[part]), y[part]).backward()
        if before:
            before(step)
        for optimizer in optimizers:
            optimizer.step()
        if after:
            after(step)


def assert_same_weights(result, state, tolerance=1e-4):
    tensors = last_tensors(result.run)
    for name, expected in state.items():
        if "num_batches" not in name:
            np.testing.assert_allclose(tensors[name], expected.detach().numpy(), atol=tolerance, err_msg=name)


def test_ten_steps_and_the_evaluation(tmp_path, model, pictures, device):
    result = ours(tmp_path, device.name, updater=SGD)
    theirs(model, [sgd(model.parameters())], pictures)
    assert_same_weights(result, model.state_dict())
    x, y = map(torch.tensor, pictures)
    logits = model.eval()(x).detach()
    expected = {
        "loss": float(torch.nn.functional.cross_entropy(logits, y)),
        "accuracy": float((logits.argmax(1) == y).double().mean()),
    }
    assert result.metrics == pytest.approx(expected, abs=1e-4)


OPTIMIZERS = [
    ({"type": "sgd"}, "SGD", {"lr": 0.01}),
    ({"type": "sgd", "momentum": 0.8, "dampening": 0.3}, "SGD", {"lr": 0.01, "momentum": 0.8, "dampening": 0.3}),
    ({"type": "nesterov"}, "SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True}),
    ({"type": "adagrad"}, "Adagrad", {}),
    ({"type": "rmsprop"}, "RMSprop", {}),
    ({"type": "rmsprop", "momentum": 0.5, "rho": 0.9}, "RMSprop", {"momentum": 0.5, "alpha": 0.9}),
    ({"type": "adadelta"}, "Adadelta", {}),
    ({"type": "adam", "weight_decay": 0.1}, "Adam", {"weight_decay": 0.1}),
    ({"type": "adamw"}, "AdamW", {}),
    ({"type": "adamax"}, "Adamax", {}),
]


@pytest.mark.parametrize(("updater", "name", "settings"), OPTIMIZERS, ids=str)
def test_optimizer(tmp_path, model, pictures, updater, name, settings):
    result = ours(tmp_path, updater=updater)
    theirs(model, [getattr(torch.optim, name)(model.parameters(), **settings)], pictures)
    assert_same_weights(result, model.state_dict(), 2e-5)


def test_muon_in_a_group(tmp_path, model, pictures):
    group = {"match": ["head.weight"], "optimizer": {"type": "muon", "learning_rate": 0.02}}
    # Softmax would leave the gradient short of full rank, and Muon would then magnify rounding errors.
    result = ours(tmp_path, loss="sigmoid_cross_entropy", updater=SGD | {"groups": [group]})
    rest = [tensor for tensor in model.parameters() if tensor is not model.head.weight]
    theirs(model, [sgd(rest), torch.optim.Muon([model.head.weight], 0.02)], pictures, sigmoid_loss)
    # PyTorch orthogonalises in bfloat16.
    assert_same_weights(result, model.state_dict(), 3e-3)


def test_every_optimizer_is_compared():
    built_in = {name for name, member in Optimizer.members.items() if member.__module__.startswith("singa.")}
    assert {updater["type"] for updater, _, _ in OPTIMIZERS} | {"muon"} == built_in


def clip_each_norm(tensors):
    for tensor in tensors:
        torch.nn.utils.clip_grad_norm_(tensor, 0.3)


def add_l1(tensors):
    for tensor in tensors:
        tensor.grad += 0.02 * tensor.detach().sign()


def add_l2(tensors):
    for tensor in tensors:
        tensor.grad += 0.2 * tensor.detach()


@pytest.mark.parametrize(
    ("keys", "change"),
    [
        (
            {"constraint": {"type": "clip_value", "threshold": 0.02}},
            lambda all_: torch.nn.utils.clip_grad_value_(all_, 0.02),
        ),
        ({"constraint": {"type": "clip_norm", "threshold": 0.3}}, clip_each_norm),
        (
            {"constraint": {"type": "clip_global_norm", "threshold": 2}},
            lambda all_: torch.nn.utils.clip_grad_norm_(all_, 2),
        ),
        ({"regularizer": {"type": "l1", "coefficient": 0.02}}, add_l1),
        ({"regularizer": {"type": "l2", "coefficient": 0.2}}, add_l2),
    ],
    ids=["value", "norm", "global-norm", "l1", "l2"],
)
def test_constraint_or_regularizer(tmp_path, model, pictures, keys, change):
    result = ours(tmp_path, updater=SGD | keys)
    theirs(model, [sgd(model.parameters())], pictures, before=lambda step: change(list(model.parameters())))
    assert_same_weights(result, model.state_dict())


def test_groups_schedules_and_freezing(tmp_path, model, pictures):
    groups = [
        {"match": ["*.bias"], "learning_rate_multiplier": 2, "weight_decay_multiplier": 0},
        {"match": ["conv1"], "freeze_after_steps": 4},
    ]
    result = ours(
        tmp_path, overrides=["net.freeze=[bn1.weight]"], updater=SGD | {"groups": groups, "schedule": "cosine"}
    )
    biases = {"params": [model.bn1.bias, model.head.bias], "lr": 0.1, "weight_decay": 0}
    optimizer = sgd([biases, {"params": [model.conv1.weight, model.head.weight]}])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)

    def after(step):
        schedule.step()
        model.conv1.weight.requires_grad = step < 3

    theirs(model, [optimizer], pictures, after=after)
    assert_same_weights(result, model.state_dict())


def test_moving_average(tmp_path, model, pictures):
    result = ours(tmp_path, updater=SGD | {"ema": 0.8, "ema_warmup": False})
    average = {name: tensor.clone().float() for name, tensor in model.state_dict().items()}

    def after(step):
        for name, tensor in model.state_dict().items():
            average[name].lerp_(tensor.float(), 0.2)

    theirs(model, [sgd(model.parameters())], pictures, after=after)
    assert_same_weights(result, average | {f"live/{name}": tensor for name, tensor in model.state_dict().items()})


def one_hot(labels):
    return torch.nn.functional.one_hot(labels, 3).float()


def sigmoid_loss(logits, labels):
    return torch.nn.BCEWithLogitsLoss()(logits, one_hot(labels))


LOSSES = [
    ({"type": "softmax_cross_entropy", "label_smoothing": 0.2}, torch.nn.CrossEntropyLoss(label_smoothing=0.2)),
    (
        {"type": "softmax_cross_entropy", "label_smoothing": 0.1, "class_weights": [1, 5, 0.5]},
        torch.nn.CrossEntropyLoss(torch.tensor([1, 5, 0.5]), label_smoothing=0.1),
    ),
    ({"type": "sigmoid_cross_entropy"}, sigmoid_loss),
    ({"type": "mse"}, lambda x, y: torch.nn.MSELoss()(x, one_hot(y))),
]


@pytest.mark.parametrize(("loss", "twin"), LOSSES, ids=[str(loss) for loss, _ in LOSSES])
def test_loss(tmp_path, model, pictures, loss, twin):
    result = ours(tmp_path, loss=loss)
    theirs(model, [torch.optim.SGD(model.parameters(), 0.01)], pictures, twin)
    assert_same_weights(result, model.state_dict())
    x, y = map(torch.tensor, pictures)
    assert result.metrics["loss"] == pytest.approx(float(twin(model.eval()(x).detach(), y)), abs=1e-4)


def test_every_loss_is_compared():
    in_their_own_tests = {"token_cross_entropy", "dice", "focal", "adversarial"}
    assert {loss["type"] for loss, _ in LOSSES} == set(Loss.members) - in_their_own_tests


def test_soft_targets(tmp_path, model, pictures):
    soft = np.random.default_rng(0).dirichlet(np.ones(3), 96).astype(np.float32)
    np.savez("soft.npz", x=pictures[0], y=soft)
    result = ours(tmp_path, data={"source": "soft.npz", "task": "classification"})
    theirs(model, [torch.optim.SGD(model.parameters(), 0.01)], (pictures[0], soft))
    assert_same_weights(result, model.state_dict())


def test_augmented_evaluation_averages_six_views(tmp_path, model, pictures):
    result = ours(tmp_path, overrides=["train.steps=0"], evaluation={"flip": True, "shift": 1})
    x, y = map(torch.tensor, pictures)
    padded = torch.nn.functional.pad(x, (1, 1, 1, 1), "reflect")
    views = [(0.25, x), (0.125, padded[..., :8, :8]), (0.125, padded[..., 2:, 2:])]
    logits = sum(weight * (model.eval()(view) + model(view.flip(3))) for weight, view in views).detach()
    assert result.metrics["loss"] == pytest.approx(float(torch.nn.functional.cross_entropy(logits, y)), abs=1e-5)

"""Several inputs, several targets, targets that some samples lack, and objectives."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.datasets.preprocessing import Preprocessing
from singa.engine.trainer.trainer import Trainer
from singa_cli import api
from singa_cli.job.loader import load_job
from singa_cli.training.compiled_job import compile_feed
from support.training import assert_same_bits, last_tensors, singa

SMALL = {"layers": [{"type": "dense", "name": "hidden", "units": 16}, "relu", {"type": "dense", "name": "head"}]}
COUNT = 160


def job(data, **blocks):
    usual = {"net": SMALL, "updater": {"type": "adam", "learning_rate": 0.02}, "train": {"epochs": 12}}
    return usual | {"data": {"batch_size": 16, "validation": 0.25, **data}, "log": {"tensorboard": False}} | blocks


@pytest.fixture
def shop():
    """`price` follows from `size`, and `kind` from `colour`. Each is missing in some rows, and both in one."""
    sizes, lines = np.random.default_rng(0).uniform(1, 9, COUNT), ["size,colour,price,kind"]
    for row, size in enumerate(sizes):
        price, kind = f"{100 + 10 * size:.2f}" if row % 5 else "", "xyz"[row % 3] if row % 7 != 3 or row > 20 else ""
        lines.append(f"{size:.3f},{['red', 'green', 'blue'][row % 3]},{price},{kind}")
    Path("shop.csv").write_text("\n".join(lines))
    return {"source": "shop.csv", "target": ["price", "kind"]}


@pytest.fixture
def patients():
    """The label needs the photo's brightness, the age and the ward together."""
    random, lines = np.random.default_rng(0), ["id,scan,other,age,ward,label,code"]
    for bright in (0, 1):
        Image.fromarray(np.full((6, 6, 3), 50 + 150 * bright, np.uint8)).save(f"{bright}.png")
    for row, (bright, old, north) in enumerate(random.integers(2, size=(COUNT, 3))):
        ill = int(bright + old + north >= 2)
        age, ward = 30 + 40 * old + random.uniform(0, 9), ["south", "north"][north]
        lines.append(f"p{row},{bright}.png,{old}.png,{age:.1f},{ward},{['well', 'ill'][ill]},{7 + ill}")
    Path("list.csv").write_text("\n".join(lines))
    return {"source": "list.csv", "ignore": ["other"]}


def test_a_list_of_photos_learns_from_its_further_columns(patients, capsys, caplog):
    caplog.set_level("INFO")
    result = api.train(job(patients))
    assert result.metrics["accuracy"] == 1
    assert "'code' (the label in other words)" in caplog.text and "also learns from 'age', 'ward'" in caplog.text
    Path("new.csv").write_text("Ward,scan,age\nnorth,0.png,71\nsouth,0.png,71\nsouth,1.png,71\n")
    assert [one.label for one in api.predict(result.run, "new.csv")] == ["ill", "well", "ill"]
    status, _, errors = singa(capsys, "predict", result.run, "0.png")
    assert status == 2 and "by name ('age', 'ward')" in errors
    assert "ward north" in (result.run / "report.html").read_text()


def test_data_inputs_chooses_the_columns(patients):
    data = {"source": "list.csv", "target": "label"}
    alone = api.train(job(data | {"inputs": {"scan": "picture"}}), out="alone")
    assert alone.metrics["accuracy"] < 0.9 and len(api.predict("alone", "1.png")) == 1
    layers = [{"type": "flatten", "name": name, "inputs": [name]} for name in ("scan", "other")]
    layers = [{**layer, "name": f"flat_{layer['name']}"} for layer in layers]
    layers += [{"type": "concat", "inputs": ["flat_scan", "flat_other", "columns"]}, *SMALL["layers"]]
    inputs = {"ward": "category", "scan": "picture", "other": "picture"}
    both = api.train(
        job(data | {"inputs": inputs, "augment": ["flip", "rotation"]}, net={"layers": layers}), out="both"
    )
    assert both.metrics["accuracy"] == 1
    assert last_tensors(both.run)["hidden.weight"].shape == (16, 2 * 6 * 6 * 3 + 2)


def test_a_changed_column_is_changed_data(patients):
    api.train(job(patients, train={"epochs": 1}), out="run")
    Path("list.csv").write_text(Path("list.csv").read_text().replace("north", "south", 1))
    with pytest.raises(api.UserError, match="The data has changed"):
        api.train(job(patients), out="run")


def test_several_targets_are_learned_each_from_the_rows_that_have_it(shop, capsys):
    result = api.train(job(shop))
    assert result.metrics["kind/accuracy"] == 1 and result.metrics["price/rmse"] < 3
    assert result.metrics["loss"] == pytest.approx(result.metrics["price/loss"] + result.metrics["kind/loss"])

    rows = [row for row in csv.DictReader(Path("shop.csv").read_text().splitlines()) if row["price"] or row["kind"]]
    assert len(rows) == COUNT - 1
    _, whole, _ = singa(capsys, "eval", result.run, "--data", "shop.csv", "--json")
    _, said, _ = singa(capsys, "predict", result.run, "shop.csv", "--output", "said.csv", "--json")
    truth = list(csv.DictReader(Path("shop.csv").read_text().splitlines()))
    errors = [
        one["targets"]["price"]["value"] - float(row["price"])
        for one, row in zip(said, truth, strict=True)
        if row["price"]
    ]
    assert whole["per_target"]["price"]["metrics"]["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
    assert np.sum(whole["per_target"]["kind"]["confusion"]) == sum(bool(row["kind"]) for row in rows)
    assert Path("said.csv").read_text().startswith("input,price_value,kind_label,kind_score_x")
    page = (result.run / "report.html").read_text()
    assert "Classes: kind" in page and "Predicted against true: price" in page


@pytest.mark.parametrize("augment", [[], ["mixup"]])
def test_several_ends_resume_to_the_bit_and_export(augment, capsys):
    onnxruntime, random = pytest.importorskip("onnxruntime"), np.random.default_rng(0)
    pictures, sizes = random.integers(0, 256, (64, 3, 5, 5), np.uint8), random.normal(size=(64, 2))
    shops, cost = np.array(["a", "b"])[np.arange(64) % 2], np.where(np.arange(64) % 4, sizes.sum(axis=1), np.nan)
    np.savez("data.npz", photo=pictures, size=sizes, shop=shops, cost=cost, kind=np.arange(64) % 3)
    inputs = {"size": "number", "shop": "category", "photo": "picture"}
    data = {"source": "data.npz", "inputs": inputs, "target": ["cost", "kind"], "augment": augment}
    api.train(job(data, train={"steps": 7}), out="unbroken")
    for steps in (4, 7):
        api.train(job(data, train={"steps": steps}), out="resumed")
    assert_same_bits(last_tensors(Path("unbroken")), last_tensors(Path("resumed")))

    assert singa(capsys, "export", "resumed", "net.onnx")[0] == 0
    session = onnxruntime.InferenceSession("net.onnx")
    given = {"input": pictures.astype(np.float32), "input_size": sizes.astype(np.float32), "shop": shops.astype(object)}
    values, scores = session.run(["value_cost", "scores_kind"], given)
    said = api.predict("resumed", "data.npz")
    np.testing.assert_allclose(values[:, 0], [one.targets["cost"].value for one in said], atol=1e-4)
    np.testing.assert_allclose(scores, [list(one.targets["kind"].scores.values()) for one in said], atol=1e-4)
    facts = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    assert facts["input_columns"]["columns"] == {"shop": "category"}


def test_each_objective_moves_its_own_tensors_by_its_own_loss(shop):
    def moved(out, *objectives):
        plain = job(shop, updater={"learning_rate": 0.1}, **({"objectives": list(objectives)} if objectives else {}))
        before, after = (
            last_tensors(api.train(plain, [f"train.steps={steps}"], out=f"{out}{steps}").run) for steps in (0, 1)
        )
        return {name: after[name] - before[name] for name in ("hidden.weight", "head.weight")}

    price, kind, both = moved("p", {"weights": {"price": 1}}), moved("k", {"weights": {"kind": 1}}), moved("b")
    assert not price["head.weight"][1:].any() and not kind["head.weight"][0].any()
    np.testing.assert_allclose(both["hidden.weight"], price["hidden.weight"] + kind["hidden.weight"], atol=1e-6)
    first = {"moves": ["head"], "weights": {"price": 2}}
    apart = moved("a", first, {"weights": {"kind": 1}, "updater": {"learning_rate": 0.3}})
    np.testing.assert_allclose(apart["head.weight"], 2 * price["head.weight"], atol=1e-6)
    np.testing.assert_allclose(apart["hidden.weight"], 3 * kind["hidden.weight"], atol=1e-6)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("data.inputs={size: number, price: number}", "already named in `target`"),
        ("data.inputs={sizes: number}", "no column 'sizes'. Did you mean 'size'"),
        ("data.inputs={colour: number}", "'red' in column 'colour' is not a number"),
        ("data.target=[price, Price]", "are one column"),
        ("data.balance=true", "for one target"),
        ("loss=sigmoid_cross_entropy data.task=regression data.target=[price,size]", "does not suit regression"),
        ("objectives=[{weights: {prize: 1}}]", "no target 'prize'. Did you mean 'price'"),
        ("objectives=[{moves: [head]}]", "No objective moves 'hidden.weight'"),
        ("snapshot.best_metric=accuracy", "Did you mean 'kind/accuracy'"),
    ],
)
def test_mistakes_are_named(shop, override, words):
    with pytest.raises(api.UserError, match=words):
        api.train(job(shop), override.split() if override.count("=") > 1 else [override])


def test_a_step_with_50_000_classes_moves_only_indices_and_sums(device, monkeypatch):
    """The batch is planned at its full size. It runs at a smaller one, which a test can afford."""
    data, moved = Preprocessing.plain((1, 1, 2), 50_000), []
    loaded = load_job({"data": {"source": "random"}, "net": {"layers": ["dense"]}, "metrics": ["accuracy", "top_k"]})
    tables = compile_feed(loaded.job, data, 4096, RandomBatches(data, 4096), device).step.tables
    assert sum(row.size for row in tables.of) <= 12 * 4096

    if device.name == "reference":
        return  # Its kernels write through the very calls that are counted.
    compiled = compile_feed(loaded.job, data, 16, RandomBatches(data, 16), device)
    weights = {one.name: one.initial(0, None) for one in compiled.step.net.parameters}
    trainer = Trainer(compiled.step, compiled.plan, compiled.feed, weights)
    for name in ("write", "read", "start_read"):
        method = getattr(device, name)
        monkeypatch.setattr(
            device, name, lambda buffer, *rest, method=method: moved.append(buffer.size) or method(buffer, *rest)
        )
    (burst,) = trainer.run(0, 1)
    assert 0 < sum(moved) <= 4 * 14 * 16
    assert burst.tally(compiled.step, burst.steps).values(compiled.setup.heads)["loss"] == pytest.approx(
        np.log(50_000), abs=1
    )


def test_layers_can_share_their_weights(shop):
    twice = [{"type": "dense", "name": name, "units": 4} for name in ("first", "second")]
    net = {"layers": [{"type": "dense", "units": 4}, twice[0], "tanh", twice[1] | {"shares": "first"}, "dense"]}
    names = last_tensors(api.train(job(shop, net=net, train={"steps": 1})).run)
    assert "first.weight" in names and not any(name.startswith("second") for name in names)

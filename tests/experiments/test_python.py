import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from singa_cli import api
from singa_cli.training.trained_net import TrainedNet

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")

JOB = {"data": {"target": "y"}, "net": {"model": {"type": "mlp", "hidden": [8]}}, "train": {"epochs": 2}}


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    size, days = (
        random.normal(size=300).round(3),
        pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(400, size=300), "D"),
    )
    columns = {
        "size": np.where(random.random(300) < 0.1, np.nan, size),
        "count": pd.array([None, *random.integers(40, size=299)], "Int64"),
        "Shop Name": random.choice(np.array(["North", "south", None], object), 300),
        "open": random.random(300) < 0.5,
        "day": days,
        "y": np.where(size > 0, "up", "down"),
    }
    return pd.DataFrame(columns)


def scores(items):
    return np.array([list(item["scores"].values()) for item in items])


@pytest.mark.parametrize("form", [lambda frame: frame, pa.table, lambda frame: frame.to_dict("records"), dict])
@pytest.mark.parametrize("many", [10, 10**6])
def test_a_table_in_memory_trains_as_its_csv_does(frame, form, many, monkeypatch):
    monkeypatch.setattr("singa_cli.store.given_data._MANY_CELLS", many)
    frame.to_csv("rows.csv", index=False)
    result = api.train(JOB, data=form(frame))
    assert result.test_metrics == api.train(JOB, "data.source=rows.csv").test_metrics
    assert api.train(JOB, data=form(frame)).status == "already_finished"
    assert api.evaluate(result.run).metrics == result.metrics


@pytest.mark.parametrize("dropped", [[], ["day"]])
def test_a_loaded_model_gives_the_commands_items_for_every_form(frame, singa, dropped):
    frame = frame.drop(columns=dropped)
    run = api.train(JOB, data=frame).run
    frame.to_csv("rows.csv", index=False)
    model, wanted = api.load(run), singa("predict", run, "rows.csv")
    assert json.loads(json.dumps(model.predict("rows.csv"))) == wanted
    for table in (
        frame,
        pa.table(frame),
        frame.to_dict("list"),
        frame.to_dict("records"),
        frame.rename(columns=str.upper),
    ):
        np.testing.assert_array_equal(scores(model.predict(table)), scores(wanted))
    for at in range(40):
        for row in (frame.iloc[[at]], frame.iloc[at], frame.iloc[at].to_dict()):
            (item,) = model.predict(row)
            np.testing.assert_allclose(scores([item])[0], scores(wanted)[at], atol=1e-6)
            assert item.label == wanted[at]["label"]
    assert model.embed(frame).shape == (300, 8) and model.predict([]) == model.predict(frame[:0]) == []


def test_threads_share_a_model_that_compiles_once(frame, monkeypatch):
    model, rows = api.load(api.train(JOB, data=frame).run), frame.to_dict("records")
    wanted = [model.predict(row) for row in rows]
    monkeypatch.delattr(TrainedNet, "predictor")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.predict, rows)) == wanted


def test_arrays_train_and_predict(singa):
    x = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
    np.savez("arrays.npz", x=x, y=(y := (x[:, 0] > 0).astype(int)))
    job = JOB | {"data": {}}
    results = [api.train(job, data=data) for data in ({"x": x, "y": y}, (x, y), "arrays.npz")]
    assert results[0].run == results[1].run and results[0].metrics == results[2].metrics
    model, wanted = api.load(results[0].run), scores(singa("predict", results[0].run, "arrays.npz"))
    for given in (x, {"x": x}, x.tolist(), list(x), pd.DataFrame(x)):
        np.testing.assert_array_equal(scores(model.predict(given)), wanted)
    with pytest.raises(api.UserError, match="no names"):
        model.predict(pd.DataFrame(x, columns=list("edcba")))
    np.testing.assert_allclose(scores(model.predict(x[3])), wanted[3:4], atol=1e-6)


def test_pictures_in_any_form_and_a_frame_that_lists_them(singa):
    random, paths = np.random.default_rng(0), [f"{at}.png" for at in range(30)]
    for at, path in enumerate(paths):
        Image.fromarray(random.integers(100 + 155 * (at % 2), size=(20 + at, 24, 3), dtype=np.uint8)).save(path)
    frame = pd.DataFrame({"path": paths, "y": ["dark", "light"] * 15})
    run = api.train(JOB, ["data.image_size=8", "data.batch_size=4"], data=frame).run
    model, wanted = api.load(run), scores(singa("predict", run, *paths))
    opened = [Image.open(path) for path in paths]
    for given in (paths, map(Path, paths), opened, frame):
        np.testing.assert_allclose(scores(model.predict(given)), wanted, atol=1e-6)
    planar = [np.asarray(one).transpose(2, 0, 1) for one in opened]
    np.testing.assert_allclose(scores(model.predict(planar[2])), wanted[2:3], atol=1e-6)
    for given in ([one.copy() for one in opened], list(map(np.asarray, opened)), planar):
        np.testing.assert_allclose(scores(model.predict(given)), wanted, atol=1e-6)
    np.testing.assert_allclose(scores(model.predict(np.asarray(opened[2]))), wanted[2:3], atol=1e-6)


def test_a_string_is_text_even_if_a_file_has_that_name(singa):
    pytest.importorskip("tokenizers")
    frame = pd.DataFrame(
        {"text": [f"{word} thing {at}" for at in range(40) for word in ("good", "bad")], "y": ["p", "n"] * 40}
    )
    layers = [{"type": "embedding", "units": 4}, "sequence_pool", "dense"]
    run = api.train(JOB | {"net": {"layers": layers}}, "data.inputs={text: text}", data=frame).run
    Path("secret.txt").write_text("good thing")
    model = api.load(run)
    assert model.predict("secret.txt") == singa("predict", run, "--text", "secret.txt")
    assert scores(model.predict(["good", np.nan])).tolist() == scores(model.predict(["good", ""])).tolist()
    assert model.predict(Path("secret.txt"))[0].scores == model.predict("good thing")[0].scores
    np.testing.assert_array_equal(scores(model.predict(frame["text"])), scores(model.predict(frame)))


@pytest.mark.parametrize("model", ["{type: gpt, units: 16, depth: 1, heads: 2}", "char-lstm"])
def test_a_loaded_language_model_writes_as_the_command_does(model, monkeypatch):
    Path("text.txt").write_text("the quick brown fox jumps over the lazy dog. " * 100)
    job = {"data": {"source": "text.txt", "length": 16, "batch_size": 4}, "train": {"steps": 20}, "updater": "adam"}
    run = api.train(job, f"net.model={model}").run
    prompts = ["the quick b", "t", "lazy dog"]
    wanted = [api.generate(run, prompt, length=30, seed=1)[0].text for prompt in prompts]
    loaded = api.load(run)
    loaded.generate(prompts[0], length=30)
    monkeypatch.delattr("singa_cli.training.writing.Generator")
    assert [loaded.generate(prompt, length=30, seed=1)[0]["text"] for prompt in prompts] == wanted


def test_mistakes_are_user_errors(frame):
    model = api.load(run := api.train(JOB, data=frame).run)
    mistakes = {
        "`job` takes": lambda: api.train(5),
        "Did you mean 'workers'": lambda: api.train(JOB, worker=2),
        "`overrides` takes": lambda: api.train(JOB, {"seed": 1}),
        "`data` takes": lambda: api.train(JOB, data=3.5),
        "as many rows": lambda: api.train(JOB, data={"a": [1, 2], "b": [1]}),
        "no column 'y'": lambda: api.train(JOB, data=frame.drop(columns="y")),
        "`snapshot` takes": lambda: api.load(None),
        "`top` takes a whole number": lambda: api.predict(run, "rows.csv", top="many"),
        "no column 'size'": lambda: model.predict(frame.drop(columns="size")),
        "by name": lambda: model.predict(np.zeros((2, 5))),
        "not a NoneType": lambda: model.predict(None),
        "is not a number": lambda: model.predict(frame.iloc[0].to_dict() | {"size": "big"}),
        "no language model": lambda: model.generate("a"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(api.UserError, match=message):
            mistake()
    assert len(list(Path("runs/given-data").iterdir())) == 1


def test_a_notebook_gets_one_output_that_is_updated(frame, monkeypatch):
    shown, updates = [], []

    def display(bundle, **_):
        shown.append(bundle)
        return SimpleNamespace(update=lambda bundle, **_: updates.append(bundle))

    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1), display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", shell)
    api.train(JOB, data=frame, out="<b>")
    assert len(shown) == 1 and "epoch 2/2" in updates[-1]["text/plain"]
    assert '<progress value="1.000"' in updates[-1]["text/html"] and "<b>" not in updates[-1]["text/html"]


def test_a_pair_keeps_its_columns_names_and_float32_keeps_its_split(frame):
    whole, inputs = api.train(JOB, data=frame), frame.drop(columns="y")
    for x in (inputs, inputs.astype({"size": "float32"})):
        assert api.train(JOB | {"data": {}}, data=(x, frame["y"])).test_metrics == whole.test_metrics
    model, wanted = api.load(whole.run), scores(api.load(whole.run).predict(frame))
    frame.to_json("by-columns.json", date_format="iso")
    for given in (inputs[inputs.columns[::-1]], frame.to_dict(), frame.to_records(index=False), "by-columns.json"):
        np.testing.assert_allclose(scores(model.predict(given)), wanted, atol=1e-6)
    assert api.evaluate(whole.run, frame).metrics == api.evaluate(whole.run, (inputs, frame["y"].to_numpy())).metrics


def test_a_series_is_forecast_in_its_zone_and_a_short_one_is_named(caplog):
    days = pd.date_range("2024-01-01", periods=200, tz="Asia/Tokyo", name="day")
    series = pd.Series(np.random.default_rng(0).normal(size=200), days, name="y")
    model = api.load(api.train(JOB, "data.task=forecast", data=series).run)
    assert pd.Timestamp(model.predict(series)[0]["keep"]["day"]) == days[-1] + pd.Timedelta(days=1)
    assert "have fewer" not in caplog.text
    model.predict(series[:2])
    assert "have fewer" in caplog.text

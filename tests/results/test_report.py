"""`report.html`, read as a browser would parse it."""

import base64
import io
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from singa.datasets.pipeline.dataset import open_dataset
from singa_cli.actions.evaluate import evaluate
from singa_cli.api import predict
from singa_cli.report import write_report
from singa_cli.report.charts import Axis
from singa_cli.store.folder import RunFolder
from singa_cli.training.trained_net import TrainedNet
from support.results import DENSE, trained_run
from support.training import write_pictures


class Page(HTMLParser):
    """Each section's elements, as (tag, attributes, texts), by its heading."""

    def __init__(self, run):
        super().__init__()
        trained, folder = TrainedNet.open(run), RunFolder(run)
        write_report(trained, folder, open_dataset(trained.job.data, trained.metadata.preprocessing), None)
        self.source, self.elements = folder.report.read_text(encoding="utf-8"), []
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes), []))

    def handle_data(self, text):
        if self.elements:
            self.elements[-1][2].append(text)

    def find(self, wanted, section=None):
        heading = None
        for tag, attributes, texts in self.elements:
            heading = texts[0] if tag == "h2" else heading
            if tag == wanted and section in (None, heading):
                yield attributes, "".join(texts)

    def texts(self, wanted, section=None):
        return [text for _, text in self.find(wanted, section)]

    def pictures(self, section):
        contents = (
            base64.b64decode(attributes["src"].partition(",")[2]) for attributes, _ in self.find("img", section)
        )
        return [np.asarray(Image.open(io.BytesIO(content))) for content in contents]


def copied(run):
    return Path(shutil.copytree(run, "copy"))


def test_figures_and_mistakes_are_those_of_eval_and_predict(tmp_path):
    pictures, labels = write_pictures("data.npz", dtype=np.uint8)
    run = trained_run(tmp_path, data={"validation": "none", "test": "none"}, train={"steps": 2})
    page, measured = Page(run), evaluate(run, None, None, None, None)
    assert page.texts("strong")[0] == f"{measured.metrics['accuracy']:.2%}train accuracy"
    assert [int(text or 0) for text in page.texts("td", "Classes")[:9]] == np.ravel(measured.confusion).tolist()
    predictions = predict(run, ["data.npz"])
    wrong = [row for row, item in enumerate(predictions) if item.label != str(labels[row])]
    worst = sorted(wrong, key=lambda row: predictions[row].scores[str(labels[row])])[:16]
    assert page.texts("small") == [f"data.npz:{row}" for row in worst]
    np.testing.assert_array_equal(page.pictures("Worst mistakes"), pictures[worst].transpose(0, 2, 3, 1))


def test_training_samples_are_augmented_by_the_real_feed(tmp_path):
    pictures, labels = write_pictures("data.npz", dtype=np.uint8)
    data = {"validation": "none", "test": "none", "shuffle": False, "augment": [{"type": "flip", "probability": 1}]}
    page = Page(trained_run(tmp_path, data=data, train={"steps": 0}))
    np.testing.assert_array_equal(page.pictures("What the net sees"), pictures[:8, :, :, ::-1].transpose(0, 2, 3, 1))
    assert page.texts("b", "What the net sees") == list(map(str, labels[:8]))


def test_mixed_samples_show_their_shares(tmp_path):
    write_pictures("data.npz")
    page = Page(trained_run(tmp_path, data={"augment": [{"type": "mixup", "alpha": 50}]}, train={"steps": 0}))
    assert any(caption.count("%") == 2 for caption in page.texts("b", "What the net sees"))


def test_photos_are_shown_as_cropped(photo_run):
    assert {picture.shape for picture in Page(copied(photo_run)).pictures(None)} == {(10, 8, 3)}


def test_a_tables_mistakes_are_its_own_rows(table_run):
    page, lines = Page(copied(table_run)), (table_run.parent / "table.csv").read_text().splitlines()
    assert page.texts("th", "Worst mistakes") == ["sample", "true", "predicted", "colour", "day", "size"]
    assert page.texts("h3", "Predicted against true") == ["price", "predicted less true"]
    rows = np.reshape(page.texts("td", "Worst mistakes"), (-1, 6))
    assert len(rows) == 6
    for name, true, _, colour, day, size in rows:
        *cells, price = lines[int(name.removeprefix("table.csv:")) - 1].split(",")
        assert [size.replace("–", ""), colour, day] == cells
        assert float(true.replace(",", "")) == pytest.approx(float(price), abs=0.01)


def test_several_labels_and_several_values(labels_run, values_run):
    assert Page(copied(labels_run)).texts("td", "Labels")[::5] == ["a", "b", "c"]
    shutil.rmtree("copy")
    assert len(Page(copied(values_run)).texts("svg", "Predicted against true")) == 2


def test_users_text_stays_text_and_nothing_is_loaded(tmp_path):
    names = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "</pre>&amp;"]
    folder = tmp_path / "<b onclick=x>"
    folder.mkdir()
    write_pictures(folder / "data.npz")
    run = trained_run(folder, data={"classes": names}, train={"steps": 1})
    page = Page(run.rename(tmp_path / "<iframe>"))
    assert page.texts("h1") == ["<iframe>"]
    assert page.texts("td", "Classes")[9::5] == names
    assert not {tag for tag, _, _ in page.elements} & {"script", "iframe", "link", "a"}
    for _, attributes, _ in page.elements:
        assert not any(key.startswith("on") for key in attributes)
        assert attributes.get("src", "data:").startswith("data:")


def test_it_stays_small_for_a_thousand_classes_and_a_long_damaged_log(tmp_path):
    np.savez("data.npz", x=np.random.default_rng(0).normal(size=(2000, 4)), y=np.arange(2000) % 1000)
    run = trained_run(
        tmp_path, data={"validation": "none", "test": "none", "batch_size": 500}, net=DENSE, train={"steps": 1}
    )
    entries = [{"step": step, "epoch": step / 4, "split": "train", "loss": 1 / step} for step in range(1, 20_000)]
    entries[5]["loss"], entries[6]["loss"] = float("nan"), None
    (run / "metrics.jsonl").write_text("\n".join(map(json.dumps, entries)) + '\n{"step": 2')
    page = Page(run)
    assert len(page.source) < 250_000
    assert [picture.shape for picture in page.pictures("Classes")] == [(250, 250, 4)]
    curve = list(page.find("polyline"))[-1][0]["points"]
    assert np.isfinite(np.array(curve.replace(",", " ").split(), float)).sum() == 600


def test_an_outlier_in_the_validation_data_still_gives_a_report(tmp_path):
    samples = np.random.default_rng(0).normal(size=(16, 2)).astype(np.float32) / 100
    np.savez("data.npz", x=samples, y=samples.sum(axis=1))
    np.savez("held.npz", x=np.array([[0, 0], [0.01, 0], [1e30, 1e30]], np.float32), y=[0.0, 0.01, 0.02])
    run = trained_run(tmp_path, data={"validation": "held.npz"}, net={"layers": ["dense"]}, train={"steps": 2})
    clouds = [attributes["d"] for attributes, _ in Page(run).find("path") if "cloud" in attributes["class"]]
    assert [cloud.count("M") for cloud in clouds] == [3, 3]


@pytest.mark.parametrize("numbers", [(0, 0), (1, 1), (0.01, 0.01), (-3, -3), (0.1, 0.3), (1e9, 1e9 + 1), (-1e-9, 2e30)])
def test_an_axis_covers_its_numbers_with_a_few_distinct_ticks(numbers):
    axis = Axis.around(np.array(numbers, float))
    assert np.all(np.abs(axis.share(np.array(numbers)) - 0.5) <= 0.5 + 1e-6)
    assert 2 <= len(axis.ticks()) == len(set(map(axis.text, axis.ticks()))) <= 8

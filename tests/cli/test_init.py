from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from singa_files.writing import binfile, byte_records, kvfile, save

from singa.engine.errors import RunError
from singa_cli.job.loader import load_job
from singa_cli.main import main
from support.shared import shared_path


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr("singa_cli.store.published.PublishedModel.shards", lambda model: ())


def write_photos(root="pets", size=(48, 40), counts=(10, 10)):
    for name, colour, count in zip(("cat", "dog"), ("red", "blue"), counts, strict=True):
        Path(root, name).mkdir(parents=True)
        for number in range(count):
            Image.new("RGB", size, colour).save(Path(root, name, f"{number}.jpg"))


def write_table(name="shop.csv", header="id,size,kind,cost"):
    rows = (f"{1000 + 7 * row},{row % 17}.5,{'ab'[row % 2]},{row % 17 * 2 + row % 2 * 9}.25" for row in range(80))
    Path(name).write_text("\n".join([header, *rows]), encoding="utf-8")


def test_photos_get_a_pretrained_net(singa, capsys):
    write_photos(size=(400, 300))
    assert main(["init", "pets/"]) == 0
    said = capsys.readouterr().out
    for words in ("20 photos, in 2 classes: 'cat', 'dog'", "pretrained", "singa train pets.yaml"):
        assert words in said
    job = load_job("pets.yaml").job
    assert (job.net.model, job.data.image_size, job.data.fit) == ("hf:facebook/dinov2-small", 224, "crop")
    assert "transformer" in job.net.freeze and not job.data.augment and "For less time" in said


def test_many_photos_get_a_smaller_size_on_a_cpu_and_are_tuned_whole_on_a_gpu(singa, monkeypatch):
    write_photos(size=(400, 300))
    monkeypatch.setattr("singa_cli.actions.init.photos._FULL_SIZE_PHOTOS", 10)
    monkeypatch.setattr("singa_cli.actions.init.photos._ENOUGH_TO_TUNE", 10)
    for has_gpu, side in ((False, 154), (True, 224)):
        monkeypatch.setattr("singa_cli.actions.init.photos._has_gpu", lambda has_gpu=has_gpu: has_gpu)
        job = load_job(singa("init", "pets", "--output", f"{side}.yaml")["job"]).job
        assert (job.data.image_size, not job.net.freeze, bool(job.updater.layer_decay)) == (side, has_gpu, has_gpu)


def test_without_weights_photos_get_a_net_that_learns_from_scratch(singa, monkeypatch):
    def offline(name):
        raise RunError("There is no network.\nTry later.")

    monkeypatch.setattr("singa_cli.store.published.PublishedModel.shards", offline)
    write_photos(size=(16, 16))
    assert any("no pretrained weights" in note and "no network" in note for note in singa("init", "pets")["notes"])
    assert load_job("pets.yaml").job.net.pretrained is None
    assert singa("train", "pets.yaml", "train.epochs=6")["metrics"]["accuracy"] == 1


def test_long_photos_are_padded_and_unequal_classes_get_f1(singa):
    write_photos(size=(400, 100), counts=(12, 3))
    singa("init", "pets")
    job = load_job("pets.yaml").job
    assert (job.data.fit, [metric.label for metric in job.metrics]) == ("pad", ["accuracy", "f1"])


def test_a_list_of_photos(singa):
    write_photos()
    Path("tags.csv").write_text("file,who,tags\npets/cat/0.jpg,me,cat;red\npets/dog/0.jpg,you,red\n")
    assert singa("init", "tags.csv")["task"] == "multi_label"
    assert singa("init", "tags.csv", "--target", "who", "--output", "who.yaml")["outputs"] == ["me", "you"]
    assert load_job("who.yaml").job.data.target == "who"


def test_a_table_trains_as_written(singa):
    write_table()
    result = singa("init", "shop.csv")
    assert (result["job"], result["task"], result["outputs"]) == ("shop.yaml", "regression", ["cost"])
    assert any("--target chooses another: 'size', 'kind'" in note for note in result["notes"])
    assert singa("train", "shop.yaml", "train.epochs=25")["metrics"]["rmse"] < 2


def test_a_telling_name_is_the_target(singa):
    write_table(header="id,size,Label,cost")
    assert singa("init", "shop.csv")["outputs"] == ["a", "b"]


@pytest.mark.parametrize("name", ["no", "null", "1e3", "a: b # c", "[x]", "größe", "it's", "\x1b[31m"])
def test_a_columns_name_stays_text(name, singa):
    write_table(header=f"id,size,kind,{name}")
    singa("init", "shop.csv", "--ignore", "kind")
    data = load_job("shop.yaml").job.data
    assert (data.target, data.ignore) == (name, ["kind"])


def test_a_doubt_names_the_option_that_settles_it(singa, refusal):
    Path("days.csv").write_text("day,y\n01/02/2024,a\n01/03/2024,b\n")
    assert "--date-order" in refusal("init", "days.csv", "--target", "y")
    assert not Path("days.yaml").exists()
    singa("init", "days.csv", "--target", "y", "--date-order", "day_first")
    assert load_job("days.yaml").job.data.date_order == "day_first"


@pytest.mark.parametrize(("shape", "kind"), [((5,), "member_dense"), ((1, 28, 28), "conv"), ((3, 5, 7), "conv")])
def test_arrays(shape, kind, singa):
    np.savez("set.npz", x=np.random.default_rng(0).random((12, *shape), np.float32), y=np.arange(12) % 3)
    singa("init", "set.npz")
    layers = singa("check", "set.yaml")["layers"]
    assert kind in [layer["type"] for layer in layers]


def write_records(name):
    """Pictures of (3, 4, 4), each bright in the channel of its class."""
    labels = np.arange(60) % 3
    noise = np.random.default_rng(0).integers(0, 100, (60, 3, 4, 4))
    samples = (noise + 150 * np.eye(3, dtype=int)[labels, :, None, None]).astype(np.uint8)
    records = byte_records(samples, labels)
    lines = (",".join(map(str, [label, *sample.ravel()])) for sample, label in zip(samples, labels, strict=True))
    contents = {".bin": binfile((b"", record) for record in records), ".dat": kvfile(records), ".csv": "\n".join(lines)}
    save(name, contents[Path(name).suffix])


@pytest.mark.parametrize(
    ("name", "options", "first_layer"),
    [
        ("set.bin", [], ("conv", [32, 4, 4])),
        ("set.dat", [], ("conv", [32, 4, 4])),
        ("set.csv", ["--shape", "3,4,4"], ("conv", [32, 4, 4])),
        ("set.csv", [], ("column_embedding", [8, 240])),
    ],
)
def test_singas_records_train_as_written(singa, name, options, first_layer):
    write_records(name)
    result = singa("init", name, *options)
    assert (result["samples"], result["task"], result["outputs"]) == (60, "classification", ["0", "1", "2"])
    first, *_ = singa("check", "set.yaml")["layers"]
    assert (first["type"], first["shape"]) == first_layer
    assert singa("train", "set.yaml", "train.epochs=5", "log.report=false")["metrics"]["accuracy"] == 1


def test_mistakes_about_records(singa, refusal):
    write_records("set.csv")
    assert "--shape: `shape` makes 60 values" in refusal("init", "set.csv", "--shape", "3,4,5")
    assert "Every sample has the class '7'" in refusal("init", save("sevens.csv", "7,1,2\n7,3,4\n"))
    singa("pack", "set.csv", "packed.bin")
    for source in ("packed.bin", "mnist"):
        assert "--task: The targets of" in refusal("init", source, "--task", "regression")
    assert not list(Path().glob("*.yaml"))


@pytest.mark.parametrize("name", ["quickstart", "cifar100"])
def test_a_built_in_set_needs_no_download(name, singa):
    singa("init", name)
    assert load_job(f"{name}.yaml").job.data.source == name
    assert singa("check", f"{name}.yaml")["parameters"] > 10_000


@pytest.mark.parametrize(("source", "output"), [("a b/pets", "jobs/new/j.yaml"), ("./mnist", "j.yaml")])
def test_the_source_is_found_from_the_jobs_folder(source, output, singa, tmp_path, monkeypatch):
    write_photos(source)
    singa("init", source, "--output", output)
    assert str(tmp_path) not in Path(output).read_text()
    monkeypatch.chdir(tmp_path.parent)
    assert Path(load_job(tmp_path / output).job.data.source) == tmp_path / source


def test_a_file_is_never_overwritten(refusal):
    write_table()
    Path("shop.yaml").write_text("mine")
    assert "exists already" in refusal("init", "shop.csv")
    assert Path("shop.yaml").read_text() == "mine"


def test_mistakes(refusal):
    write_table()
    write_photos()
    assert "Did you mean 'cost'" in refusal("init", "shop.csv", "--target", "cots")
    assert "Did you mean 'shop.csv'" in refusal("init", "shops.csv")
    assert "--target" in refusal("init", "pets", "--target", "cat")
    assert "End its name in .yaml" in refusal("init", "shop.csv", "--output", "job.csv")
    assert "a file has its name" in refusal("init", "shop.csv", "--output", "shop.csv/job.yaml")
    assert "SOURCE is empty" in refusal("init", "")
    assert "no class folders" in refusal("init", "pets/cat")
    assert not list(Path().glob("*.yaml"))


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "target", "is_good"),
    [
        ("penguins", "species", lambda metrics: metrics["accuracy"] >= 0.95),
        ("penguins-raw", "Species", lambda metrics: metrics["accuracy"] >= 0.95),
        ("cars", "Miles_per_Gallon", lambda metrics: metrics["rmse"] < 3.5),
    ],
)
def test_real_tables(name, target, is_good, singa):
    singa("init", shared_path(f"data/csv/{name}.csv"), "--target", target)
    # One split has under 50 test rows.
    runs = [singa("train", f"{name}.yaml", f"data.split_seed={seed}")["test_metrics"] for seed in range(4)]
    assert is_good({label: np.mean([run[label] for run in runs]) for label in runs[0]})

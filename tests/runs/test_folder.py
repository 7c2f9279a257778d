"""What `singa train` does with whatever the run folder holds."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from singa_cli.job.loader import load_job
from singa_cli.store.claim import claim_folder
from singa_cli.store.folder import RunFolder
from support.devices import device_or_skip
from support.training import assert_same_bits, last_tensors, singa, write_job, write_pictures

RUN = Path("runs/job")


@pytest.fixture(autouse=True)
def job(tmp_path):
    return write_job(tmp_path / "job.yaml", updater={"momentum": 0.9})


def train(capsys, *arguments, job="job.yaml"):
    return singa(capsys, "train", job, *arguments, "--json")


def test_run_holds_its_files_and_eval_repeats_its_figure(capsys):
    status, result, _ = train(capsys, "log.report=true")
    assert (status, result["run"], result["step"], result["split"]) == (0, str(RUN), 20, "validation")
    names = {path.name for path in RUN.iterdir()}
    assert names >= {
        "job.yaml",
        "metrics.jsonl",
        "report.html",
        *(f"{n}.safetensors" for n in ("last", "previous", "best")),
    }
    _, evaluation, _ = singa(capsys, "eval", RUN, "--json")
    assert (evaluation["metrics"], evaluation["snapshot"]) == (result["metrics"], result["snapshot"])
    assert evaluation["samples"] == sum(map(sum, evaluation["confusion"])) == 10


def test_finished_run_prints_its_result_again(capsys):
    _, first, _ = train(capsys)
    written = (RUN / "last.safetensors").stat().st_mtime_ns
    status, second, errors = train(capsys, "snapshot.every_steps=3", "--device", "reference")
    assert (status, second) == (0, first | {"status": "already_finished"})
    assert "--restart" in errors
    assert "train.epochs" in errors
    assert (RUN / "last.safetensors").stat().st_mtime_ns == written


def test_longer_run_continues_to_the_same_bits(capsys):
    train(capsys, "train.steps=7")
    _, result, errors = train(capsys, "train.epochs=3", job=RUN)
    assert "Resuming after step 7" in errors
    assert "schedule" in errors
    train(capsys, "train.epochs=3", "--out", "unbroken")
    assert result["step"] == 30
    assert_same_bits(last_tensors(RUN), last_tensors(Path("unbroken")))


def test_another_job_takes_the_next_folder_and_finds_it_again(capsys):
    runs = [train(capsys, f"seed={seed}")[1] for seed in (0, 1, 2, 1)]
    assert [Path(result["run"]).name for result in runs] == ["job", "job-2", "job-3", "job-2"]
    assert runs[3]["status"] == "already_finished"


def test_another_job_is_refused_with_out(capsys):
    train(capsys, "--out", "here")
    status, _, errors = train(capsys, "updater.learning_rate=0.5", "net.layers.0.filters=5", "--out", "here")
    assert status == 2
    assert "net.layers.0.filters, updater.learning_rate" in errors


def test_restart_keeps_the_old_run(capsys):
    train(capsys)
    old = last_tensors(RUN)
    _, result, _ = train(capsys, "train.steps=1", "--restart")
    assert result["step"] == 1
    assert_same_bits(last_tensors(Path("runs/job.old-1")), old)
    assert not (RUN / "previous.safetensors").exists()


def test_mistake_leaves_everything_as_it_was(capsys):
    assert train(capsys, "data.batch_size=500")[0] == 2
    assert not Path("runs").exists()
    train(capsys)
    assert train(capsys, "data.batch_size=500", "--restart", "--out", RUN)[0] == 2
    assert [path.name for path in Path("runs").iterdir()] == ["job"]


def test_users_own_job_file_is_never_overwritten(capsys, job):
    text = job.read_text()
    assert train(capsys, "--out", ".")[0] == 2
    assert job.read_text() == text


def test_run_in_progress_is_refused(capsys):
    train(capsys, "train.steps=1")
    with RunFolder(RUN).locked():
        status, _, errors = train(capsys)
    assert status == 2
    assert "in progress" in errors


def test_changed_data_is_noticed(capsys):
    train(capsys, "train.steps=3")
    write_pictures("data.npz", seed=1)
    status, _, errors = train(capsys)
    assert status == 2
    assert "data has changed" in errors
    status, _, errors = singa(capsys, "eval", RUN)
    assert status == 2
    assert "has changed" in errors


def test_other_device_resumes_and_says_so(capsys, device):
    train(capsys, "train.steps=5", "--device", device.name)
    status, result, errors = train(capsys, "--device", "reference")
    assert (status, result["step"]) == (0, 20)
    assert (f"device {device.name} is now reference" in errors) == (device.name != "reference")
    evaluation = singa(capsys, "eval", RUN, "--device", device.name, "--json")[1]
    assert evaluation["metrics"] == pytest.approx(result["metrics"], abs=2e-2 if "cuda" in device.name else 1e-4)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:-9] + b"\1" + data[-8:], lambda data: b""]
)
def test_damaged_snapshot_falls_back_to_the_newest_good_one(capsys, damage):
    train(capsys, "data.validation=none")
    last, expected, log = RUN / "last.safetensors", last_tensors(RUN), (RUN / "metrics.jsonl").read_text()
    last.write_bytes(damage(last.read_bytes()))
    assert singa(capsys, "eval", last)[0] == 2
    status, _, errors = train(capsys, "data.validation=none")
    assert status == 0
    assert "Falling back to previous.safetensors, of step 12" in errors
    assert_same_bits(last_tensors(RUN), expected)
    assert (RUN / "metrics.jsonl").read_text() == log


@pytest.mark.parametrize("out", [[], ["--out", RUN]])
def test_damage_to_a_snapshots_job_does_not_make_it_another_run(capsys, out):
    train(capsys)
    last = RUN / "last.safetensors"
    whole = last.read_bytes()
    last.write_bytes(whole.replace(rb"momentum\": 0.9", rb"momentum\": 0.8"))
    status, result, errors = train(capsys, *out)
    assert (status, result["run"], result["step"]) == (0, str(RUN), 20)
    assert "its checksum does not match" in errors


def test_divergence_names_the_step_and_keeps_good_weights(capsys):
    arguments = ["loss=mse", "updater.learning_rate=30", "snapshot.every_steps=1", "train.epochs=9"]
    status, _, errors = train(capsys, *arguments)
    assert status == 1
    assert "not finite at step" in errors
    assert "learning_rate" in errors
    assert all((abs(tensor) < float("inf")).all() for tensor in last_tensors(RUN).values())
    assert train(capsys, *arguments)[0] == 1


def logged(split):
    return [
        entry for entry in map(json.loads, (RUN / "metrics.jsonl").read_text().splitlines()) if entry["split"] == split
    ]


def test_early_stopping_and_the_best_snapshot(capsys):
    arguments = ["updater.learning_rate=0.1", "snapshot.best_metric=loss", "train.early_stopping.patience=3"]
    _, result, _ = train(capsys, *arguments, "train.epochs=300", "data.validation=0.5")
    losses = [entry["loss"] for entry in logged("validation")]
    assert result["status"] == "stopped_early"
    assert result["metrics"]["loss"] == min(losses) == losses[-4]
    assert train(capsys, *arguments, "train.epochs=300", "data.validation=0.5")[1]["status"] == "already_finished"


def test_nothing_is_chosen_by_a_test_split(capsys):
    status, _, errors = train(capsys, "train.early_stopping.patience=1", job="quickstart")
    assert status == 2
    assert "validation" in errors
    _, result, _ = train(capsys, "train.steps=0", "log.report=false", job="quickstart")
    assert (result["split"], Path(result["snapshot"]).name) == ("test", "last.safetensors")


def test_incomplete_batch_is_dropped_in_training_and_evaluated(capsys):
    write_pictures("data.npz", count=33)
    _, result, _ = train(capsys, "data.batch_size=32", "data.validation=data.npz")
    assert result["step"] == 2
    assert singa(capsys, "eval", RUN, "--json")[1]["samples"] == 33


def test_small_data_shrinks_the_default_batch(capsys):
    write_pictures("data.npz", count=20)
    assert train(capsys, "data.batch_size=null")[1]["step"] == 2


def test_snapshots_are_taken_by_time(capsys):
    train(capsys, "snapshot.every_epochs=99", "snapshot.every_minutes=1e-9", "data.validation=none")
    assert (RUN / "previous.safetensors").exists()
    train(capsys, "snapshot.every_epochs=99", "data.validation=none", "--restart")
    assert not (RUN / "previous.safetensors").exists()


def test_job_that_cannot_fit_is_told_what_would(capsys, monkeypatch):
    monkeypatch.setattr("singa.engine.devices.reference.available_host_bytes", lambda: 40 << 20)
    status, _, errors = train(capsys, "data.batch_size=2000", "--device", "reference", job="quickstart")
    assert status == 2
    assert "A batch size of 250 fits" in errors


def test_all_mistakes_come_before_any_download(capsys):
    status, _, errors = train(capsys, "metrics=[rmse]", "net.freeze=[nothing]", job="mnist-cnn")
    assert status == 2
    assert "rmse does not suit" in errors
    assert "'nothing' matches no weight" in errors


def test_moved_project_keeps_its_run(capsys, tmp_path, monkeypatch):
    train(capsys, "train.steps=3")
    moved = tmp_path / "moved"
    moved.mkdir()
    for name in ("runs", "job.yaml", "data.npz"):
        Path(name).rename(moved / name)
    monkeypatch.chdir(moved)
    assert singa(capsys, "eval", RUN)[0] == 0
    assert "Resuming after step 3" in train(capsys, "train.steps=5", job=RUN / "job.yaml")[2]
    Path("elsewhere").mkdir()
    Path("data.npz").rename("elsewhere/data.npz")
    assert "Resuming after step 5" in train(capsys, "data.source=elsewhere/data.npz")[2]


def test_run_goes_on_where_its_precision_is_missing(capsys):
    train(capsys, "precision=float16", "train.steps=2", "--device", "reference")
    status, _, errors = train(capsys, "train.steps=4", "--device", device_or_skip("cpu").name, job=RUN)
    assert status == 0
    assert "precision float16 is now float32" in errors
    assert singa(capsys, "eval", RUN / "last.safetensors", "--device", "cpu")[0] == 0
    assert train(capsys, "precision=float16", "--device", "cpu", "--restart")[0] == 2


def test_jobs_that_start_together_get_a_folder_each(capsys):
    with ExitStack() as held:
        claim_folder(loaded := load_job("job.yaml"), loaded.job, None, False, held)
        assert train(capsys, "seed=1")[1]["run"] == "runs/job-2"
        assert "in progress" in train(capsys)[2]


def test_damaged_best_is_replaced_and_a_lost_last_restored(capsys):
    train(capsys, "train.epochs=1")
    (RUN / "last.safetensors").write_bytes(b"")
    assert train(capsys, "train.epochs=1")[1]["status"] == "already_finished"
    assert (RUN / "last.safetensors").read_bytes() == (RUN / "best.safetensors").read_bytes()
    (RUN / "best.safetensors").write_bytes(b"")
    assert Path(train(capsys)[1]["snapshot"]).name == "best.safetensors"
    assert singa(capsys, "eval", RUN)[2] == ""


def test_folder_with_a_users_job_is_no_run(capsys, tmp_path):
    assert train(capsys, job=tmp_path)[1]["run"] == f"runs/{tmp_path.name}"


def test_regression_log_does_not_depend_on_pauses(capsys):
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.normal(size=(96, 3, 8, 8)), y=random.normal(size=96))
    for folder, every in (("one", 7), ("other", 1000)):
        train(capsys, "train.epochs=5", f"snapshot.every_steps={every}", "--out", folder)
    assert Path("one/metrics.jsonl").read_text() == Path("other/metrics.jsonl").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train.early_stopping.patience=1", "evaluation.every_epochs=0"], "needs evaluations on the way"),
        (["updater=adam", "updater.momentum=0.9"], "It belongs to"),
        (["metrics=[loss]"], "always reported"),
        (["updater.groups=[{match: [head], optimizer: {learning_rate: 1}}]"], "type"),
        (
            ["net.layers=[{type: separable_conv, name: a, filters: 3}, {type: conv, name: a.pointwise, filters: 3}]"],
            "'a.pointwise.weight'",
        ),
    ],
)
def test_mistake_is_explained(capsys, arguments, words):
    status, _, errors = train(capsys, *arguments)
    assert status == 2
    assert words in errors


def test_eval_can_leave_out_test_time_augmentation(capsys):
    plain, augmented = (train(capsys, f"evaluation.flip={flip}", "train.epochs=1")[1] for flip in ("false", "true"))
    assert singa(capsys, "eval", augmented["run"], "--json")[1]["metrics"] == augmented["metrics"] != plain["metrics"]
    assert singa(capsys, "eval", augmented["run"], "--single-view", "--json")[1]["metrics"] == plain["metrics"]

import pytest

from singa_cli.job.loader import shipped_jobs
from support.training import singa, write_job


@pytest.mark.parametrize("name", shipped_jobs())
def test_shipped_job_checks_without_its_data(capsys, tmp_path, name):
    (tmp_path / "play.txt").write_text("To be, or not to be.\n" * 99)
    source = [f"data.source={tmp_path / 'play.txt'}"] * name.startswith("shakespeare")
    status, summary, errors = singa(capsys, "check", name, "data.batch_size=16", *source, "--json")
    assert status == 0, errors
    assert summary["parameters"] + summary["frozen_parameters"] == sum(
        layer["parameters"] for layer in summary["layers"]
    )


def test_record_net_has_its_published_size(capsys):
    summary = singa(capsys, "check", "cifar10-fast", "data.batch_size=16", "--json")[1]
    assert summary["parameters"] + summary["frozen_parameters"] == 1_971_640


def test_check_shows_shapes_and_idle_keys(capsys, tmp_path):
    job = write_job(tmp_path / "job.yaml", cluster={"mode": "half"}, train={"deterministic": True})
    summary = singa(capsys, "check", job, "--device", "reference", "--json")[1]
    assert [(layer["name"], layer["shape"]) for layer in summary["layers"]][2:] == [
        ("relu1", [6, 8, 8]),
        ("max_pool1", [6, 4, 4]),
        ("flatten1", [96]),
        ("head", [3]),
    ]
    assert summary["parameters"] == 162 + 12 + 291
    assert summary["idle_keys"] == ["cluster.mode", "train.deterministic"]
    assert "465 trainable parameters" in singa(capsys, "check", job)[1]


def test_benchmark_times_the_steps_that_it_is_asked_for(capsys, device):
    arguments = ["mlp", "--batch-size", "5", "--steps", "4", "--device", device.name, "--precision", "float32", "--ops"]
    result = singa(capsys, "benchmark", *arguments, "--json")[1]
    assert (result["model"], result["batch_size"], result["steps"], result["device"]) == ("mlp", 5, 4, device.name)
    assert result["samples_per_second"] * result["step_ms"] == pytest.approx(5000)
    assert sum(op["share"] for op in result["ops"]) == pytest.approx(1)
    assert result["first_step_seconds"] > 0
    assert result["peak_memory_bytes"] > 79_510 * 4


def test_benchmark_of_a_job_compares_half_with_float32(capsys, tmp_path):
    arguments = ["--steps", "2", "--device", "reference", "--precision", "bfloat16", "--ops"]
    status, out, _ = singa(capsys, "benchmark", write_job(tmp_path / "job.yaml"), *arguments)
    assert status == 0
    assert "float32 ms" in out
    assert "times as fast as float32" in out


def test_benchmark_suggests_a_model(capsys):
    status, _, errors = singa(capsys, "benchmark", "resnet5")
    assert status == 2
    assert "Did you mean 'resnet50'" in errors


def test_softmax_before_its_own_loss_is_left_out(capsys):
    status, _, errors = singa(capsys, "check", "quickstart", "net.layers=[dense, softmax]")
    assert status == 0
    assert "softmax themselves, so it is left out" in errors


def test_batch_larger_than_a_built_in_set_is_named_without_downloading(capsys):
    status, _, errors = singa(capsys, "check", "mnist-mlp", "data.batch_size=70000")
    assert status == 2
    assert "larger than the 60000 training samples" in errors

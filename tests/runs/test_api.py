from pathlib import Path

import pytest

from singa_cli import api
from support.training import start_singa

EXAMPLE = Path(__file__).parents[2] / "docs/examples/my_parts.py"


def test_train_evaluate_and_predict_agree(pictures):
    job = {"data": {"source": "data.npz", "batch_size": 8}, "net": {"model": "mlp"}, "log": {"report": False}}
    result = api.train(job, "train.epochs=20", out="run")
    assert api.evaluate(result.run).metrics == result.metrics
    labels = [prediction.label for prediction in api.predict(result.snapshot, "data.npz")]
    right = sum(label == str(truth) for label, truth in zip(labels, pictures[1], strict=True))
    assert right / 96 == api.evaluate("run", "data.npz").metrics["accuracy"] > 0.8


def test_mistake_is_a_user_error():
    with pytest.raises(api.UserError, match="Did you mean 'epochs'"):
        api.train("quickstart", ["train.epocs=1"])


def run(*arguments):
    process = start_singa(*arguments)
    return *process.communicate(timeout=120), process.returncode


def test_example_plugin_trains_and_is_never_loaded_by_a_snapshot():
    Path("job.yaml").write_text("data: {source: data.npz, batch_size: 8}\nnet: {model: mish-net}\nupdater: signum\n")
    out, errors, status = run("train", "job.yaml", "--plugin", EXAMPLE)
    assert status == 0, errors
    assert float(out.split("accuracy ")[1].split("%")[0]) >= 80
    _, errors, status = run("eval", "runs/job")
    assert status == 2
    assert "--plugin" in errors
    assert run("eval", "runs/job", "--split", "test", "--plugin", EXAMPLE)[0].splitlines()[0] == out.splitlines()[0]

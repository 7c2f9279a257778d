"""The schema agrees with the loader."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from singa.engine.errors import UserError
from singa_cli.job.loader import job_to_yaml, load_job, shipped_jobs
from singa_cli.job.schema import job_schema
from singa_cli.main import main

LEAST = "data: {source: mnist}\nnet: {model: mlp}\n"
LAYERS = "data: {source: mnist}\nnet:\n  layers: "


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(job_schema())


def test_the_command_prints_a_valid_schema(capsys, validator):
    assert main(["schema", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == validator.schema
    Draft7Validator.check_schema(validator.schema)


def test_shipped_jobs_as_written_and_resolved(validator):
    assert shipped_jobs()
    for name, file in shipped_jobs().items():
        validator.validate(yaml.safe_load(file.read_text(encoding="utf-8")))
        validator.validate(yaml.safe_load(job_to_yaml(load_job(name).job)))


@pytest.mark.parametrize(
    ("text", "is_good"),
    [
        (LEAST, True),
        (LEAST + "updater: {type: SGD, learning_rate: 1e-3, schedule: cosine}\nmetrics: accuracy\ntrain:", True),
        (LEAST + "updater: {momentum: 0.9, groups: [{match: head, optimizer: adam}], schedule: none}", True),
        (LAYERS + "[ReLU, {type: residual, layers: [{type: conv, filters: 3, kernel: [3, 1]}]}, dense]", True),
        ("data: {source: a.csv, classes: [no, 007, null], validation: none}\nnet: {model: {type: mlp}}", True),
        ("extends: quickstart\ndata: {batch_size: 8}\nupdater: {learning_rate: 1}", True),
        ("net: {model: mlp}", False),
        ("data: {}\nnet: {model: mlp}", False),
        (LEAST + "epochs: 3", False),
        (LEAST + "precision: half", False),
        (LEAST + "updater: {type: adam, momentum: 0.9}", False),
        (LEAST + "updater: {learning_rate: -1}", False),
        (LEAST + "updater: {learning_rat: 1}", False),
        (LAYERS + "[rleu]", False),
        (LAYERS + "[{type: lstm}]", False),
        (LAYERS + "[{filters: 3}]", False),
        (LAYERS + "[{type: residual, layers: [{type: conv, filters: 3, kernel: [3, 1, 1]}]}]", False),
    ],
)
def test_schema_and_loader_agree(validator, tmp_path, text, is_good):
    (tmp_path / "job.yaml").write_text(text)
    try:
        loads = bool(load_job(tmp_path / "job.yaml"))
    except UserError:
        loads = False
    assert (validator.is_valid(yaml.safe_load(text)), loads) == (is_good, is_good)

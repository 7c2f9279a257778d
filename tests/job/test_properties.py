"""Whatever is thrown at the loader ends in a job or a clean error, and every job loads back from its YAML."""

import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from singa.engine.errors import UserError
from singa.engine.parts import describe
from singa_cli.job import documentation
from singa_cli.job.loader import job_to_yaml, load_job
from singa_cli.job.spec import Job

RICH = """\
seed: 1
data:
  source: "photos/a b"
  classes: [yes, 007, 'x: y']
  normalize: {mean: [0.5], std: 0.2}
  augment: [flip, {type: random_crop, padding: 4}]
net:
  layers:
    - &c {type: conv, name: first, filters: 8, kernel: [3, 1], weight_init: msra}
    - type: residual
      layers: [relu, {<<: *c, name: second}]
    - dense
loss: {type: softmax_cross_entropy, class_weights: {yes: 2}}
updater:
  learning_rate: 1e-3
  schedule: {type: piecewise_linear, points: [[0, 0.2], [1, 0]]}
  groups: [{match: '*.bias', optimizer: adam}]
train: {epochs: 2}
"""

PARTS = [member for family in documentation.families().values() for member in family.members.values()]
KEYS = [key.name.replace(".N.", ".0.") for key in documentation.keys_with_help()]
KEYS += ["net.layers.0", "net.layers.first", "net.layers.1.layers.-1", "data.augment.1", "updater.schedule"]
NAMES = sorted({"type", "0", "1", *(name for part in PARTS for name in part.model_fields)})
WORDS = ["", "null", "none", "auto", "true", "0", "1", "-1", "0.5", "0,5", "1e400", "9" * 5000, "~", "a\0", "hf:"]

texts = st.text(st.characters() | st.sampled_from("\n\t '\"\\#:,-[]{}&*!%?\x85\u2028\ufeff\xa0\udcff"), max_size=8)
scalars = st.sampled_from(WORDS) | st.sampled_from([part.type_name for part in PARTS]) | texts
values = st.recursive(
    scalars | st.none() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=5,
)
keys = st.builds(
    lambda *steps: ".".join(filter(None, steps)), st.sampled_from(KEYS), st.just("") | st.sampled_from(NAMES)
)
arguments = st.builds("{}={}".format, keys, scalars | values.map(json.dumps))
pieces = st.sampled_from([*"\n\t :,-[]{}&*!|>'\"\\#?%\0", "- ", ": ", "<<: ", "*c", "---\n", "!!binary "]).map(
    str.encode
)
edits = st.tuples(st.integers(0, len(RICH)), st.integers(0, 12), pieces | st.binary(max_size=2))
shared_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)


def loads_back(job, write):
    assert load_job(write(job_to_yaml(job), "elsewhere/resolved.yaml")).job == job
    assert Job.model_validate(describe(job)) == job


def ends_cleanly(write, source, overrides=()):
    try:
        job = load_job(source, overrides).job
    except UserError as error:
        assert str(error)
        assert "pydantic" not in str(error)
    else:
        loads_back(job, write)


def test_a_rich_job_loads_back(write):
    loads_back(load_job(write(RICH)).job, write)


@shared_folder
@given(st.lists(edits, min_size=1, max_size=3))
def test_damaged_files(write, changes):
    content = RICH.encode()
    for start, length, piece in changes:
        content = content[:start] + piece + content[start + length :]
    ends_cleanly(write, write(content))


@shared_folder
@given(st.lists(arguments, min_size=1, max_size=2))
def test_any_arguments(write, overrides):
    ends_cleanly(write, write(RICH), overrides)


@shared_folder
@given(st.sampled_from([*Job.model_fields, "extends"]), values)
def test_any_mappings(write, key, value):
    ends_cleanly(write, {"extends": write(RICH), key: value})


@shared_folder
@given(st.lists(texts | st.sampled_from(WORDS), min_size=1, max_size=4))
@example(
    ["no", "007", "null", "1e3", "1_0", "=", "<<", "- a", "a #b", " a ", "a\n", "\udcff", "\U0001f600", "a?", "a:"]
)
def test_any_text_loads_back(write, names):
    data = {"source": "mnist", "classes": names, "target": names[0]}
    loss = {"type": "softmax_cross_entropy", "class_weights": dict.fromkeys(names, 1)}
    job = Job.model_validate({"data": data, "net": {"model": "mlp"}, "loss": loss})
    loads_back(job, write)


@pytest.mark.parametrize("name", ["caf\udce9", "a: b #c", "tab\there"])
def test_an_odd_folder_loads_back(write, name):
    write("", f"{name}/a.csv")
    loads_back(load_job(write("data: {source: a.csv}\nnet: {model: mlp}", f"{name}/job.yaml")).job, write)


def test_a_default_is_described_like_the_same_value_written_out(write):
    job = load_job("least.yaml").job
    assert json.dumps(describe(load_job(write(job_to_yaml(job))).job)) == json.dumps(describe(job))

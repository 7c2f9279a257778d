"""Past a stated limit a job is refused, and real sizes are well inside them."""

import subprocess
import sys

import pytest

from singa.engine.errors import UserError
from singa_cli.job import limits
from singa_cli.job.loader import job_to_yaml, load_job


def doubling(first, levels, opener="[", closer="]"):
    lines = [f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} {opener}*a{n}, *a{n}{closer}" for n in range(levels))]
    return "\n".join(lines)


RUNAWAYS = {
    "size": "#" * (limits.BYTES + 1),
    "brackets": "seed: " + "[" * 1_000_000,
    "dashes": "seed:\n" + "- " * 500_000,
    "aliases": doubling("x", 40),
    "merges": doubling("{x: 1}", 40, "{<<: [", "]}"),
    "long aliases": doubling("x" * 1_000_000, 10),
    "deep aliases": "a0: &a0 x\n" + "\n".join(f"a{n + 1}: &a{n + 1} [*a{n}]" for n in range(100)),
    "values": "seed: [" + "1," * 1_000_000 + "]",
    "layers": "net: {layers: [" + "relu," * 10_000 + "]}",
    "repeats": "net: {layers: [{type: sequence, repeat: 99, layers: [{type: sequence, repeat: 99, layers: relu}]}]}",
}

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
from singa.engine.errors import UserError
from singa_cli.job.loader import load_job
for name in sys.argv[1:]:
    try:
        load_job(name)
    except UserError as error:
        print(name, "limit" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a working RLIMIT_AS")
def test_runaways_are_refused_in_1_gb(write, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    names = [write(text, f"{name}.yaml") for name, text in RUNAWAYS.items()] + ["/dev/zero"]
    done = subprocess.run([sys.executable, "-c", CAPPED, *names], capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == [f"{name} True" for name in names], done.stderr


def test_a_long_chain_of_files(write):
    for number in range(limits.FILES):
        write(f"extends: {number - 1 if number else 'least'}.yaml", f"{number}.yaml")
    assert load_job(f"{limits.FILES - 2}.yaml").job == load_job("least.yaml").job
    with pytest.raises(UserError, match="limit"):
        load_job(f"{limits.FILES - 1}.yaml")


def test_runaway_arguments_and_mappings():
    circle = {}
    circle["data"] = circle
    for source, overrides in [(circle, []), ("least.yaml", ["a." * 5000 + "a=1"])]:
        with pytest.raises(UserError, match="limit"):
            load_job(source, overrides)


def test_a_very_large_real_job_loads_and_loads_back(write):
    block = [{"type": "conv", "filters": 64, "padding": 1, "bias": False}, "batch_norm", "relu"]
    classes = [f"n{number:08} some long name of a class" for number in range(21_843)]
    job = load_job({"data": {"source": "photos", "classes": classes}, "net": {"layers": block * 1001}}).job
    assert load_job(write(job_to_yaml(job))).job == job


def test_the_deepest_nesting_loads_and_loads_back(write):
    layer = "relu"
    for _ in range((limits.NESTING - 3) // 2):
        layer = {"type": "residual", "layers": [layer]}
    job = load_job({"data": {"source": "mnist"}, "net": {"layers": [layer]}}).job
    assert load_job(write(job_to_yaml(job))).job == job

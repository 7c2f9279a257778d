import json

import pytest

from singa.engine.parts import FAMILIES
from singa_cli.job.loader import shipped_jobs
from singa_cli.main import main


@pytest.fixture
def listed(capsys):
    def listed(*arguments):
        assert main(["list", *arguments]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    return listed


def test_everything_is_listed(listed):
    names = {kind: {item["name"] for item in items} for kind, items in listed("--json").items()}
    families = {kind: set(part.members) for kind, part in FAMILIES.items() if part.is_named_in_jobs}
    assert {kind: names[kind] for kind in families} == families
    assert names["job"] == set(shipped_jobs())
    assert "cifar10" in names["dataset"]
    assert set().union(*names.values()) <= set(listed().replace(",", " ").split())


def test_every_item_prints(listed):
    for kind, items in listed("--json").items():
        assert [line.split()[0] for line in listed(kind).splitlines()] == [item["name"] for item in items]
        for item in items:
            assert item["summary"], item["name"]
            assert listed(kind, item["name"]).strip()


@pytest.mark.parametrize(
    ("spelling", "kind"), [("Layers", "layer"), ("losses", "loss"), ("data-sets", "dataset"), ("updater", "optimizer")]
)
def test_spellings_of_a_kind(listed, spelling, kind):
    assert listed(spelling) == listed(kind)


def test_one_part(listed):
    keys = {key["name"]: key for key in listed("layer", "conv", "--json")["keys"]}
    assert (keys["stride"]["default"], keys["bias"]["takes"]) == (1, "true or false")
    assert [key["name"] for key in listed("layer", "lstm", "--json")["keys"] if key["required"]] == ["units"]
    assert "channels" in keys["filters"]["description"]
    assert "units: a whole number of at least 1 (required)" in listed("layer", "lstm")
    assert listed("Conv") == listed("layers", "conv")


def test_one_job_is_its_text(listed):
    assert listed("job", "quickstart") == shipped_jobs()["quickstart"].read_text()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["optimisers"], "Did you mean 'optimizers'?"),
        (["layer", "cnov"], "Did you mean 'conv'?"),
        (["constant"], "`singa list schedule constant`"),
    ],
)
def test_unknown_names(capsys, arguments, advice):
    assert main(["list", *arguments]) == 2
    assert advice in capsys.readouterr().err

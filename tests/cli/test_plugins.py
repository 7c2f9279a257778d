import json
import sys

import pytest

from singa.engine.errors import UserError
from singa.engine.updater.schedules import Schedule
from singa_cli import api
from singa_cli.job import plugins
from singa_cli.job.loader import load_job
from singa_cli.main import main

PLUGIN = '''\
from typing import Annotated, Any

from pydantic import BeforeValidator

from singa.engine.updater.schedules import Schedule


class Halving(Schedule, type="halving"):
    """Halves the rate now and then."""

    period: int = 10
    """Steps between halvings."""
    skip: Annotated[list[int], BeforeValidator(lambda value: [] if value == "never" else value)] = []
    notes: Any = None

    def factor(self, step, clock):
        return 0.5 ** (step // self.period)
'''


def job_with(*settings):
    least = {"data": {"source": "mnist"}, "net": {"model": "mlp"}}
    return load_job(least, ["updater.schedule=halving", *(f"updater.schedule.{each}" for each in settings)]).job


@pytest.fixture(autouse=True)
def no_trace(monkeypatch):
    monkeypatch.setattr(Schedule, "members", dict(Schedule.members))
    monkeypatch.setattr(plugins, "_files", [])
    monkeypatch.setattr(sys, "path", list(sys.path))
    plugins.load_installed.cache_clear()


def install(folder, module, source):
    (folder / f"{module}.py").write_text(source)
    (info := folder / "extras-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extras\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[singa.plugins]\nmine = {module}\n")
    sys.path.append(str(folder))


def test_a_file_adds_a_documented_part(tmp_path, capsys):
    (tmp_path / "random.py").write_text(PLUGIN)
    assert main(["list", "halving", "--json", "--plugin", "random.py", "--plugin", "./random.py"]) == 0
    item = json.loads(capsys.readouterr().out)
    assert item["summary"] == "Halves the rate now and then."
    assert (item["keys"][0]["name"], item["keys"][0]["description"]) == ("period", "Steps between halvings.")
    assert plugins.loaded_files() == [tmp_path.resolve() / "random.py"]
    assert job_with("period=2").updater.schedule.factor(5, None) == 0.25


def test_keys_that_only_their_own_validator_understands(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    plugins.load_file("mine.py")
    schedule = job_with("skip=never", "notes={a: [1, 1e-3, true, x, '2', null]}").updater.schedule
    assert (schedule.skip, schedule.notes) == ([], {"a": [1, 0.001, True, "x", "2", None]})


def test_an_installed_package_is_loaded_unasked(tmp_path):
    install(tmp_path, "extras_good", PLUGIN)
    assert job_with().updater.schedule.period == 10


def test_a_job_never_imports_one(tmp_path):
    (tmp_path / "halving.py").write_text(PLUGIN)
    sys.path.append(str(tmp_path))
    with pytest.raises(UserError, match=r"no schedule called 'halving'.*--plugin"):
        job_with()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PLUGIN + "1 / 0\n", "mine.py failed at line 18: ZeroDivisionError"),
        ("\ndef (:\n", "mine.py failed at line 2: SyntaxError"),
        ("import sys; sys.exit()", "mine.py failed at line 1: SystemExit"),
        (PLUGIN.replace('"halving"', '"Cosine"'), "line 8: There is already a schedule called 'Cosine'"),
        (None, "There is no plug-in file mine.py"),
    ],
    ids=["raises", "syntax", "exits", "clashes", "missing"],
)
def test_a_failing_file_is_named_and_leaves_nothing(tmp_path, capsys, source, message):
    if source is not None:
        (tmp_path / "mine.py").write_text(source)
    before = dict(Schedule.members)
    assert main(["list", "--plugin", "mine.py"]) == 2
    assert message in capsys.readouterr().err
    assert (Schedule.members, plugins.loaded_files()) == (before, [])


def test_a_failing_package_is_named(tmp_path):
    install(tmp_path, "extras_broken", "import not_there")
    with pytest.raises(UserError, match="'mine' of the installed package extras failed: ModuleNotFoundError"):
        plugins.load_installed()


def test_a_models_layers_are_checked_as_a_jobs_are():
    inner = api.layer("Conv", filters=8, kernel=(3, 1), weight_init=api.initializer("constant", value=2))
    block = api.layer("residual", layers=[inner, "relu"])
    assert (block.layers[0], inner.kernel, inner.weight_init.value) == (inner, (3, 1), 2)
    with pytest.raises(UserError, match=r"the layer conv: filtrs: .* Did you mean 'filters'"):
        api.layer("conv", filtrs=8)
    with pytest.raises(UserError, match="Did you mean 'constant'"):
        api.initializer("constnat")

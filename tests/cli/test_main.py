"""The shell around every command: errors, exit statuses, notices and terminal output."""

import errno
import io
import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from rich.live import Live

from singa.engine.errors import RunError, UserError, UserErrors
from singa.engine.text import format_bytes, format_count, format_duration
from singa.engine.updater.schedules import Clock
from singa_cli import __version__
from singa_cli.commands import devices
from singa_cli.commands._options import device_option
from singa_cli.main import main
from singa_cli.training.events import Progressed, Started
from singa_cli.ui import terminal, training_display
from support.training import write_job, write_pictures


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a function as a command. Returns the status, stdout and stderr."""

    def run(function, *arguments):
        monkeypatch.setattr(devices, "command", click.command()(function))
        return main(["devices", *arguments]), *capsys.readouterr()

    return run


def singa(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "singa_cli", *arguments], text=True, timeout=60, **options)


def test_help_loads_nothing_heavy(tmp_path):
    script = (
        "import os, sys; from singa_cli.main import main; main(['--help']);"
        "print(*sys.modules); print(os.environ['OPENBLAS_NUM_THREADS'])"
    )
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, cwd=tmp_path)
    *page, modules, threads = done.stdout.splitlines()
    assert {"devices", "list", "schema"} <= {line.split()[0] for line in page if line.strip()}
    assert not {"numpy", "pydantic", "rich", "cupy", "yaml", "PIL", "logging"} & set(modules.split())
    assert threads == "1"


def test_training_into_a_log_needs_no_rich_and_leaves_the_collector_on(tmp_path):
    write_pictures(tmp_path / "data.npz")
    write_job(tmp_path / "job.yaml", train={"steps": 1}, log={"report": False, "tensorboard": False})
    script = (
        "import gc, sys; from singa_cli.main import main; main(['train', 'job.yaml']);"
        "print('rich' in sys.modules, gc.isenabled())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.splitlines()[-1] == "False True"
    assert "for 1 step." in done.stderr


def test_training_on_a_terminal_draws_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    monkeypatch.setattr(training_display, "SECONDS_BETWEEN_FRAMES", 0)
    with training_display.TrainingDisplay() as show:
        show(Started(Path("run"), "cpu", "float32", 10, 80, 0, Clock(10, 40)))
        show(Progressed(15, {"loss": 0.5}, 0.1, 1200, 1, 65, 0, ends_epoch=False))
    assert all(words in screen.getvalue() for words in ("epoch 2/4", "━", "38%  1m 05s left", "1,200 samples/s"))


def test_version_and_bare_command(capsys):
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"singa {__version__}\n")
    assert (main([]), capsys.readouterr().out.split()[:2]) == (0, ["Usage:", "singa"])


def test_mistyped_command_and_option(capsys):
    assert main(["lsit"]) == 2
    assert "Did you mean 'list'?" in capsys.readouterr().err
    assert main(["list", "--jsno"]) == 2
    assert "--json" in capsys.readouterr().err
    assert main(["train", "quickstart", "--epochs", "3"]) == 2
    assert "KEY=VALUE, such as train.epochs=5" in capsys.readouterr().err


def test_completion(monkeypatch, capsys):
    for name, value in {"_SINGA_COMPLETE": "bash_complete", "COMP_WORDS": "singa sch", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        main([])
    assert capsys.readouterr().out.split() == ["plain,schema"]


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (UserError("No [red]x[/red] :cat: \x1b[2J."), 2, "Error: No [red]x[/red] :cat: \\x1b[2J.\n"),
        (UserErrors([UserError("a:1: x"), UserError("a:2: y")]), 2, "mistakes.\na:1: x\na:2: y\n"),
        (RunError("Diverged. " * 20 + "Stop."), 1, "Diverged. " * 20 + "Stop.\n"),
        (OSError(errno.ENOSPC, "No space left", "a.bin"), 1, "Error: a.bin: No space left.\n"),
        (MemoryError(), 1, "smaller net needs less.\n"),
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
        (click.exceptions.Exit(143), 143, ""),
    ],
    ids=lambda value: type(value).__name__,
)
def test_errors(run, error, status, message):
    def fail():
        raise error

    got, out, err = run(fail)
    assert (got, out) == (status, "")
    assert err.endswith(message)


def test_a_closed_pipe_is_quiet(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = singa("list", "layers", stdout=writing, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_terminal_that_is_not_utf8(tmp_path):
    done = singa("list", "sgd", capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "\\u2190" in done.stdout


def test_notices_go_to_stderr_without_escape_codes(run, monkeypatch):
    def log():
        logging.getLogger("singa.engine.x").debug("hidden")
        logging.getLogger("singa.engine.x").info("Read %d rows.", 3)
        logging.getLogger("singa_cli.x").warning("100% odd")

    monkeypatch.setenv("FORCE_COLOR", "1")
    for _ in range(2):
        assert run(log) == (0, "", "Read 3 rows.\nWarning: 100% odd\n")


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_a_notice_appears_above_a_live_display(run, monkeypatch):
    def log():
        with Live("epoch 1", console=terminal.progress(), auto_refresh=False) as live:
            live.refresh()
            logging.getLogger("singa.x").info("Saved.")

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    run(log)
    assert "\x1b[2KSaved.\nepoch 1" in screen.getvalue()


def test_device_option(run):
    def show(device):
        print(device)

    assert run(device_option(show), "--device", "CUDA:01") == (0, "cuda:1\n", "")
    assert run(device_option(show)) == (0, "None\n", "")
    status, _, err = run(device_option(show), "--device", "gpu")
    assert (status, "Did you mean 'cuda'?" in err) == (2, True)


def test_safe():
    assert terminal.safe("猫 [b]\x1b]0;x\x07\n\u202e\udcff") == "猫 [b]\\x1b]0;x\\x07\\n\\u202e\\udcff"


def test_json_is_strict(capsys):
    terminal.print_json({"a": (np.float32("inf"), float("nan")), "b": np.array([[1.5, np.nan]]), "c": Path("\udcff")})
    assert json.loads(capsys.readouterr().out) == {"a": [None, None], "b": [[1.5, None]], "c": "\udcff"}


def test_table_in_a_log(capsys):
    terminal.print_table(["Class", "Count", "Note"], [["猫", 5, "word " * 30 + "end"], ["a\nb", 1200, ""]], right=[1])
    assert capsys.readouterr().out.splitlines() == [
        "Class  Count  Note",
        "猫         5  " + "word " * 30 + "end",
        "a\\nb    1200",
    ]


def test_table_wraps_on_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", screen := Screen())
    monkeypatch.setattr(type(terminal.results()), "width", 40)
    terminal.print_table(None, [["name", "word " * 9 + "end"]])
    assert screen.getvalue() == "name  " + "word " * 6 + "word\n      word word end\n"


def test_formats():
    counts = {0: "0", 950: "950", 12_345: "12.3 k", 999_999: "1.00 M", 25_557_032: "25.6 M"}
    sizes = {512: "512 B", 1536: "1.50 KiB", 163 * 2**20: "163 MiB"}
    times = {0.34: "340 ms", 12.34: "12.3 s", 59.99: "1m 00s", 245: "4m 05s", 7620: "2h 07m", 273_600: "3d 04h"}
    assert {count: format_count(count) for count in counts} == counts
    assert {size: format_bytes(size) for size in sizes} == sizes
    assert {time: format_duration(time) for time in times} == times

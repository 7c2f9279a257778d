import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("optuna")

from singa.datasets.tables.reader import TableFile

JOB = """\
data: {source: rows.csv, target: y, batch_size: 32}
net: {model: {type: mlp, hidden: [16]}}
updater: {type: adam, learning_rate: 1e-4}
train: {epochs: 5}
"""


def write(space="", rows=600, is_noise=False, job=JOB):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 3)).round(4)
    y = random.integers(2, size=rows) if is_noise else x[:, 0] * x[:, 1] > 0
    lines = [",".join([*map(str, row), "yes" if answer else "no"]) for row, answer in zip(x, y, strict=True)]
    Path("rows.csv").write_text("\n".join(["a,b,c,y", *lines]))
    Path("job.yaml").write_text(
        job + ("sweep:\n  space:\n" + "".join(f"    {line}\n" for line in space.split(";"))) * bool(space)
    )


def started(*arguments):
    command = [sys.executable, "-P", "-m", "singa_cli", "sweep", "job.yaml", "--json", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def test_a_rate_100_times_too_low_is_mended_and_only_the_winner_is_tested_and_kept(singa, monkeypatch):
    write(rows=2000)
    good = singa("train", "job.yaml", "updater.learning_rate=1e-2")
    reads, read = [], TableFile.read
    monkeypatch.setattr(TableFile, "read", lambda self: reads.append(1) or read(self))
    result = singa("sweep", "job.yaml", "--workers", 1)
    trials, best = result["trials"], result["best"]
    assert len(trials) == 20 and len(reads) == 1
    assert trials[0]["settings"]["updater.learning_rate"] == 1e-4
    assert {one["state"] for one in trials} == {"complete", "pruned"}
    assert best["metrics"]["accuracy"] == max(
        one["metrics"]["accuracy"] for one in trials if one["state"] == "complete"
    )
    assert best["test_metrics"]["accuracy"] >= good["test_intervals"]["accuracy"][0] > 0.9
    for pattern in ("*/test.json", "*/*.safetensors", "*/report.html"):
        assert {str(path.parent) for path in Path("runs/job-sweep").glob(pattern)} == {best["run"]}
    assert singa("eval", "runs/job-sweep", "--split", "test")["metrics"] == best["test_metrics"]
    assert singa("train", best["job"])["test_metrics"] == best["test_metrics"]
    page = Path("runs/job-sweep/report.html").read_text()
    assert page.count("<svg") == 1 + len(best["settings"]) and page.count("<tr>") == 21


def test_grids_choices_and_whole_ranges(singa):
    write("net.model.hidden: {grid: [[4], [8, 8]]};updater.type: {grid: [adam, sgd]}")
    points = [list(one["settings"].values()) for one in singa("sweep", "job.yaml")["trials"]]
    assert points == [[[4], "adam"], [[4], "sgd"], [[8, 8], "adam"], [[8, 8], "sgd"]]
    write("data.batch_size: {log: [8, 64]};updater.weight_decay: {range: [0, 1]};updater.schedule: [cosine, none]")
    result = singa("sweep", "job.yaml", "--trials", 4, "--workers", 1)
    assert result["run"] == "runs/job-sweep-2"
    for one in result["trials"]:
        stored, settings = yaml.safe_load(Path(one["run"], "job.yaml").read_text()), one["settings"]
        assert stored["data"]["batch_size"] == settings["data.batch_size"] in range(8, 65)
        assert 0 < stored["updater"]["weight_decay"] == settings["updater.weight_decay"] < 1


def test_a_trial_that_diverges_or_does_not_fit_is_recorded(singa, monkeypatch):
    monkeypatch.setattr("singa.engine.devices.cpu.available_host_bytes", lambda: 2**26)
    write("updater.learning_rate: {grid: [1e30, 0.1]};net.model.hidden: {grid: [[4, 4], [4000, 4000]]}")
    result = singa("sweep", "job.yaml", "updater.type=sgd", "--device", "cpu", "--workers", 1)
    assert [one["state"] for one in result["trials"]] == ["failed", "failed", "complete", "failed"]
    assert "diverged" in result["trials"][0]["reason"] and "This job needs" in result["trials"][1]["reason"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("updater.learning_rat: {log: [1e-4, 1]}", "learning_rate"),
        ("updater.learning_rate: {range: [-1, 1]}", "refuses -1"),
        ("updater.learning_rate: {log: [1, 1e-3]}", "lower end first"),
        ("data.batch_size: {choice: [8, 5000]}", "larger than"),
        ("data.batch_size: {}", "Give one of"),
        ("data.ignore: [[], [c]]", "not measured alike"),
        ("updater: {learning_rate: {range: [-1, 1]}}", "refuses -1"),
        ("train.epochs: {choise: [1]}", "Did you mean"),
        ("data.validation: [0.1, 0.2]", "not measured alike"),
    ],
)
def test_a_bad_space_is_refused_with_its_line_before_any_trial(singa, line, message):
    write(f"seed: [1, 2];{line}")
    said = singa("sweep", "job.yaml", fails=True)
    assert "job.yaml:8" in said and message in said and not Path("runs").exists()


def test_more_trials_extend_a_sweep_and_other_folders_are_refused(singa):
    write()
    first = singa("sweep", "job.yaml", "--trials", 2)
    assert singa("sweep", "job.yaml", "--trials", 6, "--workers", 1)["trials"][:2] == first["trials"]
    assert singa("eval", first["best"]["run"])["metrics"] == first["best"]["metrics"]
    assert "another sweep" in singa("sweep", "job.yaml", "seed=3", "--out", "runs/job-sweep", fails=True)
    assert "no sweep wrote" in singa("sweep", "job.yaml", "--out", first["best"]["run"], fails=True)
    assert "own files" in singa(
        "export", first["run"], f"{first['run']}/trials.log", "--format", "safetensors", fails=True
    )
    assert "best.yaml" in singa("train", first["run"], fails=True)
    assert "validation" in singa("sweep", "job.yaml", "data.validation=none", fails=True)
    assert len(singa("sweep", "job.yaml", "--minutes", 1e-6, "--out", "brief", "--workers", 1)["trials"]) == 1


def test_on_noise_the_winners_test_interval_covers_chance(singa):
    write(rows=1000, is_noise=True)
    best = singa("sweep", "job.yaml", "train.epochs=2", "--trials", 50, "--workers", 1)["best"]
    low, high = best["test_intervals"]["accuracy"]
    assert low < 0.5 < high


def ends_in(journal):
    return sum('"ended"' in line for line in journal.read_text().splitlines()) if journal.exists() else 0


def test_a_sweep_that_is_killed_five_times_does_each_trial_once(singa):
    write(f"seed: {{grid: {list(range(8))}}}", job=JOB.replace("epochs: 5", "epochs: 12"))
    journal = Path("runs/job-sweep/trials.log")
    for kill in range(5):
        process = started("--workers", 1 + kill % 2)
        while ends_in(journal) <= kill and process.poll() is None:
            time.sleep(0.005)
        time.sleep(0.015 * kill)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    with journal.open("a") as file:
        file.write('{"op_code":')
    resumed, whole = (singa("sweep", "job.yaml", "--workers", 1, *out)["trials"] for out in ([], ["--out", "whole"]))
    assert [(one["settings"], one["state"], one["metrics"]) for one in resumed] == [
        (one["settings"], "complete", one["metrics"]) for one in whole
    ]
    assert len(resumed) == 8
    for one in resumed:
        assert Path(one["run"], "metrics.jsonl").read_text().count("validation") == 12


def test_two_processes_share_one_sweep():
    write(f"seed: {{grid: {list(range(16))}}}", job=JOB.replace("epochs: 5", "epochs: 30"))
    outputs = [process.communicate() for process in [started("--workers", 1), started("--workers", 1)]]
    assert json.loads(outputs[0][0]) == json.loads(outputs[1][0])
    done = [[int(line.split()[1]) for line in said.splitlines() if " complete " in line] for _, said in outputs]
    assert all(done) and sorted(done[0] + done[1]) == list(range(1, 17))


def test_a_trial_that_takes_its_process_with_it_is_recorded():
    Path("deadly.py").write_text(
        "import os\nfrom singa_cli import api\n"
        "class Deadly(api.Schedule, type='deadly'):\n"
        "    def factor(self, step, clock):\n"
        "        import multiprocessing\n"
        "        return os.kill(os.getpid(), 9) if multiprocessing.parent_process() else 1\n"
    )
    write("updater.schedule: {grid: [deadly, cosine]};seed: {grid: [1, 2]}")
    out, said = started("--workers", 2, "--plugin", "deadly.py").communicate()
    assert [one["state"] for one in json.loads(out)["trials"]] == ["failed", "failed", "complete", "complete"], said


def test_a_value_may_be_a_list_of_parts(singa):
    write("net.layers: {grid: [[dense], [{type: dense, units: 4}, relu, dense]]}")
    trials = singa("sweep", "job.yaml")["trials"]
    assert [len(yaml.safe_load(Path(one["run"], "job.yaml").read_text())["net"]["layers"]) for one in trials] == [1, 3]


def test_a_signal_stops_all_processes_and_says_how_to_go_on():
    write("seed: {grid: [1, 2]}", job=JOB.replace("epochs: 5", "epochs: 5000"))
    process = started("--workers", 2)
    while len(list(Path("runs").glob("*/trial-*/last.safetensors"))) < 2 and process.poll() is None:
        time.sleep(0.01)
    process.terminate()
    assert "continues the sweep" in process.communicate(timeout=60)[1] and process.returncode == 143

"""Finding a job's file, reading its text however it was saved, and the paths in it."""

import os

import pytest

from singa.engine.errors import UserError
from singa_cli.job.files import RUN_JOB_HEADING
from singa_cli.job.loader import load_job, shipped_jobs

TEXT = "# café\ndata:\n  source: mnist\n  target: Größe\n\nnet:\n  layers:\n    - relu\n    - dense\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \t\n").encode(),
        TEXT.replace(": ", ":\t").encode(),
        TEXT.replace(" ", "\xa0").replace("#\xa0", "# ").encode(),
        TEXT.rstrip().encode(),
        f"---\n{TEXT}---\n".encode(),
        b'{\n\t"data": {"source":"mnist", "target":"Gr\\u00f6\\u00dfe"},\n\t"net": {"layers": ["relu","dense"]}\n}',
    ],
    ids=[
        "bom",
        "windows",
        "utf-16-be",
        "no bom",
        "cr",
        "blanks",
        "tab after colon",
        "web",
        "no newline",
        "markers",
        "json",
    ],
)
def test_saved_another_way(write, content):
    expected = load_job(write(TEXT, "plain.yaml")).job
    assert expected.data.target == "Größe"
    assert load_job(write(content)).job == expected


@pytest.mark.parametrize(
    ("content", "line", "advice"),
    [
        (b"seed: 1\n# caf\xe9\n", 2, "save it as UTF-8"),
        (b"seed: 1\nloss: a\x1bb\n", 2, "'\\x1b'"),
        ("data:\n\tsource: mnist\n", 2, "tab"),
        ("data:\n  source: mnist\n\ttarget: a\n", 3, "tab"),
        ("data:\n\u3000source: mnist\n", 2, "special space"),
        ("```yaml\nseed: 1\n```\n", 1, "Markdown"),
        ('data:\n  source: "C:\\Users\\a"\n', 2, "single quotes"),
        ('data:\n  source: "C:\\data"\n', 2, "single quotes"),
        ('data:\n  source: "D:\\new\\train"\nnet: {model: mlp}', 2, "single quotes"),
        ("seed: 1\ndata: {source: 'mnist}\nnet: x\n", 2, "never closed"),
        ("seed: 1\ndata: {source: mnist\nnet: x\n", 2, "not closed"),
        ("data:\n  source: mnist\n  target:a\nnet: x\n", 3, "space after the colon"),
        ("data:\n  source: mnist\n    target: a\n", 3, "indentation"),
        ("data:\n    source: mnist\n  target: a\n", 3, "indentation"),
        ("net:\n  freeze: [*.bias]\n", 2, "in quotes"),
        ("net:\n  freeze: [*bias]\n", 2, "in quotes"),
        ("seed: 1\n---\nseed: 2\n", 3, "second document"),
        ("seed: !!python/object/apply:os.getpid []\n", 1, "no tags"),
        ("seed: 1\ndata: &a [*a]\n", 2, "anchor"),
        ("seed: 1\n[a]: 2\n", 2, "must be a word"),
        ("- relu\n", 1, "not a mapping"),
    ],
)
def test_broken_text_names_its_line(write, content, line, advice):
    with pytest.raises(UserError) as caught:
        load_job(write(content))
    assert str(caught.value).startswith(f"job.yaml:{line}: ")
    assert advice in str(caught.value)


def test_anchors_and_merge_keys(job):
    first, second, third = job("""
        net:
          layers:
            - &wide {type: dense, units: 8, bias: no}
            - *wide
            - {<<: *wide, units: 2}
    """).net.layers
    assert first == second
    assert (third.units, third.bias) == (2, False)


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("least", "Did you mean 'least.yaml'?"),
        ("x" * 5000, "There is no job file"),
        ("a\0b", "There is no job file"),
        ("", "empty"),
        (".", "singa init ."),
        ("empty.yaml", "This file is empty"),
        ("table.csv", "singa init table.csv"),
    ],
    ids=lambda text: text[:12],
)
def test_not_a_job(write, source, advice):
    write("# nothing yet\n", "empty.yaml")
    write("a,b\n1,2\n", "table.csv")
    with pytest.raises(UserError) as caught:
        load_job(source)
    assert advice in str(caught.value)


def test_name_and_run_folder(write, folder):
    write(TEXT, "runs/first.try/job.yaml")
    names = ("runs/first.try/", folder / "runs/first.try/job.yaml")
    assert [(job.name, job.run_folder) for job in map(load_job, names)] == [("first.try", None), ("job", None)]
    write(f"{RUN_JOB_HEADING}\n{TEXT}", "runs/first.try/job.yaml")
    for run in map(load_job, names):
        assert (run.name, run.run_folder) == ("first.try", folder / "runs/first.try")


def test_every_shipped_job_loads_and_can_be_extended(write):
    assert "quickstart" in shipped_jobs()
    for name in shipped_jobs():
        loaded = load_job(name)
        assert (loaded.name, loaded.run_folder) == (name, None)
        assert load_job(write(f"extends: {name}")).job == loaded.job


def test_a_shipped_name_wins_unless_written_as_a_path(write, folder):
    write(f"{RUN_JOB_HEADING}\n{TEXT}", "quickstart/job.yaml")
    assert load_job("quickstart").run_folder is None
    assert load_job("./quickstart").run_folder == folder / "quickstart"


def test_paths_start_where_they_were_written(write, folder):
    write("data: {source: photos}\nnet: {model: cnn}", "base/base.yaml")
    write("extends: ../base/base.yaml\ndata: {validation: ../held}", "jobs/job.yaml")
    job = load_job("jobs/job.yaml", ["net.weights=w.safetensors"]).job
    expected = [folder / "base/photos", folder / "held", folder / "w.safetensors"]
    assert [job.data.source, job.data.validation, job.net.weights] == list(map(str, expected))


def test_special_paths(job, write, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    write("", "mnist/a.csv")
    write("", "CIFAR-10/a.csv")
    sources = ["mnist", "./mnist", "~/x", "~nobody-at-all", "mnist\\a.csv", "CIFAR-10"]
    places = ["mnist", "home/x", "~nobody-at-all", "mnist/a.csv", "CIFAR-10"]
    found = [job(f"data:\n  source: {source}").data.source for source in sources]
    assert found == ["mnist", *(str(folder / place) for place in places)]


def test_a_job_from_a_pipe(folder):
    reading, writing = os.pipe()
    os.write(writing, b"data: {source: a.csv}\nnet: {model: mlp}")
    os.close(writing)
    assert load_job(f"/dev/fd/{reading}").job.data.source == str(folder / "a.csv")
    os.close(reading)

"""The README and docs/ are run as a reader would run them, on small stand-ins for the files that they name."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import yaml
from PIL import Image

from singa_cli.job.loader import load_job
from singa_cli.main import group
from support.text import write_reviews
from support.training import singa, start_singa

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

NEEDS_MORE = re.compile(r"download|hf:|cifar|mnist|resnet|--device (cuda|opencl)|--workers")
"""Commands that want a network, a GPU, MPI or minutes. Their arguments are checked, and other tests run their like."""


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def commands(page):
    lines = (
        shlex.split(line, comments=True)
        for text in blocks(page, "", "sh")
        for line in text.splitlines()
        if "singa " in line
    )
    return [words[words.index("singa") + 1 :] for words in lines if "singa" in words]


@every_page
def test_commands_and_their_options_exist(page):
    for name, *arguments in commands(page):
        command = group.get_command(click.Context(group), name)
        assert command is not None, name
        command.make_parser(click.Context(command)).parse_args(arguments)


@every_page
def test_jobs_load(page):
    for text in blocks(page, "yaml"):
        keys = yaml.safe_load(text) or {}
        least = {} if "extends" in keys else {"data": {"source": "mnist"}, "net": {"model": "mlp"}}
        assert load_job(least | keys).job


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def write_stand_ins(folder):
    random = np.random.default_rng(0)
    for root in ("flowers", "new-photos"):
        for shade, name in enumerate(("daisy", "roses", "tulips")):
            (folder / root / name).mkdir(parents=True)
            for number in range(12):
                pixels = random.integers(60 * shade, 60 * shade + 99, (20, 24 + number, 3), np.uint8)
                Image.fromarray(pixels).save(folder / root / name / f"{number}.jpg")
    shutil.copy(folder / "flowers/roses/0.jpg", folder / "rose.jpg")
    rows = "".join(f"{weight},{60 - weight / 97:.1f}\n" for weight in random.integers(1600, 5000, 60))
    for name in ("cars.csv", "new-cars.csv"):
        (folder / name).write_text("Weight,Miles_per_Gallon\n" + rows)
    days = np.datetime64("2024-01-01") + np.arange(200)
    (folder / "weather.csv").write_text("date,temp_max\n" + "".join(f"{day},{random.normal():.2f}\n" for day in days))
    for kind in ("images", "masks"):
        (folder / "nuclei" / kind).mkdir(parents=True)
    for number in range(20):
        pixels = random.integers(256, size=(16, 16), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"nuclei/images/{number}.png")
        Image.fromarray(pixels > 128).save(folder / f"nuclei/masks/{number}.png")
    write_reviews(folder / "reviews.csv")
    (folder / "input.txt").write_text("ROMEO:\nBut, soft!\n" * 99)
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")


def test_commands_and_programs_run(tmp_path, monkeypatch, capsys):
    for module in ("onnxruntime", "optuna", "pandas"):
        pytest.importorskip(module)
    write_stand_ins(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    tutorials_first = sorted(PAGES, key=lambda page: page.stem not in ("photos", "tables"))
    for arguments in dict.fromkeys(tuple(arguments) for page in tutorials_first for arguments in commands(page)):
        if not NEEDS_MORE.search(" ".join(arguments)):
            arguments = [*arguments, *["train.steps=3"] * (arguments[0] in ("train", "sweep"))]
            if "--plugin" in arguments or arguments[0] == "init":  # Parts and the hub's settings outlast a command.
                process = start_singa(*arguments)
                errors, status = process.communicate(timeout=300)[1], process.returncode
            else:
                status, _, errors = singa(capsys, *[word for word in arguments if word != "--json"])
            assert status == 0, (arguments, errors)
    programs = [text for page in PAGES for text in blocks(page, "python") if "import " in text]
    for number, program in enumerate(programs):
        Path(f"program_{number}.py").write_text(program)
        finished = subprocess.run([sys.executable, f"program_{number}.py"], capture_output=True, text=True, timeout=300)
        assert finished.returncode == 0, (program, finished.stderr)

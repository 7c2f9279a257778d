import re
from pathlib import Path

from singa.engine.parts import Spec
from singa_cli.job import documentation, limits
from singa_cli.job.reference import reference
from singa_cli.job.spec import Job

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_reference_is_current():
    is_current = (DOCS / "reference.md").read_text(encoding="utf-8") == reference()
    assert is_current, "Run: python -m singa_cli.job.reference"


def test_every_part_and_key_is_described():
    parts = [member for family in documentation.families().values() for member in family.members.values()]
    specs: list[type[Spec]] = [Job, *(part for part in parts if part.__module__.startswith("singa."))]
    assert [spec.__name__ for spec in specs[1:] if not documentation.summary_of(spec)] == []
    keys = [(spec.__name__, key) for spec in specs for key in documentation.keys_with_help(spec)]
    assert [f"{owner}.{key.name}" for owner, key in keys if not key.description] == []


def test_the_parts_that_architecture_shows_are_whole_and_current():
    page = (DOCS / "architecture.md").read_text(encoding="utf-8")
    shown = re.findall(r"^An? \w+, in `(.*?)`.*?```python\n(.*?)```", page, re.MULTILINE | re.DOTALL)
    assert len(shown) == 3
    for file, declaration in shown:
        assert f"\n{declaration}\n\n" in (DOCS.parent / file).read_text(encoding="utf-8") + "\n\n", file


def test_the_stated_limits_are_the_real_ones():
    page = (DOCS / "jobs.md").read_text(encoding="utf-8")
    for limit in (limits.VALUES, limits.NESTING, limits.FILES, limits.LAYERS):
        assert f"| {limit:,} |" in page
    assert f"| {limits.BYTES // 2**20} MiB |" in page

"""Prints one end of an extra's ranges as exact requirements: `cuda_requirements.py cuda12 oldest`."""

import re
import sys
import tomllib
from pathlib import Path

extra, end = sys.argv[1:]
project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["optional-dependencies"][extra]:
    print(re.sub(r">=([\d.]+),<=([\d.]+)", {"oldest": r"==\1", "newest": r"==\2"}[end], requirement))

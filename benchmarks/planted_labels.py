"""How many of 20 planted wrong labels `singa doubts` has among its first 30.

python benchmarks/planted_labels.py CLASS_FOLDERS [TRIALS]
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PLANTED, LOOKED_AT = 20, 30


def singa(folder, *arguments):
    command = [sys.executable, "-m", "singa_cli", *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


for seed in range(int(sys.argv[2]) if sys.argv[2:] else 3):
    with tempfile.TemporaryDirectory() as folder:
        photos, draws = Path(shutil.copytree(sys.argv[1], Path(folder, "photos"))), random.Random(seed)
        moved = draws.sample(sorted(photos.glob("*/*")), PLANTED)
        for path in moved:
            path.rename(draws.choice(sorted({*photos.iterdir()} - {path.parent})) / path.name)
        singa(folder, "init", "photos")
        first = singa(folder, "doubts", singa(folder, "train", "photos.yaml")["run"])[:LOOKED_AT]
        found = {Path(doubt["input"]).name for doubt in first} & {path.name for path in moved}
        print(f"seed {seed}: {len(found)} of {PLANTED}")

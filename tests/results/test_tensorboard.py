"""TensorBoard events, read back from the files."""

import json
import struct
import subprocess
import sys
from importlib.util import find_spec

import pytest

from singa.engine.errors import UserError
from singa_cli.store.folder import RunFolder
from singa_cli.training.events import Logged
from singa_cli.training.tensorboard import tensorboard_observer

# The library's own import would load PyTorch, if that is installed.
needs_library = pytest.mark.skipif(not find_spec("tensorboardX"), reason="no tensorboardX")


def log(folder, first_step, entries, kept=0, wanted=None):
    """As a run does: it cuts the log back to its snapshot, then writes each line and tells of it."""
    lines = folder.metrics.read_text().splitlines()[:kept] if kept else []
    with tensorboard_observer(folder, wanted, first_step) as observer:
        for step, split, loss in entries:
            lines.append(json.dumps(entry := {"step": step, "epoch": step / 10, "split": split, "loss": loss}))
            with folder.metrics.open("r+" if folder.metrics.exists() else "w") as file:
                file.write("\n".join(lines) + "\n")
                file.truncate()
            observer(Logged(entry))


def points(folder):
    from tensorboardX.proto.event_pb2 import Event

    for path in sorted(folder.tensorboard.iterdir()):
        content = path.read_bytes()
        while content:
            (length,) = struct.unpack_from("<Q", content)
            event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
            yield from ((event.step, value.tag, value.simple_value) for value in event.summary.value)


@needs_library
def test_a_resumed_run_has_each_point_once(tmp_path):
    folder = RunFolder(tmp_path)
    log(folder, 0, [(10, "train", 3), (10, "test", 9), (20, "train", 9)])
    assert list(points(folder)) == [(10, "loss/train", 3), (10, "loss/test", 9), (20, "loss/train", 9)]
    log(folder, 10, [(10, "test", 4), (20, "train", 2), (30, "train", 1)], kept=1)
    expected = [(10, "loss/train", 3), (10, "loss/test", 4), (20, "loss/train", 2), (30, "loss/train", 1)]
    assert list(points(folder)) == expected


@needs_library
def test_a_failure_to_write_does_not_stop_the_run(tmp_path, caplog):
    folder = RunFolder(tmp_path)
    folder.tensorboard.write_text("in the way")
    log(folder, 0, [(10, "train", 3)])
    assert "TensorBoard events are not being written" in caplog.text


@needs_library
def test_pytorch_is_not_loaded_and_stays_importable(tmp_path):
    (tmp_path / "torch.py").write_text("print('loaded', end=' ')")
    script = "from singa_cli.training.tensorboard import _import_library as load; load();"
    script += "print('first', end=' '); import torch"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=100)
    assert done.stdout == "first loaded ", done.stderr


def test_the_switch(tmp_path, monkeypatch):
    folder = RunFolder(tmp_path)
    log(folder, 0, [(10, "train", 3)], wanted=False)
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    log(folder, 0, [(10, "train", 3)])
    with pytest.raises(UserError, match=r'pip install ".\[tensorboard\]"'):
        log(folder, 0, [], wanted=True)
    assert not folder.tensorboard.exists()

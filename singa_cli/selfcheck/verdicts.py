"""What earlier trials found, kept for as long as the device, its libraries and our code stay the same."""

import functools
import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import singa.engine
from singa.engine.devices.base import Device, DeviceOptions
from singa.engine.memos import Memo
from singa_cli.selfcheck.trials import Outcome


@functools.cache
def _engine_digest() -> str:
    """Stands for our version, and also tells a checkout's edits apart."""
    files, digest = [*Path(singa.engine.__file__).parent.rglob("*"), *Path(__file__).parent.iterdir()], hashlib.sha256()
    for path in sorted(path for path in files if path.suffix in (".py", ".cl", ".h")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _memo(device: Device, options: DeviceOptions) -> Memo:
    key = [_engine_digest(), device.setup, device.serial, options.precision, options.deterministic]
    return Memo("checks", hashlib.sha256(json.dumps([*key, sorted(options.disabled)]).encode()).hexdigest()[:40])


def recall(device: Device, options: DeviceOptions) -> Outcome | None:
    with suppress(ValueError, TypeError, KeyError):
        return Outcome.from_fields(json.loads(_memo(device, options).read()))
    return None


def remember(device: Device, options: DeviceOptions, outcome: Outcome) -> None:
    """An error only wipes out the earlier verdict, so that the next run tries again."""
    is_final = outcome.fault is None or outcome.fault.is_lasting
    _memo(device, options).write(json.dumps(asdict(outcome)).encode() if is_final else b"")

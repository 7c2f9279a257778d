"""Trials side by side, in a process for each core or GPU."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from dataclasses import replace
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from singa.engine.devices import parse_device, report_devices
from singa.engine.errors import SingaError
from singa.engine.home import thread_count
from singa_cli.actions.sweep.study import Study
from singa_cli.actions.sweep.trials import Plan, run_trials
from singa_cli.job import plugins
from singa_cli.training.compiled_job import CompiledJob
from singa_cli.training.job_data import KeptData

_BYTES_A_PROCESS = 2**28
_TRIALS_A_PROCESS = 4
"""With fewer, too many are drawn before any result is known, and the last leave cores idle."""


def devices_for(compiled: CompiledJob, trials: int, count: int | None) -> list[str]:
    """One for each process. Separate trials use cores better than one trial's threads do."""
    device = compiled.device
    kind = parse_device(device.name)[0]
    if kind in ("cpu", "reference"):
        room = device.available_bytes() // (4 * compiled.memory_bytes + _BYTES_A_PROCESS)
        usual = min(thread_count() if sys.platform == "linux" else 1, room, trials // _TRIALS_A_PROCESS)
        return [kind] * (count or max(1, usual))
    is_chosen = parse_device(compiled.job.device)[1] is not None or kind != "cuda"
    names = [device.name] if is_chosen else [one.name for one in report_devices(kind) if one.usable]
    return [names[place % len(names)] for place in range(count or min(len(names), trials))]


def run_side_by_side(plan: Plan, study: Study, devices: list[str]) -> None:
    """A trial that takes its process with it is recorded. Any other that is left over can be claimed again."""
    forks, threads = sys.platform == "linux" and devices[0] in ("cpu", "reference"), thread_count() // len(devices)
    running: dict[BaseProcess, str] = {}

    def start(device: str) -> None:
        own = replace(plan, loaded=plan.loaded.with_settings({"device": device})) if len(set(devices)) > 1 else plan
        # A fork shares the data that was read, but a GPU's driver does not survive one.
        given = own if forks else pickle.dumps(replace(own, kept=KeptData()))
        kind = multiprocessing.context.ForkProcess if forks else multiprocessing.context.SpawnProcess
        process = kind(target=_work, args=(given, plugins.loaded_files(), max(1, threads)))
        process.start()
        running[process] = device

    try:
        for device in devices:
            start(device)
        while running:
            ended = wait([process.sentinel for process in running])
            for process in [process for process in running if process.sentinel in ended]:
                process.join()
                device, status = running.pop(process), process.exitcode or 0
                if status < 0 and status not in (-signal.SIGINT, -signal.SIGTERM):
                    reason = f"Its process ended with {signal.Signals(-status).name}, perhaps for want of memory."
                    if study.blame(process.pid or 0, reason):
                        plan.tell(f"A trial failed. {reason}")
                        start(device)
    finally:
        for process in running:
            process.terminate()
        for process in running:
            process.join()


def _work(given: Plan | bytes, files: list[Path], threads: int) -> None:
    os.environ["SINGA_THREADS"] = str(threads)
    threading.Thread(target=_follow_parent, daemon=True).start()
    for file in files:
        plugins.load_file(file)
    plugins.load_installed()
    plan: Plan = pickle.loads(given) if isinstance(given, bytes) else given
    # The parent takes up what is left, and then tells of any error itself.
    try:
        run_trials(plan, plan.study())
    except (SingaError, OSError, KeyboardInterrupt):
        sys.exit(1)


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)

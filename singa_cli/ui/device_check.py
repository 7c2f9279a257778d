"""What `singa devices --check` prints: text for a bug report, a line as each rung ends, or one JSON document."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from singa.engine.devices import open_device
from singa.engine.devices.base import DeviceOptions, DeviceReport
from singa_cli import __version__
from singa_cli.selfcheck.full_check import check_device
from singa_cli.selfcheck.ladder import PLAIN, Rung
from singa_cli.ui import terminal


def check_devices(reports: Sequence[DeviceReport], as_json: bool) -> bool:
    """Whether every rung of every usable device passed."""

    def say(text: str) -> None:
        if not as_json:
            terminal.print_text(text)
            sys.stdout.flush()

    say(f"singa {__version__}, Python {platform.python_version()}, NumPy {np.__version__}, {platform.platform()}")
    results = []
    for report in (report for report in reports if report.name != "reference"):
        result: dict[str, Any] = asdict(report) | {"passed": None, "rungs": []}
        results.append(result)
        if not report.usable:
            say(f"\n{report.name}: not usable. {' '.join(report.detail.split())}")
            continue
        device, rungs = open_device(report.name, DeviceOptions()), []
        say(f"\n{device.name}: {device.setup}")
        for rung in check_device(device):
            rungs.append(rung)
            say(f"  {rung.name:<17} {_verdict(rung)}")
        rows = _rows(rungs, device.precisions[1:])
        result |= {"detail": device.setup, "passed": all(row["passed"] for row in rows), "rungs": rows}
        say("\n".join(_ending(device.name, rungs, rows)))
    if as_json:
        terminal.print_json(results)
    return all(result["passed"] is not False for result in results)


def _verdict(rung: Rung) -> str:
    outcome = rung.outcome
    if outcome.fault:
        return f"FAILS at {outcome.fault}"
    return f"passes  {outcome.nodes:>3} nodes, worst error {outcome.worst_error:.1e}"


def _rows(rungs: Sequence[Rung], other_precisions: Sequence[str]) -> list[dict[str, Any]]:
    """A gain is over the rung that this one was added to."""
    rows, below = [], None
    for rung in rungs:
        fault, seconds = rung.outcome.fault, rung.outcome.step_seconds
        rows.append(
            {
                "name": rung.name,
                "passed": fault is None,
                "node": fault and fault.where,
                "problem": fault and fault.problem,
                "worst_error": rung.outcome.worst_error,
                "step_ms": seconds and 1000 * seconds,
                "gain": seconds and below and below / seconds,
            }
        )
        below = below if fault or rung.name in other_precisions else seconds
    return rows


def _ending(device: str, rungs: Sequence[Rung], rows: Sequence[dict[str, Any]]) -> list[str]:
    lines = [f"  Time of a step, with {rungs[0].outcome.timed_step}:"] if rows[0]["passed"] else []
    for row in (row for row in rows if row["passed"]):
        gain = f"  {row['gain']:5.2f} times as fast" if row["gain"] else ""
        lines.append(f"  {row['name']:<17} {row['step_ms']:9.3f} ms{gain}")
    first = next((row for row in rows if not row["passed"]), None)
    if first is None:
        return [*lines, f"  {device} passes."]
    place = "in plain mode" if first["name"] == PLAIN else f"on the rung {first['name']}"
    return [*lines, f"  {device} first fails {place}, at {first['node']}."]

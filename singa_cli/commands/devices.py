"""`singa devices`."""

import click

from singa_cli import terminal
from singa_cli.options import json_option


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show the devices that can train here, and what the others lack."""
    from dataclasses import asdict

    from singa.engine.devices import report_devices

    reports = report_devices()
    if as_json:
        terminal.print_json([asdict(report) for report in reports])
    else:
        rows = [(report.name, "yes" if report.usable else "no", " ".join(report.detail.split())) for report in reports]
        terminal.print_table(("Device", "Usable", "Detail"), rows)

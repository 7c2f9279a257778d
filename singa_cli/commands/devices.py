"""`singa devices`."""

import click

from singa_cli.commands._options import device_option, json_option
from singa_cli.ui import terminal


@click.command()
@click.option("--check", is_flag=True, help="Compare each device with the reference, one optimisation at a time.")
@device_option
@json_option
def command(check: bool, device: str | None, as_json: bool) -> int:
    """Show the devices that can train here, and what the others lack."""
    from dataclasses import asdict

    from singa.engine.devices import report_devices

    reports = report_devices(device)
    if check:
        from singa_cli.ui.device_check import check_devices

        return 0 if check_devices(reports, as_json) else 1
    if as_json:
        terminal.print_json([asdict(report) for report in reports])
    else:
        rows = [(report.name, "yes" if report.usable else "no", " ".join(report.detail.split())) for report in reports]
        terminal.print_table(("Device", "Usable", "Detail"), rows)
    return 0

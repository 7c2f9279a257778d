"""`singa schema`."""

import click

from singa_cli.commands._options import plugin_option
from singa_cli.ui import terminal


@click.command()
@plugin_option
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: the schema is JSON.")
def command() -> None:
    """Print the JSON schema of job files, for editors.

    \b
    Save it as singa.schema.json, and start each job with this line:
    # yaml-language-server: $schema=singa.schema.json
    """
    from singa_cli.job import plugins
    from singa_cli.job.schema import job_schema

    plugins.load_installed()
    terminal.print_json(job_schema())

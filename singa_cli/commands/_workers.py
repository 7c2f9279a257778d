"""The commands that several workers can run together."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import click

from singa.engine.errors import SingaError, UserError
from singa_cli.cluster.launchers import launched_local_rank, launched_size

workers_option = click.option(
    "--workers", metavar="N", type=click.IntRange(1, 1024), help="Share each batch between N processes on this machine."
)


class WorkersCommand(click.Command):
    """Under a launcher, every process runs the command, and only the first is heard."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if launched_size() == 1:
            return super().parse_args(ctx, args)
        try:
            return super().parse_args(ctx, args)
        except (click.ClickException, SingaError) as error:
            with _together():
                raise UserError(error.format_message()) if isinstance(error, click.ClickException) else error from None

    def invoke(self, ctx: click.Context) -> Any:
        if launched_size() == 1:
            return super().invoke(ctx)
        with _together():
            status = super().invoke(ctx)
            sys.stdout.flush()
        return status


@contextmanager
def _together() -> Iterator[None]:
    from singa.engine.cluster.failures import Failure
    from singa_cli.cluster.membership import joined

    is_heard = launched_local_rank() == 0  # Until the workers have joined, a machine may be alone with its problem.
    try:
        with joined() as workers, ExitStack() as stack:
            is_heard = workers.leads
            if not is_heard:
                nowhere = stack.enter_context(Path(os.devnull).open("w", errors="replace"))
                stack.enter_context(redirect_stdout(nowhere))
                stack.enter_context(redirect_stderr(nowhere))
            yield
    except SingaError as error:
        if is_heard:
            raise
        raise click.exceptions.Exit(Failure.of(error).status) from None

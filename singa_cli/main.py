"""The `singa` command: finds the subcommand, and turns errors into one message and an exit status."""

import functools
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from singa.engine.errors import SingaError, UserError, suggest
from singa_cli import __version__, commands
from singa_cli.commands import _startup
from singa_cli.ui import terminal

_FAILED = 1
_MISTAKE = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    """Each module in `singa_cli.commands` holds a `command`, and is imported only when it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_command_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _command_modules().get(cmd_name)
        if module is None:
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{module}").command
        command.name = cmd_name
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, known = args[0], self.list_commands(ctx)
        if name not in known and not name.startswith("-") and not ctx.resilient_parsing:
            advice = suggest(name, known) or f" The commands are {', '.join(known)}."
            ctx.fail(f"There is no command '{name}'.{advice}")
        return super().resolve_command(ctx, args)


@functools.cache
def _command_modules() -> dict[str, str]:
    """A command that is a Python keyword lives in a module with a trailing underscore."""
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    return {name.removesuffix("_"): name for name in names if not name.startswith("_")}


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="singa %(version)s")
@click.pass_context
def group(context: click.Context) -> None:
    """Train neural nets from a YAML job. To begin: singa train quickstart"""
    from singa_cli.ui.notices import showing_logs  # Here, so that `singa --help` does not wait for logging.

    context.with_resource(showing_logs())
    if context.invoked_subcommand not in ("train", "benchmark"):  # They have workers to stop, and a run to save.
        context.with_resource(_startup.unwinding_on_signals())


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command line, and returns its exit status."""
    _startup.set_environment()
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed, as by >&-.
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except BrokenPipeError:
        return _FAILED
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python flushes once more as it exits, and would complain again of a closed pipe or a full disk."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(arguments: Sequence[str] | None) -> int:
    try:
        status = group.main(arguments, prog_name="singa", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.ClickException as error:
        return _fail(_describe_usage(error), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        terminal.notice("Interrupted.")
        return _INTERRUPTED
    except SingaError as error:
        return _fail(_describe(error), _MISTAKE if isinstance(error, UserError) else _FAILED)
    except MemoryError as error:
        return _fail(f"Out of memory. {error}".rstrip() + "\nA smaller batch or a smaller net needs less.", _FAILED)
    except BrokenPipeError:
        raise
    except OSError as error:
        return _fail(_describe_system_error(error), _FAILED)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    terminal.notice(message, label="Error", style="bold red")
    return status


def _describe(error: SingaError) -> str:
    """Several mistakes each get a line that starts with its file, where an editor can follow it."""
    several = isinstance(error, UserError) and len(error.errors) > 1
    return f"There are several mistakes.\n{error}" if several else str(error)


def _describe_usage(error: click.ClickException) -> str:
    context = error.ctx if isinstance(error, click.UsageError) else None
    if context is None:
        return error.format_message()
    takes_keys = any(parameter.name == "overrides" for parameter in context.command.params)
    is_key = takes_keys and isinstance(error, click.NoSuchOption) and not error.possibilities
    advice = " To change a key of the job, write KEY=VALUE, such as train.epochs=5." if is_key else ""
    return f"{error.format_message()}{advice}\nSee `{context.command_path} --help`."


def _describe_system_error(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}."

"""`singa import`."""

import shlex
from pathlib import Path

import click

from singa.engine.errors import UserError
from singa_cli.commands._options import json_option, path_type
from singa_cli.ui import terminal

_KINDS = {"snapshot": "a Snapshot", "save_states": "a save_states archive", "checkpoint": "a checkpoint of SINGA 0.3"}


@click.command()
@click.argument("file", type=path_type)
@click.argument("output", type=path_type)
@json_option
def command(file: Path, output: Path, as_json: bool) -> None:
    """Convert a file of Apache SINGA's.

    A job.conf of SINGA 0.3 becomes a job (OUTPUT.yaml). A Snapshot, a save_states zip or a checkpoint becomes
    OUTPUT.safetensors under the same names, for a job's net.weights. Pickles are refused.
    """
    from singa.engine.formats.singa.weights import data_file, kind_of_weights
    from singa_cli.job.files import JOB_ENDINGS

    file = data_file(file)
    if not file.is_file():
        raise UserError(f"{file} is not a file. Give one file." if file.exists() else f"There is no file {file}.")
    kind, wants_job = kind_of_weights(file), output.suffix.lower() in JOB_ENDINGS
    if kind and output.suffix.lower() != ".safetensors":
        raise UserError(f"{file} holds weights. End the output's name in .safetensors.")
    if wants_job or (kind is None and file.suffix.lower() == ".conf"):
        _import_job(file, output, as_json)
    else:
        _import_weights(file, output, as_json)


def _import_job(file: Path, output: Path, as_json: bool) -> None:
    from singa_cli.actions.convert.job import convert
    from singa_cli.store.outputs import require_new_job, write_job

    require_new_job(output)
    conversion = convert(file, output.parent)
    write_job(output, conversion.text)
    for note in conversion.notes:
        terminal.notice(note)
    if as_json:
        facts = {"parameters": conversion.parameters, "notes": conversion.notes}
        terminal.print_json({"output": output, "kind": "job", **facts})
    else:
        size, quoted = f"{conversion.parameters:,} parameters", shlex.quote(str(output))
        terminal.print_text(f"Wrote {output}: a net of {size}. Next: singa train {quoted}")


def _import_weights(file: Path, output: Path, as_json: bool) -> None:
    from singa.engine.files import replacing
    from singa.engine.formats.singa.tensor_names import warn_of_lost_shortcuts
    from singa.engine.formats.singa.weights import read_singa_weights
    from singa_cli.store.outputs import prepare_output

    weights = read_singa_weights(file)
    prepare_output(output, {"the input": [file]})
    warn_of_lost_shortcuts(weights.tensors, str(file))
    with replacing(output) as imported:
        imported.write(weights.to_bytes())
    tensors = [{"name": name, "shape": one.shape, "type": one.dtype.name} for name, one in weights.tensors.items()]
    if as_json:
        terminal.print_json({"output": output, "kind": weights.kind, "tensors": tensors})
    else:
        terminal.print_table(["tensor", "shape", "type"], [list(tensor.values()) for tensor in tensors])
        terminal.print_text(f"Wrote {output} from {_KINDS[weights.kind]}. Give it to a job as net.weights.")

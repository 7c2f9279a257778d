"""An ONNX file as it stands, from its own inputs to its own outputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from singa.datasets.sources.arrays.archive import open_archive
from singa.engine.arrays import Array, Weights
from singa.engine.errors import UserError
from singa_cli.job.loader import load_job
from singa_cli.job.spec import Job
from singa_cli.training.compiled_job import device_for

if TYPE_CHECKING:
    from singa.engine.formats.onnx.imported.program import Program
    from singa.engine.formats.onnx.imported.runner import Run
    from singa_cli.store.onnx_model import OnnxModel

USUAL_ROWS = 32


def plain_job(overrides: Sequence[str] = (), device: str | None = None) -> Job:
    """For its device and the sizes that a file leaves open. It has the file's float32, unless it is told otherwise."""
    return load_job(
        {"data": {"source": "none"}, "net": {"model": "mlp"}, "precision": "float32"}, overrides, device
    ).job


def plain_outputs(model: "OnnxModel", files: Sequence[str], device: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place and outputs."""
    from singa.engine.formats.onnx.imported.runner import Runner

    runner = Runner(*model.whole(), device_for(plain_job(device=device)))
    for file in files:
        with open_archive(Path(file)) as archive:
            arrays: dict[str, Array] = {port.name: archive.read(port.name) for port in runner.program.inputs}
        try:
            for row, outputs in enumerate(runner.rows(arrays)):
                yield f"{file}:{row}", {name: array.tolist() for name, array in outputs.items()}
        except UserError as error:
            raise UserError(f"{model.location} cannot run on {file}. {error}") from error


def planned(model: "OnnxModel", job: Job) -> "tuple[Run, Program, Weights]":
    """For a batch of the usual sizes."""
    from singa.engine.formats.onnx.imported.runner import Run
    from singa_cli.store.onnx_model import usual_shape

    program, weights = model.whole()
    with model.blaming():
        shapes = {port.name: usual_shape(port, job.data) for port in program.inputs}
        rows = next((port.rows or 1 for port in program.inputs), 1)
        return Run(program, shapes, -(-(job.data.batch_size or USUAL_ROWS) // rows), device_for(job)), program, weights

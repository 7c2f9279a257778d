"""`singa export` from start to end."""

import json
import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from singa.datasets.sources.base import TABLE_ENDINGS
from singa.datasets.sources.choice import PICTURE_ENDINGS
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.errors import UserError, import_extra
from singa.engine.files import replacing
from singa.engine.formats.singa.snapshot import snapshot_files, write_snapshot
from singa.engine.formats.tensors import to_safetensors
from singa.engine.nn.net import is_onnx
from singa.engine.parts import describe
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor, logits
from singa_cli import __version__
from singa_cli.job.files import JOB_ENDINGS
from singa_cli.store.hub_folder import write_hub_folder
from singa_cli.store.outputs import prepare_output
from singa_cli.store.weights import EXPORTED_KEY
from singa_cli.training.drawing import drawing_setup
from singa_cli.training.trained_net import TrainedNet, require_weights

logger = logging.getLogger(__name__)

_FORMAT_BY_ENDING = {".onnx": "onnx", ".safetensors": "safetensors", ".bin": "singa"}


@dataclass(frozen=True)
class ExportResult:
    snapshot: Path
    format: str
    files: list[Path]
    bytes: int
    difference: float | None
    """The largest between onnxruntime's answers and ours. `None` if they were not compared."""


def export(snapshot: Path, output: Path, format_name: str | None = None) -> ExportResult:
    """Without a format, the output's ending decides."""
    format_name = _choose_format(output, format_name)
    if format_name == "onnx":
        import_extra("onnx", "onnx", "Exporting to ONNX")
    trained = TrainedNet.open(snapshot)
    if format_name == "hub" or (
        format_name is None and trained.job.net.pretrained and not is_onnx(trained.job.net.pretrained)
    ):
        files = write_hub_folder(output, trained.metadata.preprocessing, trained.weights, trained.job.net.lora)
        return ExportResult(trained.path, "hub", files, sum(file.stat().st_size for file in files), None)
    if format_name is None:
        raise _no_format(output)
    files = snapshot_files(output) if format_name == "singa" and output.name else [output]
    for path in files:
        prepare_output(path, trained.own_files())
        if path.exists() and path.suffix.lower() in (*JOB_ENDINGS, *PICTURE_ENDINGS, *TABLE_ENDINGS, ".npz"):
            raise UserError(f"{path} is a job or data by its name, and must not be overwritten. Choose another name.")
    job = trained.job
    makes_samples = format_name == "onnx" and not trained.metadata.preprocessing.targets[0].has_answers
    setup = (drawing_setup(trained.setup) if makes_samples else None) or trained.setup
    inference = Inference(setup, job.evaluation, 1, wanted=logits)
    require_weights(trained.path, trained.weights, inference.net.parameters)
    weights = {parameter.name: trained.weights[parameter.name] for parameter in inference.net.parameters}

    difference = None
    if format_name == "onnx":
        difference = _write_onnx(output, trained, inference)
    elif format_name == "safetensors":
        with replacing(output) as file:
            file.write(
                to_safetensors(
                    weights, {"format": "pt", EXPORTED_KEY: json.dumps(describe(trained.metadata.preprocessing))}
                )
            )
    else:
        write_snapshot(output, weights)
    return ExportResult(trained.path, format_name, files, sum(file.stat().st_size for file in files), difference)


def _choose_format(output: Path, chosen: str | None) -> str | None:
    """`None` for a name without an ending, which may be a hub folder's."""
    implied = _FORMAT_BY_ENDING.get(output.suffix.lower())
    name = chosen or implied
    if name is None and output.suffix:
        raise _no_format(output)
    if implied not in (None, "singa", name):  # Files of every kind are called .bin.
        raise UserError(f"{output} is named as {implied}, but --format says {name}. Change one of them.")
    return name


def _no_format(output: Path) -> UserError:
    return UserError(
        f"{output} does not say which format to write. End it in .onnx, .safetensors or .bin (Apache SINGA's), "
        "or give --format."
    )


def _write_onnx(output: Path, trained: TrainedNet, inference: Inference) -> float | None:
    from singa.engine.formats.onnx.model import onnx_model
    from singa_cli.store.onnx_model import own_facts

    difference = None
    model = onnx_model(
        inference.setup,
        trained.job.evaluation,
        trained.weights,
        __version__,
        own_facts(trained.job, trained.metadata.preprocessing),
    )
    if find_spec("onnxruntime"):
        import_extra("onnxruntime", "onnx", "Checking the export")
        from singa.engine.formats.onnx.runtime import check_model

        predictor = Predictor(InferencePlan(inference, ReferenceDevice()))
        predictor.load(trained.weights)
        difference = check_model(model, predictor)
    else:
        logger.info("The export is not checked, as onnxruntime is not installed.")
    with replacing(output) as file:
        file.write(model)
    return difference

"""Running an exported model in onnxruntime, beside our own engine."""

import numpy as np
import onnxruntime

from singa.engine.errors import RunError
from singa.engine.formats.onnx.model import INPUT
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.predictor import Predictor, scores

TOLERANCE = 1e-4
SAMPLES = 2
_USUAL_OUTPUT = 10


def check_model(model: bytes, predictor: Predictor, data: Preprocessing) -> float:
    """The largest difference on made-up samples: in probability, or in standard deviations of a value."""
    scale, shift = data.scale_and_shift()
    samples = (np.random.default_rng(0).standard_normal((SAMPLES, *data.stored_shape)) - shift) / scale
    samples = (samples.clip(0, 255) if data.stored_type == "uint8" else samples).astype(data.stored_type)
    outputs = np.concatenate([predictor.outputs(sample[None]) for sample in samples])
    if not np.isfinite(outputs).all():
        raise RunError("The net's outputs are not finite, so its export cannot be checked. Nothing was written.")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It would print its errors as well as raise them.
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        (theirs,) = session.run(None, {INPUT: np.ascontiguousarray(np.moveaxis(samples, -1, 1), np.float32)})
    except Exception as error:  # Its errors have no common base.
        raise RunError(f"onnxruntime cannot run the export, so nothing was written: {error}") from error

    differences = np.abs(theirs - scores(outputs, data)) / np.array(data.target_std)
    # Rounding grows with the outputs, which can be huge for samples so unlike the training data.
    allowed = TOLERANCE * max(1, np.abs(outputs).max() / _USUAL_OUTPUT)
    # A value that is large beside its spread is only as exact as float32 can hold it.
    coarseness = np.spacing(np.abs(theirs)) / np.array(data.target_std)
    if not (differences <= allowed + coarseness).all():
        raise RunError(f"The export's answers differ from singa's by {differences.max():.2g}, so nothing was written.")
    return float(differences.max())

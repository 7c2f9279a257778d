"""Running an exported model in onnxruntime, beside our own engine."""

import numpy as np
import onnxruntime

from singa.engine.arrays import Array, channels_first
from singa.engine.errors import RunError
from singa.engine.formats.onnx.model import input_names
from singa.engine.nn.ends import NetTarget
from singa.engine.trainer.predictor import Predictor

TOLERANCE = 1e-4
SAMPLES = 2
_USUAL_OUTPUT = 10


def check_model(model: bytes, predictor: Predictor) -> float:
    """The largest difference on made-up samples: in probability, or in standard deviations of a value.

    The predictor and onnxruntime each take them one at a time, which is not how the export was traced.
    """
    setup = predictor.planned.inference.setup
    names, samples = input_names(setup), {one.name: one.example(SAMPLES) for one in setup.inputs}
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It would print its errors as well as raise them.
    singles = [{name: array[place : place + 1] for name, array in samples.items()} for place in range(SAMPLES)]
    ours = [outputs for single in singles for outputs in predictor.outputs(single)]
    if not all(np.isfinite(outputs).all() for outputs in ours):
        raise RunError("The net's outputs are not finite, so its export cannot be checked. Nothing was written.")
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        given: dict[str, Array] = {}
        for one in setup.inputs:
            given |= one.raw_example(SAMPLES) or {
                names[one.name]: _as_users_give(samples[one.name], one is setup.tokens)
            }
        feeds = [{name: array[place : place + 1] for name, array in given.items()} for place in range(SAMPLES)]
        theirs = [scores for feed in feeds for scores in session.run(None, feed)]
    except Exception as error:  # Its errors have no common base.
        raise RunError(f"onnxruntime cannot run the export, so nothing was written: {error}") from error
    targets = [head.target for head in setup.heads] * SAMPLES
    return max(_difference(*each) for each in zip(targets, ours, theirs, strict=True))


def _as_users_give(samples: Array, are_tokens: bool) -> Array:
    order = channels_first(tuple(range(1, samples.ndim)))
    return np.ascontiguousarray(samples.transpose(0, *order), np.int64 if are_tokens else np.float32)


def _difference(target: NetTarget, outputs: Array, theirs: Array) -> float:
    differences = np.abs(theirs - target.scores(outputs)) / target.units
    # Rounding grows with the outputs, which can be huge for samples so unlike the training data.
    allowed = TOLERANCE * max(1, np.abs(outputs).max() / _USUAL_OUTPUT)
    # A value that is large beside its spread is only as exact as float32 can hold it.
    coarseness = np.spacing(np.abs(theirs)) / target.units
    if not (differences <= allowed + coarseness).all():
        raise RunError(f"The export's answers differ from singa's by {differences.max():.2g}, so nothing was written.")
    return float(differences.max())

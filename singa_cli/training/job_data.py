"""Opening a job's data in the way that its weights and its net need."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from singa.datasets.augment.mixes import Mixing
from singa.datasets.inputs.columns import Columns
from singa.datasets.inputs.features import Category
from singa.datasets.pipeline.dataset import Dataset, open_dataset
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.sources.builtin import Progress
from singa.datasets.targets import Target
from singa.engine.devices.base import Device
from singa.engine.errors import UserError
from singa.engine.text import quoted
from singa.engine.trainer.evaluation import evaluate, evaluate_answer
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor
from singa.engine.trainer.spec import EvaluationSpec
from singa_cli.job.spec import Job
from singa_cli.store.pretrained import pretrained_model
from singa_cli.store.weights import GivenWeights
from singa_cli.training.compiled_job import data_spec, require_validation, setup_of
from singa_cli.training.first_weights import unwrapped

logger = logging.getLogger(__name__)

TRIED_SAMPLES, TRIED_AT_ONCE = 128, 16


class KeptData:
    """The data that was read last, for jobs that differ only in how they learn from it."""

    def __init__(self) -> None:
        self._key: object = None
        self._dataset: Dataset | None = None

    def get(self, job: Job, known: Preprocessing | None, read: Callable[[], Dataset]) -> Dataset:
        net, spec = job.net, data_spec(job).model_copy(update={"batch_size": None})
        key = spec, net.weights, net.pretrained, net.reads_tokens
        if self._dataset is None or key != self._key:
            if known:
                return read()
            self._dataset = None  # So that only one copy is in memory.
            self._key, self._dataset = key, read()
        return replace(self._dataset, preprocessing=known) if known else self._dataset


def open_job_data(
    job: Job,
    known: Preprocessing | None,
    progress: Progress | None,
    device: Device | None = None,
    kept: KeptData | None = None,
) -> Dataset:
    """Bare weights are tried on `device`, if there is one."""
    weights = GivenWeights(job.net.weights) if job.net.weights and not known else None
    earlier = weights.inheritance(job.data.source) if weights else None
    model = pretrained_model(job.net.pretrained) if job.net.pretrained and not known else None
    if model and not (earlier and earlier.inputs):
        earlier = model.inheritance(job.data)
    reads_tokens = model.reads_tokens if model else job.net.reads_tokens
    read = partial(open_dataset, data_spec(job), known, progress, earlier, reads_tokens)
    dataset = kept.get(job, known, read) if kept else read()
    require_validation(job, has_validation=dataset.validation is not None)
    if known:
        return dataset
    _mind_columns(job, dataset.preprocessing)
    data = for_last_layer(job, dataset.preprocessing, earlier.targets if earlier else ())
    data = _with_threshold(job, data)
    if job.net.layer_task and job.data.normalize == "auto":
        data = data.model_copy(
            update={
                "inputs": [
                    data.inputs[0].in_unit_range(dataset.train.samples[data.inputs[0].name], dataset.train.rows),
                    *data.inputs[1:],
                ]
            }
        )
    if model:
        data = model.settled(data, job)
    if weights and not (earlier and earlier.inputs) and job.data.normalize == "auto" and not data.tokens:
        data = _for_bare_weights(job, weights, replace(dataset, preprocessing=data), device)
    if weights and earlier is None and data.split and len(dataset.splits) > 1:
        logger.info("If %s was trained on some of these samples, the figures will flatter it.", weights.location)
    return replace(dataset, preprocessing=data)


def _with_threshold(job: Job, data: Preprocessing) -> Preprocessing:
    if (threshold := job.evaluation.threshold) is None:
        return data
    targets = [target.with_threshold(0.5 if threshold == "auto" else threshold) for target in data.targets]
    if not any(target.has_threshold for target in targets):
        raise UserError("A threshold is for a target of two classes. Remove it.", ("evaluation", "threshold"))
    return data.model_copy(update={"targets": targets})


def _mind_columns(job: Job, data: Preprocessing) -> None:
    for table in (one for one in data.inputs if isinstance(one, Columns)):
        if job.net.embeds_columns and any(isinstance(one, Mixing) for one in job.data.augment):
            raise UserError("Rows whose columns are embedded cannot be mixed. Remove it.", ("data", "augment"))
        for one in () if job.net.embeds_columns and table is data.inputs[0] else table.features:
            if isinstance(one, Category) and one.flags < len(one.values):
                message = "Column %s has %s categories, and this net tells apart the %d commonest. `realmlp` takes all."
                logger.warning(message, quoted(one.column), f"{len(one.values):,}", one.flags)


def for_last_layer(job: Job, data: Preprocessing, inherited: Sequence[Target] = ()) -> Preprocessing:
    """A last relu or sigmoid acts in the targets' own units, and is not applied twice."""
    layers = job.net.layers or []
    ending = layers[-1].output_range if len(layers) > 1 else "any"
    if ending == "any":
        return data
    takes_logits = [
        (job.loss if job.loss and one.task in job.loss.tasks else one.usual_loss).takes_logits for one in data.targets
    ]
    if ending == "chances" and all(takes_logits) and layers[-1].inputs is None:
        logger.info(
            "The loss and the scores apply the last layer's %s themselves, so it is left out.", layers[-1].type_name
        )
        return data.model_copy(update={"skips_last_layer": True})
    outputs = [one.outputs for one in inherited]
    targets = [one if one.outputs in outputs else one.in_units(ending == "signed") for one in data.targets]
    return data.model_copy(update={"targets": targets})


def _for_bare_weights(job: Job, weights: GivenWeights, dataset: Dataset, device: Device | None) -> Preprocessing:
    """Nothing says how their inputs were scaled, so they are not, unless the weights themselves show otherwise."""
    scaled = dataset.preprocessing
    first, *further = scaled.inputs
    raw_inputs = scaled.model_copy(update={"inputs": [first.unscaled(), *further]})
    raw_targets = [target.in_units(keeps_scale=False) for target in scaled.targets]
    choices = [
        data.model_copy(update={"targets": targets})
        for targets in (raw_targets, scaled.targets)
        for data in (raw_inputs, scaled)
    ]
    misfits = _misfits(job, weights, dataset, choices, device) if device else None
    chosen = raw_inputs
    if misfits:
        best = min(range(len(choices)), key=misfits.__getitem__)
        chosen = choices[best if misfits[best] < min(1, misfits[0] / 2) else 0]
    if chosen.inputs[0] is first:
        logger.info(
            "%s fits standardised inputs far better than plain ones, so they are standardised.", weights.location
        )
    else:
        message = "%s does not say how its inputs were scaled, so they are not. If they were, set data.normalize."
        logger.info(message, weights.location)
    return chosen


def _misfits(
    job: Job, weights: GivenWeights, dataset: Dataset, choices: list[Preprocessing], device: Device
) -> list[float] | None:
    """Each choice's loss on some training samples, over the trivial answer's. `None` if the head is new."""
    count, misfits = len(dataset.train), list[float]()
    tried = dataset.train.part("train", np.arange(0, count, count // TRIED_SAMPLES + 1))
    rows, tensors = range(len(tried)), None
    for place, data in enumerate(choices):
        if data in choices[:place]:
            misfits.append(misfits[choices.index(data)])
            continue
        try:
            inference = Inference(
                setup_of(job, data, TRIED_AT_ONCE), EvaluationSpec(), TRIED_AT_ONCE, device.activation_type
            )
            shapes = {parameter.name: parameter.shape for parameter in inference.net.parameters}
            tensors = tensors or unwrapped(weights.read(shapes)[0], shapes)
        except UserError:  # It is told later, with all the job's other mistakes.
            return None
        if any(name not in tensors or tensors[name].shape != shape for name, shape in shapes.items()):
            return None
        predictor = Predictor(InferencePlan(inference, device, tried.targets))
        predictor.load({name: np.asarray(tensors[name], np.float32) for name in shapes})
        loss = evaluate(predictor, tried.batches(TRIED_AT_ONCE), tried.targets, rows).metrics["loss"]
        trivial = evaluate_answer(
            predictor, [one.trivial_outputs() for one in data.targets], tried.targets, tried.truths
        ).metrics["loss"]
        misfits.append(loss / trivial if trivial and math.isfinite(loss) else math.inf)
    return misfits

"""What is timed, and on samples of which shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.inputs import Tokens
from singa.datasets.preprocessing import Preprocessing, next_tokens
from singa.datasets.sources.builtin import Progress
from singa.datasets.targets import Classes
from singa.engine.arrays import channels_last
from singa.engine.errors import UserError, suggest
from singa.engine.nn.net import Model
from singa.engine.parts import describe
from singa_cli.job import plugins
from singa_cli.job.loader import LoadedJob, load_job, shipped_jobs
from singa_cli.store.folder import RunFolder
from singa_cli.store.pretrained import is_pretrained, pretrained_model
from singa_cli.training.compiled_job import (
    check_before_download,
    device_for,
)
from singa_cli.training.job_data import open_job_data
from singa_cli.training.trained_net import TrainedNet

_MODEL_FOR_DEVICE = {"cuda": "resnet50", "cpu": "resnet18-cifar"}
_USUAL_CLASSES, _USUAL_TOKENS = 10, 64


@dataclass(frozen=True)
class Subject:
    """What is timed."""

    name: str
    loaded: LoadedJob
    data: Preprocessing


def choose_subject(name: str | None, overrides: Sequence[str], progress: Progress | None, workers: int = 1) -> Subject:
    """A model gets its usual input, its usual batch for each worker, and its usual updater. A job keeps its own
    shapes and updater."""
    plugins.load_installed()
    if name is None:
        kind = device_for(_model_job(Model.member("cnn"), overrides).job).name.partition(":")[0]
        name = _MODEL_FOR_DEVICE.get(kind, "cnn")
    if is_pretrained(Path(name)) and not RunFolder(Path(name)).snapshots():
        return _pretrained(name, overrides, workers)
    if Path(name).suffix == ".safetensors" or RunFolder(Path(name)).snapshots():
        trained = TrainedNet.open(Path(name))
        job = describe(trained.job) | {"device": "auto"}
        job["data"]["batch_size"] = trained.metadata.batch_size
        return Subject(name, load_job(job, overrides), trained.metadata.preprocessing)
    if name in shipped_jobs() or (name not in Model.members and Path(name).exists()):
        loaded = load_job(name, overrides)
        with loaded.locating():
            data = check_before_download(loaded.job) or open_job_data(loaded.job, None, progress).preprocessing
        return Subject(loaded.name, loaded, data)
    try:
        model = Model.member(name)
    except ValueError:
        advice = suggest(name, [*Model.members, *shipped_jobs()]) or " `singa list` shows the models and jobs."
        raise UserError(f"There is no model, shipped job or file '{name}'.{advice}") from None
    loaded = _model_job(model, overrides, workers)
    if model.usual_vocabulary:
        length = loaded.job.data.length or model.usual_input[0]
        data = Preprocessing.plain_tokens(length, model.usual_vocabulary, model.usual_classes)
    else:
        data = Preprocessing.plain_for(loaded.job.net.task, channels_last(model.usual_input), model.usual_classes)
    return Subject(model.type_name, loaded, data)


def _pretrained(location: str, overrides: Sequence[str], workers: int) -> Subject:
    """One without a head gets a small one."""
    data = {"source": "random", "batch_size": Model.usual_batch * workers}
    loaded = load_job({"data": data, "net": {"model": location}, "updater": dict(Model.usual_updater)}, overrides)
    with loaded.locating():
        model = pretrained_model(loaded.job.net.pretrained or location)
        known = model.untrained(loaded.job)[1]
        if (tokens := known.tokens) and tokens.limit:
            length = min(loaded.job.data.length or _USUAL_TOKENS, tokens.limit)
            target = next_tokens(tokens := Tokens.of(tokens.vocabulary, length, tokens.name))
            targets = [target] if known.targets[0].has_positions else known.targets
            known = known.model_copy(update={"inputs": [tokens, *known.inputs[1:]], "targets": targets})
        if known.published and known.published.pooling:
            classes = Classes(name="y", outputs=tuple(map(str, range(_USUAL_CLASSES))))
            known = model.settled(known.model_copy(update={"targets": [classes]}), loaded.job)
    return Subject(location, loaded, known)


def _model_job(model: type[Model], overrides: Sequence[str], workers: int = 1) -> LoadedJob:
    job = {
        "data": {"source": "random", "batch_size": model.usual_batch * workers},
        "net": {"model": model.type_name},
        "updater": dict(model.usual_updater),
    }
    return load_job(job, overrides)

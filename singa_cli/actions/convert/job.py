"""A whole job.conf as YAML."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from singa.engine.arrays import Shape
from singa.engine.errors import UserError, UserErrors
from singa.engine.formats.singa.conf.chain import Wiring, wire
from singa.engine.formats.singa.conf.fields import Field
from singa.engine.formats.singa.conf.syntax import read_conf
from singa.engine.formats.singa.conf.tensors import Multipliers, convert_tensors, groups
from singa.engine.formats.singa.conf.updater import Keys, convert_updater
from singa.engine.graph.core import Graph, Value
from singa.engine.nn.net import add_net
from singa.engine.nn.parameters import Parameter
from singa.engine.text import shortened
from singa_cli.actions.convert.inputs import convert_inputs, written_path
from singa_cli.job.loader import load_job
from singa_cli.job.writer import dump

_WIDTH = 118
_MOST_CLASSES_LISTED = 20_000


@dataclass(frozen=True)
class Conversion:
    text: str
    notes: list[str]
    parameters: int


def convert(path: Path, folder: Path) -> Conversion:
    """`folder` is where the YAML will lie."""
    conf = read_conf(path)
    if not conf.block("neuralnet").fields:
        raise conf.mistake("There is no `neuralnet` with layers, so this is not a job.conf of SINGA 0.3.")
    conf.block("train_one_batch").choice("alg", {"kBP": None}, "kBP")
    wiring = wire(conf.block("neuralnet"))
    inputs = convert_inputs(wiring, folder)
    layers = [keys for _, keys in wiring.layers]
    job: Keys = {"data": inputs.keys, "net": {"layers": layers, **_weights(conf, folder)}, **_loss(wiring)}
    job |= {"updater": convert_updater(conf.block("updater")), **_run(conf)}
    classes = _classes(wiring)
    parameters = _checked(conf, wiring, job, inputs.shape, classes)
    multipliers: Multipliers = {}
    for layer, keys in wiring.layers:
        own = [parameter for parameter in parameters if parameter.name.rpartition(".")[0] == keys["name"]]
        keys.update(convert_tensors(layer, own, multipliers))
    if found := groups(multipliers, decays="weight_decay" in job["updater"]):
        job["updater"]["groups"] = found
    _checked(conf, wiring, job, inputs.shape, classes)

    title = f"'{name}', converted" if (name := shortened(conf.text("name", ""))) else "Converted"
    for name, field in conf.unread():
        field.note(f"`{shortened(name.removeprefix('neuralnet.'))}` is left out: it has no counterpart.")
    notes = conf.notes.listed()
    text = _comments([f"{title} from {path.name}." + " What differs:" * bool(notes), *notes]) + _yaml(job, classes)
    return Conversion(text, notes, sum(parameter.value.size for parameter in parameters if parameter.learned))


def _weights(conf: Field, folder: Path) -> Keys:
    paths = conf.every("checkpoint_path")
    if len(paths) > 1:
        conf.leave_out("`net.weights` takes one file.", "checkpoint_path")
    return {"weights": written_path(conf, "checkpoint_path", folder)} if len(paths) == 1 else {}


def _loss(wiring: Wiring) -> Keys:
    ranks = sorted({layer.block("softmaxloss_conf").integer("topk", 1) for layer in wiring.losses} - {1})
    metrics = ["accuracy", *({"type": "top_k", "k": rank} for rank in ranks)]
    return {"loss": "softmax_cross_entropy", "metrics": metrics}


def _run(conf: Field) -> Keys:
    keys: Keys = {"train": {"steps": conf.integer("train_steps")}}
    for block, name in (("snapshot", "checkpoint_freq"), ("log", "disp_freq")):
        if every := conf.integer(name, 0):
            keys[block] = {"every_steps": every}
    timing = [f"{phase}_{key}" for phase in ("test", "validate") for key in ("steps", "freq", "after")]
    conf.leave_out("all the validation data is evaluated after each epoch (`evaluation.every_epochs`).", *timing)
    conf.leave_out("snapshots are saved from the start, and at each epoch's end too.", "checkpoint_after")
    conf.leave_out("a GPU is used if there is one, and `--device cuda:N` picks it.", "gpu")
    cluster = conf.block("cluster")
    cluster.leave_out("a run goes to runs/NAME, or to the folder of `--out`.", "workspace")
    sizes = [field.name for field in cluster.fields if field.name.startswith(("nworker", "nserver"))]
    cluster.leave_out("there are no servers, and `--workers N` shares each batch among N workers.", *sorted(set(sizes)))
    return keys


def _classes(wiring: Wiring) -> int:
    sized = [keys[key] for _, keys in wiring.layers for key in ("units", "filters") if key in keys]
    if not sized:
        raise wiring.data.mistake("No layer between this data and the loss has weights, so there is nothing to train.")
    return int(sized[-1])


def _checked(conf: Field, wiring: Wiring, job: Keys, shape: Shape, classes: int) -> list[Parameter]:
    """The net's tensors, once the job is known to load and its net to fit the data."""
    with _blaming(conf, wiring):
        return add_net(Graph(), load_job(job).job.net, {"x": Value((1, *shape))}, [classes], None).parameters


@contextmanager
def _blaming(conf: Field, wiring: Wiring) -> Iterator[None]:
    """Points a mistake in the converted job at the part of the job.conf that it came from."""

    def blamed(error: UserError) -> UserError:
        block, *rest = error.key or ("",)
        field = {"data": wiring.data, "updater": conf.block("updater")}.get(str(block), conf)
        if block == "net" and len(rest) > 1 and isinstance(rest[1], int):
            field = wiring.layers[rest[1]][0]
        return field.mistake(f"This does not convert to a valid job. {str(error).removeprefix('the job: ')}")

    try:
        yield
    except UserError as error:
        raise UserErrors(list(map(blamed, error.errors))) from error


def _comments(notes: Sequence[str]) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, "# ", "#   ", break_long_words=False, break_on_hyphens=False)
    printable = ("".join(each if each.isprintable() else ascii(each)[1:-1] for each in note) for note in notes)
    return "".join(f"{wrapper.fill(note)}\n" for note in printable)


def _yaml(job: Keys, classes: int) -> str:
    """Listing the classes keeps the last layer's size even if the data lacks some of them."""
    text = dump({"data": job["data"]})
    if classes <= _MOST_CLASSES_LISTED:
        text += textwrap.fill(f"classes: {list(range(classes))}", _WIDTH, initial_indent="  ", subsequent_indent="    ")
    return text.rstrip("\n") + "\n" + dump({block: keys for block, keys in job.items() if block != "data"})

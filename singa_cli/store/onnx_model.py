"""An ONNX file as a pretrained model. One of our own says how to feed it, and of any other that must be inferred."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from singa.datasets.inputs import Input, Numbers, Picture, Series, Tokens
from singa.datasets.preprocessing import Inheritance, Preprocessing, Published
from singa.datasets.resize_rule import USUAL_SIDE, ResizeRule
from singa.datasets.sources.arrays.archive import open_archive
from singa.datasets.spec import DataSpec, InputRole
from singa.datasets.targets import Classes, Values
from singa.datasets.vocabularies import Numbered, Subwords
from singa.engine.arrays import Shape, Weights, channels_first
from singa.engine.errors import UserError, suggest
from singa.engine.formats.onnx.imported.files import load_model
from singa.engine.formats.onnx.imported.layer import Imported, role_beside_tokens
from singa.engine.formats.onnx.imported.program import LINEAR, Port, Program, name_of
from singa.engine.formats.onnx.imported.reader import naming, read_program
from singa.engine.formats.onnx.imported.runner import LAYER
from singa.engine.formats.onnx.model import OWN_KEY
from singa.engine.graph.core import Graph, Value
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope, Trace
from singa.engine.nn.sequences import Sequences
from singa.engine.parts import describe
from singa.engine.text import listing, quoted
from singa.engine.trainer.spec import EvaluationSpec
from singa.models.pretrained.vision import new_head
from singa_cli.job.spec import Job
from singa_cli.store import hub
from singa_cli.store.metadata import outputs_of
from singa_cli.store.processors import IMAGENET_MEAN, IMAGENET_STD, photo_input
from singa_cli.store.published import KEY, HubFiles, distinct, embedding_target, untrained_tokens
from singa_cli.store.weights import inheritance_of

logger = logging.getLogger(__name__)

USUAL_STEPS, MOST_STEPS = 64, 512
"""For a length that the file leaves open: in a benchmark, and of a text."""
_SCORES = ("Softmax", "LogSoftmax", "Sigmoid")


class _OwnFacts(BaseModel):
    preprocessing: Preprocessing
    evaluation: EvaluationSpec
    data: dict[str, Any]
    entries: dict[str, str]
    exits: list[str]


def own_facts(job: Job, data: Preprocessing) -> dict[str, object]:
    return {
        "preprocessing": describe(data.model_copy(update={"published": None})),
        "evaluation": describe(job.evaluation),
        "data": job.data.model_dump(include={"inputs", "target", "layout"}, exclude_defaults=True),
    }


def usual_shape(port: Port, spec: DataSpec) -> Shape:
    """Of one sample, or of as many as it takes at once."""
    if port.sizes is None:
        raise UserError(f"Its input {quoted(port.name)} has no declared shape, so only an .npz can feed it.")
    side = spec.image_size or USUAL_SIDE
    usual: Shape = (1, 3, *((side, side) if isinstance(side, int) else side)) if len(port.sizes) == 4 else (1,)
    usual += (spec.length or USUAL_STEPS,) * (len(port.sizes) - len(usual))
    return tuple(
        size if isinstance(size, int) else open_size for size, open_size in zip(port.sizes, usual, strict=False)
    )


_unpacked = lru_cache(maxsize=1)(Program.unpacked)


@dataclass(frozen=True)
class OnnxModel:
    location: str

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            with naming(Path(self.location)):
                yield
        except UserError as error:
            raise UserError(str(error), error.key or KEY) from error

    @cached_property
    def _model(self) -> Any:
        with self.blaming():
            return load_model(Path(self.location))

    def is_fed_by(self, files: Sequence[str]) -> bool:
        """Whether they are archives with an array for each of its inputs."""
        graph = self._model.graph
        if self._own and any(one.raw_columns() for one in self._own.preprocessing.inputs):
            return False
        names = {one.name for one in graph.input} - {one.name for one in graph.initializer}

        def has_all(path: Path) -> bool:
            if path.suffix.lower() != ".npz" or not path.is_file():
                return False
            with open_archive(path) as archive:
                lacking = sorted(names - {*archive.names})
                if lacking and len(lacking) < len(names) and self._own is None:
                    raise UserError(f"{path} lacks {listing(lacking)}, which {self.location} takes.")
            return not lacking

        return all(map(has_all, map(Path, files)))

    @cached_property
    def _own(self) -> _OwnFacts | None:
        """Tools that rewrite a graph keep its metadata, but may drop the tensors that this names."""
        facts, made = {one.key: one.value for one in self._model.metadata_props}, self._model.graph.node
        with self.blaming():
            own = _OwnFacts.model_validate(json.loads(facts[OWN_KEY])) if OWN_KEY in facts else None
        if own and not {*own.entries.values(), *own.exits} <= {name for node in made for name in node.output}:
            raise UserError(
                f"{self.location} was rewritten after singa exported it. Use the original, or the run.", KEY
            )
        return own

    @property
    def is_anonymous(self) -> bool:
        """Whether nothing says what its inputs and outputs mean."""
        return self._own is None and not self._beside.json("config.json").get("id2label")

    def whole(self) -> tuple[Program, Weights]:
        """From the file's own inputs to its own outputs. Call it once, and nothing else after it."""
        own = self._own
        inputs = own.preprocessing.inputs if own else []
        if own and any(one.raw_columns() for one in inputs):  # The engine has no text, so it starts after those.
            ports = [
                Port(own.entries[one.name], np.dtype(np.float32), ("N", *channels_first(one.stored_shape)))
                for one in inputs
            ]
        else:
            ports = []
        with self.blaming():
            return read_program(self._model, Path(self.location), ports)

    @cached_property
    def _net(self) -> tuple[Program, Weights]:
        if (own := self._own) is None:
            return self.whole()
        names = [own.entries[one.name] for one in own.preprocessing.inputs if one.name in own.entries]
        entries = [Port(name, np.dtype(np.float32), None) for name in names]
        with self.blaming():
            return read_program(self._model, Path(self.location), entries, own.exits)

    @cached_property
    def _beside(self) -> HubFiles:
        """On the hub, a model's ONNX form lies in a folder of that name."""
        folder = Path(self.location).parent
        return HubFiles(str(folder.parent if folder.name == "onnx" else folder))

    @property
    def reads_tokens(self) -> bool:
        if self._own:
            return self._own.preprocessing.tokens is not None
        return any(port.dtype.kind == "i" and len(port.sizes or ()) == 2 for port in self._net[0].inputs[:1])

    def _inputs(self, spec: DataSpec) -> list[Input]:
        ports, config = self._net[0].inputs, self._beside.json("config.json") if self._has_processor else {}
        if self.reads_tokens:
            ports = [ports[0], *(port for port in ports[1:] if not role_beside_tokens(port))]
        inputs: list[Input] = []
        for port in ports:
            with self.blaming():
                shape = usual_shape(port, spec)[1:] or (1,)
            if self.reads_tokens and port is ports[0]:
                own: Input = self._tokens(port)
            elif len(shape) == 3:
                own = self._beside.picture(config) if self._has_processor else _guessed_picture(shape)
            else:
                sizes: dict[str, Any] = {
                    "stored_shape": shape[-2:],
                    "sample_shape": shape[-2:],
                    "stored_type": "float32",
                }
                moments: dict[str, Any] = {"divisor": 1, "mean": (0,) * shape[-1], "std": (1,) * shape[-1]}
                own = (Numbers if len(shape) == 1 else Series)(name="", **sizes, **moments)
            inputs.append(own.model_copy(update={"name": port.name}))
        return inputs

    @property
    def _has_processor(self) -> bool:
        return hub.file_of(self._beside.location, hub.PROCESSOR) is not None

    def _tokens(self, port: Port) -> Tokens:
        program, length = self._net[0], port.sizes[1] if port.sizes else ""
        tables = [
            node.input[0] for node in program.nodes if node.op_type == "Gather" and node.input[0] in program.weights
        ]
        count = max((program.weights[name][0] for name in tables), default=1)
        definition = self._beside.text("tokenizer.json")
        vocabulary = Subwords.of(definition, "The tokenizer beside it", count) if definition else Numbered(count=count)
        if isinstance(length, int):
            return Tokens.of(vocabulary, length)
        return untrained_tokens(vocabulary, MOST_STEPS, limit=MOST_STEPS)

    def inheritance(self, spec: DataSpec) -> Inheritance:
        if self._own:
            return inheritance_of(self._own.preprocessing)
        wanted = (Picture, Tokens) if spec.tokenizer is None else Picture
        return Inheritance([one for one in self._inputs(spec) if isinstance(one, wanted)])

    def settled(self, data: Preprocessing, job: Job) -> Preprocessing:
        """With the part of the graph that is kept, and inputs and targets in the units that it has."""
        program, is_whole = self._net[0], False
        if self._own is None:
            if data.inputs[0].column_names and not data.inputs[0].vocabulary_size:
                raise UserError(f"{self.location} does not say which column goes where. Give it an .npz.", KEY)
            data = data.model_copy(update={"inputs": [self._as_it_is(one, job.data) for one in data.inputs]})
        if job.net.cut is not None:
            program = program.ending_in([_cut_tensor(program, job.net.cut)])
        else:
            program = _without_scores(program) if all(one.has_classes for one in data.targets) else program
            program, is_whole = self._fitted(program, data)
        if is_whole and self._own is None:
            data = data.model_copy(update={"targets": [one.in_units(keeps_scale=False) for one in data.targets]})
        with self.blaming():
            return data.model_copy(update={"published": Published(graph=program.packed(), has_new_head=not is_whole)})

    def _as_it_is(self, one: Input, spec: DataSpec) -> Input:
        if spec.normalize != "auto" or one.column_names or (one.has_pixels and self._has_processor):
            return one
        if isinstance(one, Picture) and one.resize:
            self._tell_of_guess(one)
            return one
        return one.unscaled().model_copy(
            update={"divisor": 255 if one.has_pixels and one.stored_type == "uint8" else 1}
        )

    def _tell_of_guess(self, picture: Picture) -> None:
        guess = "ImageNet's mean and deviation" if len(picture.mean) == 3 else "values from 0 to 1"
        message = "%s does not say how to scale photos, so they get %s. A %s beside it would say."
        logger.info(message, Path(self.location).name, guess, hub.PROCESSOR)

    def _fitted(self, program: Program, data: Preprocessing) -> tuple[Program, bool]:
        """Its outputs if they suit the targets; else the first, without its last dense layer."""
        own, first = program.ending_in(program.outputs[: len(data.targets)]), program.ending_in(program.outputs[:1])
        if data.targets[0].made_shape(data.inputs[0].sample_shape):
            return first, True
        wanted = [len(one.outputs) for one in data.targets]
        shapes = [self._output_shape(own.ending_in([name]), data) for name in own.outputs]
        is_binary = (shapes, wanted) == ([(1,)], [2]) and data.targets[0].has_one_class
        if is_binary or [shape[-1:] if data.targets[0].has_positions else shape for shape in shapes] == [
            (size,) for size in wanted
        ]:
            return own, True
        last = first.producer(first.outputs[0])
        return first.ending_in(last.input[:1]) if last and last.op_type == LINEAR and len(
            shapes[0]
        ) == 1 else first, False

    def _output_shape(self, program: Program, data: Preprocessing) -> Shape:
        inputs, tokens = {one.name: Value((1, *one.sample_shape)) for one in data.inputs}, data.tokens
        sequences = Sequences(inputs[tokens.name], tokens.vocabulary_size, tokens.length) if tokens else Sequences()
        trace = Trace(Graph(), inputs[data.inputs[0].name], 0, None, inputs, sequences)
        layer = Imported.model_construct(name=LAYER, program=program)
        return Scope(trace, "", KEY).nested([layer], trace.data, KEY, "").shape[1:]

    def untrained(self, job: Job, source: str | None = None) -> tuple[Job, Preprocessing]:
        """For using it as it is. Another's several outputs count as classes, and a grid or a sequence as features."""
        if own := self._own:
            spec = job.data.model_copy(update=DataSpec(source="-", **own.data).model_dump(include=set(own.data)))
            job = job.model_copy(update={"evaluation": own.evaluation, "data": spec})
            return job, own.preprocessing.model_copy(update={"published": Published(graph=self._net[0].packed())})
        inputs, program = self._inputs(job.data), self._net[0].ending_in(self._net[0].outputs[:1])
        if source and self.is_fed_by([source]):
            as_given = {"stored_type": "float32", "divisor": 1, "resize": None}
            inputs = [one.unscaled().model_copy(update=as_given) if one.has_pixels else one for one in inputs]
        data = Preprocessing(inputs=inputs, targets=[embedding_target(1)])
        if isinstance(inputs[0], Picture) and inputs[0].resize and not self._has_processor:
            self._tell_of_guess(inputs[0])
        *plane, count = self._output_shape(program, data)
        pooling: Literal["mean"] | None = "mean" if plane else None
        if plane or count == 1:
            target = embedding_target(count) if plane else Values(name="y", outputs=("y",))
        else:
            names = self._beside.json("config.json").get("id2label") or {}
            names = names if isinstance(names, dict) and len(names) == count else {}
            target = Classes(name="y", outputs=distinct([str(names.get(str(place), place)) for place in range(count)]))
            program = _without_scores(program)
        roles: dict[type, InputRole] = {Picture: "picture", Tokens: "tokens", Series: "sequence", Numbers: "number"}
        spec = job.data.model_copy(update={"inputs": {one.name: roles[type(one)] for one in inputs}})
        published = Published(graph=program.packed(), pooling=pooling)
        return job.model_copy(update={"data": spec}), Preprocessing(
            inputs=inputs, targets=[target], published=published
        )

    def read(self, data: Preprocessing) -> tuple[Weights, tuple[str, ...] | None]:
        """The tensors under our names, and the outputs that they were trained for if the file says."""
        weights = {f"{LAYER}.{name}": array for name, array in self._net[1].items()}
        return weights, outputs_of(self._own.preprocessing) if self._own else None

    @staticmethod
    def layers(published: Published) -> list[Layer]:
        pools = published.has_new_head or published.pooling is not None
        graph = Imported.model_construct(name=LAYER, program=_unpacked(published.graph or ""), pools=pools)
        return [graph, *[new_head("head")] * published.has_new_head]


def _guessed_picture(shape: Shape) -> Picture:
    channels, height, width = (shape[2], *shape[:2]) if shape[2] in (1, 3) and shape[0] not in (1, 3) else shape
    if channels not in (1, 3):
        return Picture.plain((height, width, channels)).unscaled()
    rule = ResizeRule(height=height, width=width, channels=3 if channels == 3 else 1)
    return photo_input(rule, *((IMAGENET_MEAN, IMAGENET_STD) if channels == 3 else ([0.0], [1.0])))


def _without_scores(program: Program) -> Program:
    """The loss and the scores apply a last softmax or sigmoid themselves."""

    def logits(name: str) -> str:
        last = program.producer(name)
        return logits(last.input[0]) if last and last.op_type in (*_SCORES, "Identity") else name

    return program.ending_in(map(logits, program.outputs))


def _cut_tensor(program: Program, name: str) -> str:
    for node in program.nodes:
        if name == name_of(node) or name in node.output:
            return name if name in node.output else str(node.output[0])
    advice = suggest(name, map(name_of, program.nodes)) or " `singa check FILE.onnx` lists them."
    raise UserError(f"The graph has no node {quoted(name)}.{advice}", ("net", "cut"))

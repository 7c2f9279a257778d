"""A model as its publisher keeps it, on the hub or in a folder: its config, its way with inputs, and its tensors."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from singa.datasets.inputs import Input, Picture, Tokens
from singa.datasets.preprocessing import Inheritance, Preprocessing, Published, next_tokens
from singa.datasets.spec import DataSpec
from singa.datasets.targets import Classes, Labels, Target, Values
from singa.datasets.vocabularies import Numbered, Subwords, Vocabulary, tokenizers_library
from singa.engine.arrays import Weights
from singa.engine.errors import UserError
from singa.engine.formats.tensors import read_shards
from singa.models.pretrained import Ending, Family, TextFamily, family_of
from singa_cli.job.spec import Job
from singa_cli.store import hub
from singa_cli.store.processors import published_picture

KEY = ("net", "model")
MOST_UNTRAINED_TOKENS = 2048
"""Of a text that a model reads without training. Generation has the model's whole context."""
_POOLINGS = {"cls_token": "first", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "last"}
_POOLING_WORDS = {"cls": "first", "mean": "mean", "max": "max", "lasttoken": "last"}


def ending_of(data: Preprocessing) -> Ending:
    assert data.published is not None
    return "next_token" if data.targets[0].has_positions else "features" if data.published.pooling else "head"


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """ImageNet has two cranes."""
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} ({place})" for place, name in enumerate(names))


def embedding_target(length: int) -> Target:
    return Values(name="embedding", outputs=tuple(map(str, range(length))))


def untrained_tokens(vocabulary: Vocabulary, length: int, **own: Any) -> Tokens:
    buckets = tuple(size for size in (16, 32, 64, 128, 256, 512, 1024) if size < length)
    return Tokens.of(vocabulary, length, buckets=buckets, **own)


@dataclass(frozen=True)
class HubFiles:
    location: str

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(str(error), KEY) from error

    def text(self, name: str, is_optional: bool = True) -> str | None:
        with self._blaming():
            path = hub.file_of(self.location, name, is_optional)
        return path.read_text("utf-8-sig", "replace") if path else None

    def json(self, name: str, form: type = dict, is_optional: bool = True) -> Any:
        try:
            document = json.loads(self.text(name, is_optional) or json.dumps(form()))
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, form):
            raise UserError(f"The {name} of {self.location} is damaged.", KEY)
        return document

    def picture(self, config: dict[str, Any]) -> Picture:
        processor = self.json(hub.PROCESSOR) if "architecture" not in config else {}
        try:
            return published_picture(config, processor)
        except ValueError as error:
            first = error.errors()[0] if isinstance(error, ValidationError) else None
            reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}." if first else error
            raise UserError(
                f"{self.location} prepares photos in a way that singa cannot follow. {reason}", KEY
            ) from error


@dataclass(frozen=True)
class PublishedModel(HubFiles):
    is_anonymous = False

    @cached_property
    def config(self) -> dict[str, Any]:
        if not (config := self.json("config.json", is_optional=False)):
            raise UserError(f"{self.location} is no model in the hub's layout: it has no config.json.", KEY)
        return dict(config)

    @cached_property
    def family(self) -> Family:
        with self._blaming():
            return family_of(self.config, self.location)

    @property
    def reads_tokens(self) -> bool:
        return self.family.reads_tokens

    @cached_property
    def vocabulary(self) -> Vocabulary:
        assert isinstance(self.family, TextFamily)
        size, settings = self.family.vocab_size, self.json("tokenizer_config.json")
        ends = self.json("generation_config.json").get("eos_token_id") if self.family.writes else None
        ends = self.config.get("eos_token_id") if ends is None else ends
        ends = [one for one in (ends if isinstance(ends, list) else [ends]) if isinstance(one, int) and 0 <= one < size]
        if self.family.writes and (template := self.text("chat_template.jinja")):
            settings["chat_template"] = template
        with self._blaming():
            if (definition := self.text("tokenizer.json") or self._word_pieces(settings)) is None:
                return Numbered(count=size)
            found = Subwords.of(
                definition, f"The tokenizer of {self.location}", size, end_tokens=ends, settings=settings
            )
        if found.size > size:
            raise UserError(f"The tokenizer of {self.location} has more tokens than its model.", KEY)
        return found

    def _word_pieces(self, settings: dict[str, Any]) -> str | None:
        """Older models of BERT's kind publish only their list of pieces."""
        if self.family.writes or (path := hub.file_of(self.location, "vocab.txt", is_optional=True)) is None:
            return None
        library = tokenizers_library("This model's tokenizer")
        return str(library.BertWordPieceTokenizer(str(path), lowercase=settings.get("do_lower_case", True)).to_str())

    def _own_target(self) -> Target | None:
        """That of a published classifier."""
        if not (labels := self.family.labels(self.config)):
            return None
        problem = self.config.get("problem_type")
        kind = Labels if problem == "multi_label_classification" else Classes
        return (Values if problem == "regression" or len(labels) == 1 else kind)(name="label", outputs=distinct(labels))

    def _input(self) -> Input:
        if isinstance(self.family, TextFamily):
            return Tokens.of(self.vocabulary, 1, limit=self.family.context)
        return self.picture(self.config)

    def inheritance(self, spec: DataSpec) -> Inheritance:
        own = self._own_target()
        return Inheritance([self._input()], [own] if own and own.has_classes else [])

    def settled(self, data: Preprocessing, job: Job) -> Preprocessing:
        """With what the net is built from."""
        if not (self.reads_tokens or data.inputs[0].has_pixels):
            raise UserError(f"{self.location} reads pictures, which this data is not.", KEY)
        return data.model_copy(update={"published": Published(config=self.config)})

    def untrained(self, job: Job, source: str | None = None) -> tuple[Job, Preprocessing]:
        """For using it as it is."""
        family, target, published = self.family, self._own_target(), Published(config=self.config)
        if is_encoder := target is None and not family.writes:
            target = embedding_target(family.feature_count)
            published = (
                self._sentence_encoder() if self.reads_tokens else Published(config=self.config, pooling="first")
            )
        if not isinstance(family, TextFamily):
            assert target is not None
            return job, Preprocessing(inputs=[self._input()], targets=[target], published=published)
        length = min(family.context, MOST_UNTRAINED_TOKENS)
        if is_encoder:
            length = min(length, self.json("sentence_bert_config.json").get("max_seq_length") or length)
        tokens = untrained_tokens(self.vocabulary, length, limit=family.context, keeps_end=target is None)
        return job, Preprocessing(inputs=[tokens], targets=[target or next_tokens(tokens)], published=published)

    def _sentence_encoder(self) -> Published:
        """What sentence-transformers does after the encoder. For any other model, the mean over the tokens."""
        modules = {str(one.get("type")).rpartition(".")[2]: one for one in self.json("modules.json", list)}
        if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
            raise UserError(f"{self.location} ends in a {min(others)} module, which singa does not have.", KEY)
        modes = ["mean"]
        if "Pooling" in modules:
            settings = self.json(f"{Path(str(modules['Pooling'].get('path'))).name}/config.json", is_optional=False)
            flags = (key.removeprefix("pooling_mode_") for key, is_on in settings.items() if "_mode_" in key and is_on)
            modes = [_POOLINGS.get(flag, "") for flag in flags] or [
                _POOLING_WORDS.get(str(settings.get("pooling_mode")), "")
            ]
        if len(modes) > 1 or not modes[0]:
            raise UserError(f"{self.location} pools its tokens in a way that singa does not have.", KEY)
        return Published.model_validate(
            {"config": self.config, "pooling": modes[0], "has_unit_length": "Normalize" in modules}
        )

    def shards(self) -> tuple[Path, ...]:
        """The small files are fetched first, so that a model whose weights are here is whole."""
        self._input()
        if self.reads_tokens and not self.family.writes:
            with suppress(UserError):  # Training can do without what sentence-transformers adds.
                self.json("sentence_bert_config.json")
                self._sentence_encoder()
        with self._blaming():
            return hub.shards_of(self.location)

    def read(self, data: Preprocessing) -> tuple[Weights, tuple[str, ...] | None]:
        """The tensors under our names, and the outputs of its own head."""
        published = read_shards(self.shards())
        own = self._own_target()
        return self.family.imported(published, ending_of(data)), own.outputs if own else None

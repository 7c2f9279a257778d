"""A text model as its publisher keeps it, on the hub or in a folder: its config, its tokenizer and its tensors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from singa.datasets.inputs import Tokens
from singa.datasets.preprocessing import Inheritance, Preprocessing, Published, next_tokens
from singa.datasets.targets import Classes, Labels, Target, Values
from singa.datasets.vocabularies import Numbered, Subwords, Vocabulary, tokenizers_library
from singa.engine.arrays import Weights
from singa.engine.errors import UserError
from singa.engine.formats.tensors import read_shards
from singa.engine.nn.layers.sequences import SequencePool
from singa.engine.nn.net import Model
from singa.models.pretrained import Built, Ending, Family, family_of
from singa_cli.store import hub

KEY = ("net", "model")
MOST_UNTRAINED_TOKENS = 2048
"""Of a text that a model reads without training. Generation has the model's whole context."""
_POOLINGS = {"cls_token": "first", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "last"}
_POOLING_WORDS = {"cls": "first", "mean": "mean", "max": "max", "lasttoken": "last"}


def is_published(location: Path) -> bool:
    return str(location).startswith(hub.PREFIX) or (location / "config.json").is_file()


def ending_of(data: Preprocessing) -> Ending:
    assert data.published is not None
    return "next_token" if data.targets[0].has_positions else "features" if data.published.pooling else "head"


def model_of(location: str, data: Preprocessing) -> Model:
    if data.published is None:
        raise UserError(f"{location} reads text, which this data is not.", KEY)
    family, ending, pooling = family_of(data.published.config, location), ending_of(data), data.published.pooling
    if ending == "next_token" and not family.writes:
        raise UserError(
            f"{location} is an encoder, which cannot continue text. Name what to predict in data.target.", KEY
        )
    return Built.model_construct(given=family.layers(ending) + ([SequencePool(mode=pooling)] if pooling else []))


@dataclass(frozen=True)
class PublishedModel:
    location: str

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(str(error), KEY) from error

    def _text(self, name: str, is_optional: bool = True) -> str | None:
        with self._blaming():
            path = hub.file_of(self.location, name, is_optional)
        return path.read_text("utf-8-sig", "replace") if path else None

    def _json(self, name: str, form: type = dict, is_optional: bool = True) -> Any:
        try:
            document = json.loads(self._text(name, is_optional) or json.dumps(form()))
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, form):
            raise UserError(f"The {name} of {self.location} is damaged.", KEY)
        return document

    @cached_property
    def config(self) -> dict[str, Any]:
        if not (config := self._json("config.json", is_optional=False)):
            raise UserError(f"{self.location} is no model in the hub's layout: it has no config.json.", KEY)
        return dict(config)

    @cached_property
    def family(self) -> Family:
        with self._blaming():
            return family_of(self.config, self.location)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        size, settings = self.family.vocab_size, self._json("tokenizer_config.json")
        ends = self._json("generation_config.json").get("eos_token_id") if self.family.writes else None
        ends = self.config.get("eos_token_id") if ends is None else ends
        ends = [one for one in (ends if isinstance(ends, list) else [ends]) if isinstance(one, int) and 0 <= one < size]
        if self.family.writes and (template := self._text("chat_template.jinja")):
            settings["chat_template"] = template
        with self._blaming():
            if (definition := self._text("tokenizer.json") or self._word_pieces(settings)) is None:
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
        if not any(str(name).endswith("ForSequenceClassification") for name in self.config.get("architectures") or ()):
            return None
        labels, problem = (
            self.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"},
            self.config.get("problem_type"),
        )
        names = tuple(str(labels.get(str(place), place)) for place in range(len(labels)))
        kind = Labels if problem == "multi_label_classification" else Classes
        return (Values if problem == "regression" or len(names) == 1 else kind)(name="label", outputs=names)

    def inheritance(self) -> Inheritance:
        tokens = Tokens.of(self.vocabulary, 1, limit=self.family.context)
        own = self._own_target()
        return Inheritance([tokens], [own] if own and own.has_classes else [])

    def untrained(self) -> Preprocessing:
        """For using it as it is."""
        family, target, published = self.family, self._own_target(), Published(config=self.config)
        length = min(family.context, MOST_UNTRAINED_TOKENS)
        if target is None and not family.writes:
            target = Values(name="embedding", outputs=tuple(map(str, range(family.hidden_size))))
            published = self._sentence_encoder()
            length = min(length, self._json("sentence_bert_config.json").get("max_seq_length") or length)
        buckets = tuple(size for size in (16, 32, 64, 128, 256, 512, 1024) if size < length)
        tokens = Tokens.of(self.vocabulary, length, limit=family.context, buckets=buckets, keeps_end=target is None)
        return Preprocessing(inputs=[tokens], targets=[target or next_tokens(tokens)], published=published)

    def _sentence_encoder(self) -> Published:
        """What sentence-transformers does after the encoder. For any other model, the mean over the tokens."""
        modules = {str(one.get("type")).rpartition(".")[2]: one for one in self._json("modules.json", list)}
        if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
            raise UserError(f"{self.location} ends in a {min(others)} module, which singa does not have.", KEY)
        modes = ["mean"]
        if "Pooling" in modules:
            settings = self._json(f"{Path(str(modules['Pooling'].get('path'))).name}/config.json", is_optional=False)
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
        _ = self.vocabulary
        with suppress(UserError):  # Training can do without what sentence-transformers adds.
            self.untrained()
        with self._blaming():
            return hub.shards_of(self.location)

    def read(self, ending: Ending) -> tuple[Weights, tuple[str, ...] | None]:
        """The tensors under our names, and the outputs of its own head."""
        published = read_shards(self.shards())
        own = self._own_target()
        return self.family.imported(published, ending), own.outputs if own else None

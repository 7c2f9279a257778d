"""What a family of published models declares, and the moving of tensors between its names and ours."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

from singa.engine.arrays import Array, Weights
from singa.engine.nn.layers.attention import ActivationName
from singa.engine.nn.layers.base import Layer
from singa.engine.parts import Count, Depth

Ending = Literal["head", "next_token", "features"]
"""A head for the data's targets, each next token's logits, or features: of a text, a vector for each position."""

_OUR_ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "swish": "silu"}
PublishedActivation = Annotated[ActivationName, BeforeValidator(lambda name: _OUR_ACTIVATIONS.get(str(name), name))]


class Link(NamedTuple):
    """One of our layers' tensors, as published."""

    ours: str
    """With the dot or the underscore that comes before `weight` and `bias`; or one tensor's whole name."""
    theirs: tuple[str, ...]
    """Several lie one after another in ours."""
    is_transposed: bool = False
    sizes: tuple[int, ...] = ()
    """Of those several, unless they are equal."""


class Family(BaseModel):
    """Fields have the names and the defaults of the family's config.json."""

    model_config = ConfigDict(extra="ignore", frozen=True, defer_build=True, protected_namespaces=())
    reads_tokens: ClassVar[bool] = False
    writes: ClassVar[bool] = False
    body: ClassVar[str]
    """The prefix of all but the head's tensors, which a file of the bare model lacks."""
    classes: ClassVar[dict[Ending, str]]
    """Of `transformers`."""
    exported_settings: ClassVar[dict[str, object]] = {}

    def layers(self, ending: Ending) -> list[Layer]:
        raise NotImplementedError

    def links(self) -> Iterator[Link]:
        """Of the body. Their names are without its prefix."""
        raise NotImplementedError

    def head_links(self, ending: Ending) -> list[Link]:
        raise NotImplementedError

    @property
    def feature_count(self) -> int:
        """The length of the vector that it gives without a head."""
        raise NotImplementedError

    def labels(self, config: Mapping[str, Any]) -> Sequence[str] | None:
        """The outputs of its published head, if it has one."""
        if not any(str(name) == self.classes["head"] for name in config.get("architectures") or ()):
            return None
        names = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        return [str(names.get(str(place), place)) for place in range(len(names))]

    def exported_config(self, config: Mapping[str, Any], ending: Ending, labels: Sequence[str]) -> dict[str, Any]:
        stale = ("torch_dtype", "_name_or_path", "id2label", "label2id", "problem_type", "_num_labels")
        exported = {key: value for key, value in config.items() if key not in stale}
        exported |= {"architectures": [self.classes[ending]], "dtype": "float32"} | self.exported_settings
        if ending == "head":
            exported |= {"id2label": dict(enumerate(labels)), "label2id": {one: at for at, one in enumerate(labels)}}
        return exported

    def _tensors(self, ending: Ending) -> Iterator[tuple[Link, str, list[str]]]:
        body = (link._replace(theirs=tuple(f"{self.body}.{name}" for name in link.theirs)) for link in self.links())
        for link in (*body, *self.head_links(ending)):
            if not link.ours.endswith((".", "_")):
                yield link, link.ours, list(link.theirs)
                continue
            for kind in ("weight", "bias", "running_mean", "running_var"):
                yield link, link.ours + kind, [f"{name}.{kind}" for name in link.theirs]

    def imported(self, published: Weights, ending: Ending) -> dict[str, Array]:
        """Those that it has a place for, under our names."""
        found, tensors = dict[str, Array](), {}
        for name, array in published.items():
            name = name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
            found |= {name: array, f"{self.body}.{name}": array}
        for link, ours, theirs in self._tensors(ending):
            if all(name in found for name in theirs):
                parts = [found[name].T if link.is_transposed else found[name] for name in theirs]
                tensors[ours] = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return tensors

    def exported(self, weights: Weights, ending: Ending) -> dict[str, Array]:
        tensors: dict[str, Array] = {}
        for link, ours, theirs in self._tensors(ending):
            if ours in weights:
                parts = np.split(weights[ours], np.cumsum(link.sizes)[:-1] if link.sizes else len(theirs))
                tensors |= {
                    name: part.T if link.is_transposed else part for name, part in zip(theirs, parts, strict=True)
                }
        return tensors


class TransformerFamily(Family):
    hidden_size: Count
    num_hidden_layers: Depth
    num_attention_heads: Count

    @property
    def feature_count(self) -> int:
        return self.hidden_size

    def block_links(self, blocks: str, names: Mapping[str, tuple[str, ...]]) -> Iterator[Link]:
        for place in range(self.num_hidden_layers):
            for ours, theirs in names.items():
                yield Link(f"transformer.layers.{place}.{ours}", tuple(f"{blocks}.{place}.{one}" for one in theirs))


class TextFamily(TransformerFamily):
    reads_tokens = True

    vocab_size: Count
    max_position_embeddings: Count

    @property
    def context(self) -> int:
        return self.max_position_embeddings

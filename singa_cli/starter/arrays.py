"""Drafts for samples that are arrays already: built-in sets, `.npz` files and SINGA's records."""

import numpy as np

from singa.datasets.builtin import BuiltinSet
from singa.datasets.examples import Request
from singa.datasets.sources import Kind, read_source
from singa.datasets.spec import DataSpec
from singa.engine.errors import UserError
from singa_cli.starter.draft import Draft
from singa_cli.starter.nets import use_convolutions, use_dense_layers


def draft_for_builtin(chosen: BuiltinSet) -> Draft:
    """Downloads nothing."""
    draft = Draft(chosen.train_count, "classification", chosen.classes)
    draft.describe("picture")
    use_convolutions(draft, chosen.shape)
    return draft


def draft_for_arrays(spec: DataSpec, kind: Kind) -> Draft:
    examples = read_source(spec.source, kind, Request(spec), None).get("train")
    if examples is None or examples.answers is None:
        raise UserError(f"{spec.source} holds no labelled training samples.")
    shape = examples.samples(examples.learn(np.arange(len(examples)))).shape
    draft = Draft.of(examples.answers, "picture" if len(shape) == 3 else "sample")
    draft.keep_settings(spec)
    if len(shape) == 3:
        use_convolutions(draft, shape)
    else:
        use_dense_layers(draft)
    return draft

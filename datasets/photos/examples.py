"""Checked photos as samples."""

import hashlib
import json

from singa.datasets.examples import Answers, Examples, Recipe, Samples
from singa.datasets.photos.rule import ResizeRule
from singa.datasets.photos.samples import PhotoSamples
from singa.engine.arrays import Array


class PhotoExamples(Examples):
    reader = "photos"

    def __init__(self, samples: PhotoSamples, answers: Answers | None, digest: str) -> None:
        self.answers = answers
        self._samples, self._digest = samples, digest

    def __len__(self) -> int:
        return len(self._samples.paths)

    def name(self, index: int) -> str:
        return self._samples.paths[index]

    def fingerprint(self) -> str:
        state = hashlib.sha256(self._digest.encode())
        if self.answers:
            state.update(json.dumps(self.answers.names).encode())
            state.update(self.answers.values.tobytes())
        return state.hexdigest()

    def learn(self, rows: Array) -> Recipe:
        return self._samples.rule.recipe()

    def samples(self, recipe: Recipe) -> Samples:
        # A net that was trained on arrays has no rule of its own, and the one made from its shape stands.
        rule = ResizeRule.model_validate(recipe) if "fit" in recipe else self._samples.rule
        if rule != self._samples.rule:
            self._samples = PhotoSamples(self._samples.paths, rule, self._samples.budget)
        return self._samples

"""A language model's target: at each position, the token that follows."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from singa.datasets.targets.base import Answer, Target, softmax
from singa.engine.arrays import Array
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.graph.ops.token_loss import token_figures
from singa.engine.nn.ends import Batch, Comparison, Findings
from singa.engine.nn.losses import TokenCrossEntropy
from singa.engine.nn.metrics import Perplexity
from singa.engine.parts import Count

USUAL_TOP = 5
_TOKENS_AT_ONCE = 2**20


class NextTokens(Target, type="next_tokens"):
    """Stored as whole numbers (n, T), with −1 past the end of the text."""

    task = "language_model"
    usual_loss = TokenCrossEntropy
    usual_metrics = (Perplexity,)
    has_positions = True

    name: str = "next"
    length: Count = 1

    def _counts(self, stored: Array) -> Array:
        rows = max(1, _TOKENS_AT_ONCE // stored.shape[1])
        pieces = (stored[start : start + rows] for start in range(0, len(stored), rows))
        return np.asarray(sum(np.bincount(piece[piece >= 0], minlength=len(self.outputs)) for piece in pieces))

    def with_usual(self, stored: Array) -> Self:
        counts = self._counts(stored) + 0.5
        return self.model_copy(update={"usual": tuple(float(f"{share:.4g}") for share in counts / counts.sum())})

    def baseline(self, stored: Array) -> dict[str, float]:
        """Of guessing each token by how common it is."""
        counts, usual = self._counts(stored), np.array(self.usual)
        loss = float(-(counts @ np.log(usual / usual.sum())) / counts.sum())
        return {
            "loss": loss,
            "perplexity": float(np.exp(loss)),
            "accuracy": float(counts[usual.argmax()] / counts.sum()),
        }

    def example(self, random: np.random.Generator, count: int) -> Array:
        return random.integers(len(self.outputs), size=(count, self.length))

    def present(self, stored: Array) -> Array:
        return np.asarray(stored[:, 0] >= 0)

    def encode(self, stored: Array) -> Batch:
        return {"tokens": stored.astype(np.float32)}

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison:
        comparison = _Comparison(outputs, rows, weights)
        comparison.vocabulary = len(self.outputs)
        return comparison

    def scores(self, outputs: Array) -> Array:
        return softmax(outputs)

    def exported_scores(self, outputs: Value) -> Value:
        return maths.softmax(outputs)

    def export_facts(self) -> dict[str, Any]:
        return {"output": "scores", "task": self.task}

    def answers(self, outputs: Array, top: int | None) -> list[Answer]:
        """From the logits after each text's last token."""
        answers = []
        for order, scores in zip(np.argsort(-outputs, kind="stable"), self.scores(outputs), strict=True):
            likeliest = {self.outputs[token]: float(scores[token]) for token in order[: top or USUAL_TOP]}
            answers.append(Answer(self.outputs[order[0]], likeliest))
        return answers

    def findings(self, decoded: Array, stored: Array) -> Findings:
        return Findings(losses=decoded[:, 0])

    def summary(self) -> str:
        return "to continue"


class _Comparison(Comparison):
    """A sample's weight is one over the batch's mean number of tokens, so means over samples are means over tokens."""

    vocabulary: int

    def losses(self, terms: Callable[[Value, Value], Value], summed: bool) -> Value:
        assert self.decode is not None
        classes = maths.where(self.weights, self.rows["tokens"], -1).reshape(-1, 1)
        features = self.outputs.reshape(-1, self.outputs.channels)
        figures, total = token_figures(features, self.decode, classes, self.vocabulary)
        self.kept = [figures]
        return total * self.weights.max() if summed else self.decoded[:, 0]

    def _weighted(self, column: int) -> Value:
        return self.kept[0].reshape(self.outputs.shape[0], -1, 2).sum(1)[:, column, None] * self.weights

    @cached_property
    def decoded(self) -> Value:
        """The sample's weighted loss."""
        return self._weighted(0)

    def right(self) -> Value:
        return self._weighted(1)

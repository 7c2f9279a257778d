"""Normalisations that look at one sample at a time."""

import math

from singa.engine.devices.gpu.layout import padded, stored_size
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.recipe import Argument, Recipe, groups_for, named
from singa.engine.devices.gpu.source import THREADS
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.sample_norm import (
    ChannelWindowSum,
    LogSoftmax,
    LogSoftmaxGradient,
    Standardize,
    StandardizeGradient,
)


def _team(elements: int) -> int:
    """Each member reads its share of the elements and then every member's sum, so the root balances the two."""
    return min(THREADS, 2 << math.isqrt(elements - 1).bit_length(), 1 << (elements - 1).bit_length())


def _by_rows(recipe: Recipe, name: str, tensors: dict[str, Argument], like: Value) -> None:
    team = _team(like.channels)
    sizes = named("rows channels pitch team", [like.rows, like.channels, padded(like.channels), team])
    recipe.call(f"teams.{name}", groups_for(like.rows * team), tensors | sizes)


def _by_sets(recipe: Recipe, name: str, arguments: dict[str, Argument], like: Value, sets: int) -> None:
    teams, width, pixels = like.shape[0] * sets, like.channels // sets, like.rows // like.shape[0]
    team = _team(pixels * width)
    sizes = named(
        "teams sets width pixels pitch scales_pitch team",
        [teams, sets, width, pixels, padded(like.channels), padded(sets), team],
    )
    recipe.call(f"teams.{name}", groups_for(teams * team), arguments | sizes)


@lowers(LogSoftmax)
def _log_softmax(op: LogSoftmax, node: Node, recipe: Recipe) -> None:
    _by_rows(recipe, "log_softmax", named("x y", node.values), node.output())


@lowers(LogSoftmaxGradient)
def _log_softmax_gradient(op: LogSoftmaxGradient, node: Node, recipe: Recipe) -> None:
    _by_rows(recipe, "log_softmax_gradient", named("dy y dx", node.values), node.output())


@lowers(Standardize)
def _standardize(op: Standardize, node: Node, recipe: Recipe) -> None:
    _by_sets(recipe, "standardize", named("x y scales epsilon", [*node.values, op.epsilon]), node.output(), op.groups)


@lowers(StandardizeGradient)
def _standardize_gradient(op: StandardizeGradient, node: Node, recipe: Recipe) -> None:
    _by_sets(recipe, "standardize_gradient", named("dy y scales dx", node.values), node.output(), op.groups)


@lowers(ChannelWindowSum)
def _channel_window_sum(op: ChannelWindowSum, node: Node, recipe: Recipe) -> None:
    result = node.output()
    sizes = [stored_size(result), result.channels, padded(result.channels), op.before, op.after]
    arguments = named("x y count channels pitch before after", [*node.values, *sizes])
    recipe.call("shapes.channel_window_sum", groups_for(stored_size(result)), arguments)

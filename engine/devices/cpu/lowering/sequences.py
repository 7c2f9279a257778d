"""Attention, recurrence, and the norm and the loss of each position."""

from typing import get_args

from singa.engine.devices.cpu.calls import Call, Field
from singa.engine.devices.cpu.lowering.elementwise import formula_fields
from singa.engine.devices.cpu.lowering.registry import Target, lowers
from singa.engine.graph.core import Node
from singa.engine.graph.fusion import ADD
from singa.engine.graph.ops.attention import Attention, AttentionGradient, Rotate
from singa.engine.graph.ops.recurrence import Cell, Recurrence, RecurrenceGradient
from singa.engine.graph.ops.row_norm import RowNorm, RowNormGradient
from singa.engine.graph.ops.token_loss import Accumulate, CrossEntropy
from singa.engine.graph.strides import strides_of


@lowers(Attention, AttentionGradient)
def _attention(op: Attention | AttentionGradient, node: Node, target: Target) -> list[Call]:
    tensors, heads = (*node.inputs, *node.outputs, None, None)[:7], op.heads
    sizes = *node.input(0).shape[:2], heads.count, heads.groups, heads.width
    mask_steps = strides_of(node.input(2).shape)[:2] if node.inputs[2] else (0, 0)
    return [Call("attention", [*tensors, *sizes, op.causal, *mask_steps])]


@lowers(Rotate)
def _rotate(op: Rotate, node: Node, target: Target) -> list[Call]:
    source, heads = node.input(0), op.heads
    sizes = source.rows, *source.shape[1:], (heads.count + heads.groups) * heads.width, heads.width
    return [Call("rotate", [*node.inputs, node.output(), *sizes, -1.0 if op.backwards else 1.0])]


@lowers(RowNorm, RowNormGradient)
def _row_norm(op: RowNorm | RowNormGradient, node: Node, target: Target) -> list[Call]:
    tensors: list[Field] = [*node.inputs, None, None, node.output(), None, None]
    if isinstance(op, RowNormGradient):
        gradient, source, weight, skip = node.inputs
        tensors = [source, weight, None, gradient, skip, *node.outputs]
    return [Call("row_norm", [*tensors, node.output().rows, node.output().channels, op.centres, float(op.epsilon)])]


@lowers(Recurrence, RecurrenceGradient)
def _recurrence(op: Recurrence | RecurrenceGradient, node: Node, target: Target) -> list[Call]:
    tensors: list[Field] = [*node.inputs, *node.outputs, None, None]
    if isinstance(op, RecurrenceGradient):
        (gradient, filters, lengths, states, notes), (given, own) = node.inputs, node.outputs
        tensors = [given, filters, None, lengths, None, None, states, notes, own, gradient]
    sizes = *node.input(0).shape[:2], node.input(1).channels
    return [Call("recurrence", [*tensors, *sizes, get_args(Cell).index(op.cell), op.reverse])]


@lowers(CrossEntropy)
def _cross_entropy(op: CrossEntropy, node: Node, target: Target) -> list[Call]:
    return [Call("cross_entropy", [*node.inputs, *node.outputs, *node.input(0).shape])]


@lowers(Accumulate)
def _accumulate(op: Accumulate, node: Node, target: Target) -> list[Call]:
    return [Call("elementwise", formula_fields([ADD], node.reads, node.output().shape, node.writes))]

"""Fusion, scheduling and the memory plan, on whole training steps."""

import itertools
from collections import Counter

import pytest

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.graph.core import Node, Value
from singa.engine.graph.expression import operand
from singa.engine.graph.memory import plan_memory
from singa.engine.graph.ops.convolution import ConvolutionGradient
from singa.engine.graph.ops.elementwise import Elementwise, formula_node
from singa.engine.graph.ops.shape import Reshape
from singa.engine.graph.pooled_norm import fuse_pooled_norms
from singa.engine.graph.schedule import prune, run_early
from singa.engine.trainer.step import Stage
from singa_cli.job.loader import load_job
from singa_cli.training.compiled_job import compile_feed
from support.data import plain_data

FIRST = Stage(0, True)


def compiled(job, *overrides):
    data = plain_data((32, 32, 3), "classification", tuple("0123456789"))
    return compile_feed(load_job(job, overrides).job, data, 4, RandomBatches(data, 4), ReferenceDevice())


def ops(graph):
    return Counter(type(node.op).__name__ for node in graph.nodes)


@pytest.fixture(scope="module")
def resnet():
    return compiled("cifar10-resnet18")


def test_activations_and_sums_of_a_resnet_are_all_fused(resnet):
    nodes = prune(resnet.step.graphs[FIRST]).nodes
    assert [
        node.label
        for node in nodes
        if isinstance(node.op, Elementwise) and node.output().rows > 4 and not node.output().persistent
    ] == []


def test_inference_folds_batch_norm_into_the_filters(resnet):
    graph = resnet.inference.plan.graphs["inference"]
    # One add + ReLU for each of the eight blocks, and the copy of the outputs.
    assert ops(graph) == {"Gather": 1, "Convolution": 21, "Elementwise": 9, "AveragePool": 1}


def test_frozen_layers_cost_no_backward_pass():
    graph = compiled("cifar10-resnet18", "net.freeze=[conv1, bn1, layer*]").step.graphs[FIRST]
    (gradient,) = (node for node in graph.nodes if isinstance(node.op, ConvolutionGradient))
    assert (gradient.label, gradient.outputs[0]) == ("fc", None)
    assert "Normalize" not in ops(graph)


def test_live_values_never_share_memory(resnet):
    nodes = prune(resnet.step.graphs[FIRST]).nodes
    plan = plan_memory(nodes, resnet.device.storage_bytes, lambda node: 0)
    born = {value: index for index, node in enumerate(nodes) for value in node.writes if not value.persistent}
    dies = {value: index for index, node in enumerate(nodes) for value in node.values}
    span = {value: (offset, offset + resnet.device.storage_bytes(value)) for value, offset in plan.offsets.items()}
    for first, second in itertools.combinations(born, 2):
        if span[first][0] < span[second][1] and span[second][0] < span[first][1] and born[second] <= dies[first]:
            node = nodes[born[second]]
            assert dies[first] == born[second]
            assert span[first] == span[second]
            assert any(
                (node.outputs[out], node.inputs[into]) == (second, first) for out, into in node.op.overwrites(node)
            )
    assert plan.total_bytes < sum(end - start for start, end in span.values())


def test_an_early_update_still_follows_every_reader_of_its_weight(resnet):
    graph = resnet.step.graphs[FIRST]
    moved = run_early(graph, lambda node: isinstance(node.op, Elementwise) and node.output().persistent).nodes

    def history(nodes):
        """For each read, which node wrote the value last."""
        writer, seen = {}, set()
        for node in nodes:
            seen.update((node, value, writer.get(value)) for value in node.reads)
            writer.update(dict.fromkeys(node.writes, node))
        return seen

    assert moved != graph.nodes
    assert history(moved) == history(graph.nodes)


def test_pooling_joins_the_norm_after_it():
    counts = ops(fuse_pooled_norms(compiled("cifar10-fast").step.graphs[FIRST]))
    assert (counts["PooledMoments"], counts["PooledNormalizeGradient"], counts["Normalize"]) == (3, 3, 6)
    assert counts["MaxPool"] == counts["MaxPoolGradient"] == 1


def test_a_result_never_takes_the_place_of_a_vector_that_is_read_by_entry():
    vector, other = Value((8,)), Value((8,))
    node = formula_node([operand(0, 3) * operand(1)], [vector, other], [Value((8,))], "")
    assert [node.inputs[source] for _, source in node.op.overwrites(node)] == [other]


@pytest.mark.parametrize("is_read_later", [False, True])
def test_a_view_is_overwritten_only_when_its_source_dies_too(is_read_later):
    source, view, result = Value((6,)), Value((2, 3)), Value((2, 3))
    nodes = [
        formula_node([1], [], [source], ""),
        Node(Reshape(), (source,), (view,)),
        formula_node([operand(0) + 1], [view], [result], ""),
        *[formula_node([operand(0)], [source], [source.stored("")], "")] * is_read_later,
    ]
    offsets = plan_memory(nodes, lambda value: 24, lambda node: 0, lambda node: node is nodes[1]).offsets
    assert offsets[view] == offsets[source] and (offsets[result] != offsets[source]) == is_read_later

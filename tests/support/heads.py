"""Judging given outputs, as the device does."""

import numpy as np

from singa.engine.devices.executable import Executable, Plan
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.fusion import fuse_backward
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.schedule import prune
from singa.engine.trainer.heads import HeadGraph, Tally, row_values


def judged(head, outputs, stored, device):
    """The tally, each sample's loss, and what was decoded."""
    graph, rows = Graph(), head.rows(stored, head.scales(stored))
    values = {name: value.stored(name) for name, value in row_values(rows, len(outputs)).items()}
    given = {Value(outputs.shape, persistent=True): outputs} | {values[name]: rows[name] for name in rows}
    nodes = HeadGraph(graph, head, next(iter(given)), values, sums_loss=False)
    with graph.active():
        wanted = [*nodes.add_metrics(graph), nodes.comparison.decoded]
    places = {value: assign(graph, value.stored(""), lambda x: x, value) for value in wanted}
    executable = Executable(Plan(device, {"head": fuse_backward(prune(graph))}, also=tuple(given)))
    executable.load_fixed({})
    for value, array in given.items():
        executable.write(value, np.asarray(array, np.float32))
    executable.replay("head")
    results = {value: executable.read(place)[None] for value, place in places.items()}
    return Tally(len(outputs), nodes.sums(results)), results[nodes.loss][0], results[nodes.comparison.decoded][0]

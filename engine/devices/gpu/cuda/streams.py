"""Streams, and capturing their work as a graph. Every call names its stream; none is ever made current."""

import gc
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any


def capture(stream: Any, work: Callable[[], None]) -> Any:
    """A graph of what `work` starts on the stream. None of it runs yet."""
    # A collection could free device memory, which synchronises and so spoils the capture.
    collects = gc.isenabled()
    gc.disable()
    try:
        stream.begin_capture()
        try:
            work()
        finally:
            graph = stream.end_capture()
    finally:
        if collects:
            gc.enable()
    return graph


def mark(cuda: Any, stream: Any) -> Any:
    """An event that is done once all that was started on the stream is."""
    return stream.record(cuda.Event(disable_timing=True))


def seconds_of(cuda: Any, stream: Any, launches: Sequence[Callable[[], None]]) -> list[float]:
    """The time that each one's work takes on the stream."""
    events = [stream.record(cuda.Event())]
    for launch in launches:
        launch()
        events.append(stream.record(cuda.Event()))
    events[-1].synchronize()
    return [cuda.get_elapsed_time(start, end) / 1000 for start, end in pairwise(events)]


def milliseconds(cuda: Any, stream: Any, work: Callable[[], None]) -> float:
    """Timed as a graph, since Python takes longer to start a small kernel than the GPU to run it."""
    graph = capture(stream, work)
    return 1000 * seconds_of(cuda, stream, 2 * [lambda: graph.launch(stream)])[1]

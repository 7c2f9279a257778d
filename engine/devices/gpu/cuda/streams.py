"""Streams, and capturing their work as a graph. Every call names its stream; none is ever made current."""

import gc
from collections.abc import Callable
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


def milliseconds(cuda: Any, stream: Any, work: Callable[[], None]) -> float:
    """Timed as a graph, since Python takes longer to start a small kernel than the GPU to run it."""
    graph = capture(stream, work)
    graph.launch(stream)
    start = stream.record(cuda.Event())
    graph.launch(stream)
    end = stream.record(cuda.Event())
    end.synchronize()
    return float(cuda.get_elapsed_time(start, end))

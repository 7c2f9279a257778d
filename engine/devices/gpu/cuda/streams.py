"""Streams, and capturing their work as a graph. Every call names its stream; none is ever made current."""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

import cupy


def capture(stream: cupy.cuda.Stream, work: Callable[[], None]) -> cupy.cuda.Graph:
    """A graph of what `work` starts on the stream. None of it runs yet."""
    # A collection could free device memory, which synchronises and so spoils the capture.
    collects = gc.isenabled()
    gc.disable()
    try:
        stream.begin_capture()
        try:
            work()
        except BaseException:
            # Ending a capture that was broken off fails too, and that error would hide the cause.
            with suppress(cupy.cuda.runtime.CUDARuntimeError):
                stream.end_capture()
            raise
        return stream.end_capture()
    finally:
        if collects:
            gc.enable()


def mark(stream: cupy.cuda.Stream) -> cupy.cuda.Event:
    """An event that is done once all that was started on the stream is."""
    return stream.record(cupy.cuda.Event(disable_timing=True))


def seconds_of(stream: cupy.cuda.Stream, launches: Sequence[Callable[[], None]]) -> list[float]:
    """The time that each one's work takes on the stream."""
    events = [stream.record(cupy.cuda.Event())]
    for launch in launches:
        launch()
        events.append(stream.record(cupy.cuda.Event()))
    events[-1].synchronize()
    return [cupy.cuda.get_elapsed_time(start, end) / 1000 for start, end in pairwise(events)]

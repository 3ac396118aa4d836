"""Time a candidate as the plan will run it: replayed from a CUDA graph.

A launch from the host can take longer than the kernel, and then all candidates would look alike.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

LAUNCHES = 6
"""In one graph, so that the cost of starting the graph does not decide."""
TRIES = 3
LONG_MS = 1.0
"""One launch of this length is timed well enough, and some fallback plans take far longer."""

Work = Callable[[], None]
"""Puts something on the stream."""


class Recorder(Protocol):
    def record(self, works: Sequence[Work]) -> Work:
        """As one graph."""

    def time_ms(self, work: Work) -> float:
        """From the device's clock, which also runs while it waits for the host."""


def replayed_ms(device: Recorder, work: Work) -> float:
    if (once_ms := device.time_ms(device.record([work]))) > LONG_MS:
        return once_ms
    recording = device.record([work] * LAUNCHES)
    return min(device.time_ms(recording) for _ in range(TRIES)) / LAUNCHES

"""pycaffe's Timer."""

from __future__ import annotations

import time

from caffelite.core import context


def finished_time() -> float:
    """A clock in seconds, read once the GPU, if one is in use, has done all that it was given."""
    if context.mode.device is not None:
        context.mode.device.synchronize()
    return time.perf_counter()


class Timer:
    """A stopwatch that includes the GPU's work."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._seconds = 0.0

    def start(self) -> None:
        if self._started is None:
            self._started = finished_time()

    def stop(self) -> None:
        if self._started is not None:
            self._seconds, self._started = finished_time() - self._started, None

    @property
    def ms(self) -> float:
        """Milliseconds from `start` to `stop`. Reading it stops a running timer."""
        self.stop()
        return self._seconds * 1e3

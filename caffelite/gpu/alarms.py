"""Bad labels: a kernel notes them on the device, and the host asks when it next waits anyway."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from caffelite.core.step import Call
from caffelite.gpu.launcher import gpu

Report = Callable[[float, int], None]  # Is given the value and its position.


class Complaints(NamedTuple):
    """What a layer does about each kind of note, in the order of cuda/losses.cu."""

    refused: Report | None
    doubted: Report


class Alarms:
    """`words` is the kernel's argument."""

    def __init__(self, complaints: Complaints) -> None:
        self._gpu, self._complaints = gpu(), complaints
        self.words = self._gpu.zeros((len(complaints),), np.uint64)
        self._reset = self._gpu.bind_clear(self.words)

    @property
    def arm(self) -> Call:
        """The call that must follow each launch."""
        return functools.partial(self._gpu.check_later, self._check)

    def _check(self) -> None:
        words = np.empty(self.words.shape, np.uint64)
        self._gpu.download(self.words, words)
        if words.any():
            self._reset()
        for word, report in zip(words.tolist(), self._complaints, strict=True):
            if word and report:
                inverted_position, bits = divmod(word, 2**32)
                report(float(np.uint32(bits).view(np.float32)), 2**32 - 1 - inverted_position)

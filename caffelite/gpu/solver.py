"""A solver's work on the device: one launch each clears, measures and updates all parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.gpu.launcher import DEVICE, THREADS, Launcher, gpu, refreshing

_RULES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
_PIECE = np.dtype([("arrays", "u8", 4), ("multipliers", "f8", 2), ("count", "u8")])
_PIECE_VALUES = 8192

Parameter = tuple[Blob, Sequence[Blob], float, float]  # With histories, lr_mult and decay_mult.


class _Pieces:
    """A table of addresses. They stay good, since the step that uses them holds their Storages."""

    def __init__(self) -> None:
        self._rows: list[tuple[list[int], tuple[float, float], int]] = []

    def add(
        self, diff: Any, weights: Any = None, *histories: Any, lr: float = 0, decay: float = 0
    ) -> None:
        arrays = (weights, diff, *histories, None, None)[:4]
        for start in range(0, diff.size, _PIECE_VALUES):
            offset = start * diff.dtype.itemsize
            addresses = [array.pointer + offset if array else 0 for array in arrays]
            self._rows.append((addresses, (lr, decay), min(_PIECE_VALUES, diff.size - start)))

    def __len__(self) -> int:
        return len(self._rows)

    def upload(self) -> Any:
        return gpu().constant(np.array(self._rows, _PIECE).view(np.uint8))


def bind_clear(blobs: Sequence[Blob]) -> Step:
    step, pieces = Step("gpu clear"), _Pieces()
    for blob in blobs:
        pieces.add(step.overwrite_diff(blob, DEVICE))
    if pieces:
        launcher = Launcher("solver", blobs[0].dtype)
        step.add(launcher.for_each("clear_diffs", len(pieces), pieces.upload(), team=THREADS))
    return step


def bind_update(
    rule: str,
    parameters: Sequence[Parameter],
    factors: Array,
    l1: bool,
    clipped: Sequence[Blob],
    diverged: Any,
) -> Step:
    """`factors` holds those of cuda/solver.cu, as float64, whenever the step runs.

    If there are `clipped` blobs, the norm of their diffs decides on clipping. `diverged` is a
    LossJournal's flag, or None.
    """
    step, pieces = Step(f"gpu {rule}"), _Pieces()
    for blob, histories, lr, decay in parameters:
        arrays = (step.modify(each, DEVICE) for each in (blob, *histories))
        pieces.add(step.modify_diff(blob, DEVICE), *arrays, lr=lr, decay=decay)
    if not pieces:
        return step
    launcher = Launcher("solver", parameters[0][0].dtype)
    norm = _add_norm(step, launcher, clipped) if clipped else None
    live = factors.view([("values", np.float64, len(factors))]).reshape(())
    arguments = len(pieces), pieces.upload(), _RULES.index(rule), l1, live, norm, diverged
    return step.add(launcher.for_each("update", *arguments, team=THREADS))


def _add_norm(step: Step, launcher: Launcher, blobs: Sequence[Blob]) -> Any:
    pieces, norm = _Pieces(), gpu().empty((1,), np.float64)
    for blob in blobs:
        pieces.add(step.read_diff(blob, DEVICE))
    terms = sum(blob.count for blob in blobs)
    step.add(launcher.reduction("gradient_norm", 1, terms, len(pieces), pieces.upload(), norm))
    return norm


class LossJournal:
    """The losses of the iterations since it was last read, kept on the device.

    The flag `diverged` is set while one of them is not finite. Updates then leave the weights
    alone, so that the fault can still be traced when the host learns of it.
    """

    CAPACITY = 1024

    def __init__(self) -> None:
        self.device = gpu()
        self.length = 0  # The entry that passes add to; the owner moves it on.
        self._losses = self.device.zeros((self.CAPACITY,), np.float64)
        self.diverged = self.device.zeros((1,), np.uint32)
        self._clear = self.device.exclusive(
            self.device.bind_clear(self._losses), self.device.bind_clear(self.diverged)
        )

    def bind_add(self, tops: Sequence[tuple[Blob, float]]) -> Step:
        """A step that adds the weighted sums of these tops to the current entry."""
        step, entry = Step("gpu loss"), np.zeros((), np.uint32)
        for top, weight in tops:
            if top.count:
                arguments = top.count, step.read(top, DEVICE), np.float64(weight), entry
                launcher = Launcher("solver", top.dtype)
                results = self._losses, self.diverged
                launch = launcher.reduction("add_loss", 1, top.count, *arguments, *results)
                step.add(refreshing(entry, lambda: self.length, launch))
        return step

    def take(self) -> list[float]:
        """Wait for the finished entries, and start afresh."""
        losses = np.empty(self.length)
        self.device.download(self._losses.view(losses.shape), losses)
        self.length = 0
        self._clear()
        values: list[float] = losses.tolist()
        return values

"""Each iteration's loss, checked for divergence. A GPU keeps it until someone needs it."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from caffelite.core import context
from caffelite.core.layer import binding_key
from caffelite.core.step import Step
from caffelite.gpu.solver import LossJournal
from caffelite.net.engine import Engine
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.solvers import divergence


class LossWatch:
    """Keeps the last `average_loss` losses. Those of a GPU join them at the next `collect`.

    Several ranks average theirs on the host in every iteration, so they may not wait.
    """

    def __init__(self, engine: Engine, param: SolverParameter, *, may_wait: bool) -> None:
        self._engine, self._param, self._may_wait = engine, param, may_wait
        self._tops = [
            (top, weight)
            for node in engine.nodes
            for top, weight in zip(node.top, node.loss_weights, strict=True)
            if weight
        ]
        self._is_postponed = False
        self._check = partial(LossWatch._collect_for_reader, weakref.ref(self))
        self.restart(())

    def restart(self, window: Iterable[float]) -> None:
        """Go on from these losses, and drop those that are still on the device."""
        self._window = deque(enumerate(window))  # Each loss with the `count` before it.
        self.count = len(self._window)
        # Count and iteration of each loss that is not collected yet, and the part on the host.
        self._waiting: list[tuple[int, int, float]] = []
        self._journal: LossJournal | None = None
        self._adding = Step("")
        self._key: object = None
        self._is_open = False

    def smoothed(self) -> float:
        """The mean of the window."""
        losses = self.window(self.count)
        return sum(losses) / len(losses) if losses else math.nan

    def window(self, count: int) -> list[float]:
        """The losses that are left of those that there were when `self.count` was `count`."""
        self.collect()
        return [loss for before, loss in self._window if before < count]

    @property
    def _device(self) -> context.Device | None:
        return context.mode.device if self._may_wait else None

    @property
    def diverged(self) -> object:
        """The device's flag for a waiting loss that is not finite, or None."""
        journal = self._journal
        return journal.diverged if journal and journal.device is self._device else None

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """Within this, losses wait for `collect`. After it, reading any result collects them.

        Otherwise a script could take weights that have stopped moving for trained ones.
        """
        before, self._is_postponed = self._is_postponed, True
        try:
            yield
        finally:
            self._is_postponed = before
            if self._journal and self._waiting:
                self._journal.device.check_later(self._check)

    @staticmethod
    def _collect_for_reader(reference: weakref.ref[LossWatch]) -> None:
        watch = reference()
        if watch and not watch._is_postponed:
            with watch.postponed():
                watch.collect()

    def start(self) -> None:
        """Begin an iteration afresh, even if an exception ended the last between its passes."""
        if self._is_open:
            self.collect()

    def add_pass(self, iteration: int, passes: int) -> float:
        """Count the latest forward as one of several. Returns its share, or 0 from a GPU."""
        if len(self._waiting) >= LossJournal.CAPACITY:
            self.collect()
        if self._device is None:
            return self._finite(iteration, self._engine.loss()) / passes
        if self._journal is None or self._journal.device is not self._device:
            self.collect()
            self._journal = LossJournal()
        key = self._journal, passes, binding_key([top for top, _ in self._tops])
        if key != self._key:
            shares = [(top, weight / passes) for top, weight in self._tops]
            self._adding, self._key = self._journal.bind_add(shares), key
        self._adding()
        self._is_open = True
        return 0.0

    def finish(self, iteration: int, loss: float) -> None:
        """`loss` is what `add_pass` has returned in this iteration, in total."""
        self._waiting.append((self.count, iteration, loss))
        self.count += 1
        self._is_open = False
        if self._journal:
            self._journal.length += 1
        if self._device is None:
            self.collect()

    def collect(self) -> None:
        """Raises DivergenceError for the first loss that is not finite."""
        kept = self._journal.take() if self._journal else [0.0] * len(self._waiting)
        waiting, self._waiting, self._is_open = self._waiting, [], False
        if self._device is None:
            self._journal = None
        for (count, iteration, loss), rest in zip(waiting, kept, strict=True):
            self._window.append((count, self._finite(iteration, loss + rest)))
            while len(self._window) > self._param.average_loss:
                self._window.popleft()

    def _finite(self, iteration: int, loss: float) -> float:
        if not math.isfinite(loss):
            raise divergence.loss_error(self._engine, iteration, loss)
        return loss

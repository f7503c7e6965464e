"""Saves the last whole iteration of a run that an exception has ended.

Until its update, an iteration leaves the weights and the history alone. But it moves data
positions, random draws, statistics and the rate policy, so those are noted before it begins.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from caffelite.core.blob import Blob
from caffelite.core.layer import Layer, binding_key
from caffelite.core.step import Step, copy_step
from caffelite.errors import CaffeliteError, DivergenceError
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.solvers.divergence import NonFiniteData
from caffelite.solvers.ranks import Ranks
from caffelite.solvers.run import Moment, Run
from caffelite.solvers.signals import Shield


class Rescue:
    """Does nothing outside `standing_by`, so that `step` pays nothing for it."""

    def __init__(self, run: Run, nets: Sequence[Net], ranks: Ranks) -> None:
        self._run, self._nets, self._ranks = run, nets, ranks
        self._statistics = _Backup(_changed_by_passes(nets[0]))
        self._shield = Shield()
        self._start: Moment | None = None
        self._is_standing_by = self._is_half_updated = False
        self._pid = os.getpid()

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        self._shield, self._start, self._is_half_updated = Shield(), None, False
        self._pid = os.getpid()
        with self._shield.installed():
            try:
                self._is_standing_by = True
                yield
            finally:
                self._is_standing_by = False

    def note_start(self, *, testing: bool) -> None:
        """Call this before an iteration, and before the test that leads it if there is one."""
        if self._is_standing_by:
            self._start = None  # The present state is whole, and the backup is about not to be.
            self._statistics.take()
            self._start = self._run.moment(self._nets if testing else self._nets[:1])

    @contextmanager
    def updating(self) -> Iterator[None]:
        """For the update and its count. They happen on all ranks or none, and no signal cuts in."""
        if self._is_standing_by:
            self._ranks.meet()
        with self._shield:
            self._is_half_updated = True
            yield
            self._is_half_updated, self._start = False, None

    def save(self, error: BaseException, prepare_folder: Callable[[], str]) -> None:
        """Logs what comes of it. A failure must not take the place of `error`."""
        # A child that a layer has forked comes here too, if it ends by `sys.exit`.
        if os.getpid() != self._pid or not self._ranks.announce_failure(error):
            return
        run = self._run
        try:
            if not self._all_are_sound(error) or run.iteration == 0:
                return
            if not run.is_on_disk():
                if self._start:
                    self._statistics.put_back()
                run.save(prepare_folder(), self._start)
        except Exception as failure:
            logger.error("Iteration %d could not be saved: %s", run.iteration, failure)
            return
        logger.warning(
            "An exception has ended training. Its %d whole iteration(s) are saved: resume from %s",
            *(run.iteration, run.state_file),
        )

    def _all_are_sound(self, error: BaseException) -> bool:
        # Weights that have exploded may still be finite, and -resume must not pick those.
        has_diverged = isinstance(error, DivergenceError) and not isinstance(error, NonFiniteData)
        own = b"torn" if self._is_half_updated else b"%d" % self._run.iteration
        states = set(self._ranks.gather_bytes(b"diverged" if has_diverged else own))
        if b"diverged" in states:
            return False
        if b"torn" in states or len(states) > 1:
            raise CaffeliteError("the failure came in the middle of an update")
        return True


def _changed_by_passes(net: Net) -> list[Blob]:
    """Statistics, and whatever a Python layer holds, since nothing is known of what it does."""
    return [
        blob
        for layer in (node.layer for node in engine_of(net).nodes)
        for index, blob in enumerate(layer.blobs)
        if index in layer.frozen_params or type(layer).forward is not Layer.forward
    ]


class _Backup:
    """Copies of some blobs. On a GPU they stay there, so taking them waits for nothing."""

    def __init__(self, blobs: Sequence[Blob]) -> None:
        self._pairs = [(blob, Blob(dtype=blob.dtype)) for blob in blobs]
        self._steps: list[Step] = []
        self._key: object = None

    def take(self) -> None:
        key = binding_key([blob for blob, _ in self._pairs])
        if key != self._key:
            for blob, copy in self._pairs:
                copy.reshape_like(blob)
            self._steps, self._key = [copy_step(*pair) for pair in self._pairs], key
        for step in self._steps:
            step()

    def put_back(self) -> None:
        for blob, copy in self._pairs:
            blob.reshape_like(copy)
            copy_step(copy, blob)()

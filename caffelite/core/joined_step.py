"""Many steps as one, so that almost no Python runs between their kernels.

Each kernel pushes the interpreter out of the caches, and the other threads wait while it comes
back. So the bookkeeping of all the steps is done together, before and after their kernels.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from caffelite.core.step import Call, Step, WhenChanged
from caffelite.core.storage import HOST, Copy, Storage


class JoinedStep:
    """Takes steps for as long as none needs a conversion or a cache that an earlier one spoils."""

    def __init__(self) -> None:
        self._step = Step("joined")
        self._read: dict[Storage, set[Copy]] = {}
        self._written: dict[Storage, Copy] = {}
        self._caches: list[WhenChanged] = []
        self._calls: list[Call] = []

    def take(self, step: Step) -> bool:
        """Append a step, if that changes no result. Only before the first call."""
        caches = [call for call in step.calls if isinstance(call, WhenChanged)]
        calls = [call for call in step.calls if not isinstance(call, WhenChanged)]
        if not (all(map(_knows_only_arrays, calls)) and self._can_precede(step, caches)):
            return False
        for storage, copy in step.reads:
            copies = self._read.setdefault(storage, set())
            if storage not in self._written and copy not in copies:
                self._step.reads.append((storage, copy))
            copies.add(copy)
        self._written.update(step.writes)
        self._caches += caches
        self._calls += calls
        return True

    def _can_precede(self, step: Step, caches: list[WhenChanged]) -> bool:
        cached = (blob.data_storage for cache in caches for blob in cache.sources)
        return (
            self._written.keys().isdisjoint(cached)
            and all(self._can_read(storage, copy) for storage, copy in step.reads)
            # What an earlier step has read may be the source of a deferred blob.
            and self._read.keys().isdisjoint(storage for storage, _ in step.writes)
        )

    def _can_read(self, storage: Storage, copy: Copy) -> bool:
        if storage in self._written:
            return self._written[storage] == copy
        return copy is HOST or self._read.get(storage, set()) <= {HOST, copy}

    def __call__(self) -> None:
        if not self._step.calls:
            sources = dict.fromkeys(blob for cache in self._caches for blob in cache.sources)
            self._step.calls = [
                WhenChanged(sources, partial(_call_all, self._caches)),
                *self._calls,
            ]
            self._step.writes = list(self._written.items())
        self._step()


def _call_all(calls: list[WhenChanged]) -> None:
    for call in calls:
        call()


def _knows_only_arrays(call: Call) -> bool:
    """Any other call may reach for a blob whose bookkeeping has yet to be done."""
    if isinstance(call, partial):
        return call.func is np.copyto
    return type(call).__module__.startswith(("caffelite._kernels.", "cudnn_ctypes."))

"""Keeps two threads from running one net at the same time."""

from __future__ import annotations

import threading

from caffelite.core.locks import Guard
from caffelite.errors import UsageError


class PassLock:
    """A reentrant lock that a forked child finds open, and that knows if threads share the net."""

    def __init__(self) -> None:
        self._guard = Guard()
        self._open()
        self.used_by_workers = False

    def _open(self) -> None:
        self._lock = self._guard.lock
        self._main_thread = threading.main_thread().ident

    def taken(self, *, wait: bool = False) -> PassLock:
        """The lock, for a `with` to release.

        Only a call that brings its own inputs can `wait`: another's are in the blobs by then.
        """
        if self._lock is not self._guard.lock:  # After a fork.
            self._open()
        if not self._lock.acquire(wait):
            raise UsageError(
                "another thread is running this net. Give each thread a net of its own "
                "(share_with saves the memory), or pass the inputs to forward() as keywords."
            )
        if threading.get_ident() != self._main_thread:
            self.used_by_workers = True
        return self

    # Not a generator with `contextmanager`, whose cost shows in every pass of a small net.
    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._lock.release()

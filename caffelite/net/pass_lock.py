"""Keeps two threads from running one net at the same time."""

from __future__ import annotations

import os
import threading

from caffelite.errors import UsageError


class PassLock:
    """A reentrant lock that a forked child finds open, and that knows if threads share the net."""

    def __init__(self) -> None:
        self._lock, self._pid = threading.RLock(), os.getpid()
        self.used_by_workers = False

    def acquire(self, *, wait: bool) -> None:
        """Only a call that brings its own inputs can `wait`: another's are in the blobs by then."""
        if self._pid != os.getpid():
            self._lock, self._pid = threading.RLock(), os.getpid()
        if not self._lock.acquire(blocking=wait):
            raise UsageError(
                "another thread is running this net. Give each thread a net of its own "
                "(share_with saves the memory), or pass the inputs to forward() as keywords."
            )
        if threading.current_thread() is not threading.main_thread():
            self.used_by_workers = True

    def release(self) -> None:
        self._lock.release()

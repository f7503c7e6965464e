"""A lock that survives a fork."""

from __future__ import annotations

import threading
import weakref

from caffelite import system


class Guard:
    """`lock` is reentrant. A forked child finds it open, whichever thread held it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _guards.add(self)


_guards: weakref.WeakSet[Guard] = weakref.WeakSet()


def _open_all() -> None:
    for guard in _guards:
        guard.lock = threading.RLock()


system.on_fork(after_in_child=_open_all)

"""Borrowing a script's signal handlers for a while, in this process and not in its children."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

Handler = Callable[[int, FrameType | None], object]


class _Loan(NamedTuple):
    handler: Handler
    previous: dict[int, Any]

    def give_back(self) -> None:
        for number, previous in self.previous.items():
            if signal.getsignal(number) == self.handler:  # Else the script has set another since.
                signal.signal(number, signal.SIG_DFL if previous is None else previous)


_loans: list[_Loan] = []
_masks_before_fork: dict[int, Iterable[int]] = {}  # By thread, since any thread may fork.


def in_main_thread() -> bool:
    """Python runs handlers there, and only there lets them be set."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def borrowed(numbers: Iterable[int], handler: Handler) -> Iterator[None]:
    """Send these signals to `handler` within the block, if this is the main thread."""
    if not in_main_thread():
        yield
        return
    loan = _Loan(handler, {number: signal.getsignal(number) for number in numbers})
    depth = len(_loans)
    try:
        _loans.append(loan)
        for number in loan.previous:
            signal.signal(number, handler)
        yield
    finally:
        loan.give_back()
        del _loans[depth:]


def _block_for_fork() -> None:
    """Python forgets a signal that reaches a new child before its hooks run; the kernel does not.

    Without this, a `terminate()` right after `start()` would now and then be lost.
    """
    if numbers := {number for loan in _loans for number in loan.previous}:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        _masks_before_fork[threading.get_ident()] = mask


def _unblock() -> None:
    if (mask := _masks_before_fork.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _give_all_back() -> None:
    while _loans:
        _loans.pop().give_back()
    _unblock()


os.register_at_fork(before=_block_for_fork, after_in_parent=_unblock, after_in_child=_give_all_back)

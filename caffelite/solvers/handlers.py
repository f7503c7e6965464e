"""Borrowing a script's signal handlers for a while, in this process and not in its children."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from caffelite import system

Handler = Callable[[int, FrameType | None], object]


class _Loan(NamedTuple):
    handler: Handler
    previous: dict[int, Any]

    def give_back(self) -> None:
        for number, previous in self.previous.items():
            if signal.getsignal(number) == self.handler:  # Else the script has set another since.
                signal.signal(number, signal.SIG_DFL if previous is None else previous)


_loans: list[_Loan] = []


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


def _borrowed_signals() -> set[int]:
    return {number for loan in _loans for number in loan.previous}


def _give_all_back() -> None:
    while _loans:
        _loans.pop().give_back()


system.hold_signals_over_fork(_borrowed_signals, in_child=_give_all_back)

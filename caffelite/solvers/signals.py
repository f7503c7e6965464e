"""Holds signals back until the solver is between two iterations."""

from __future__ import annotations

import enum
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FrameType

from caffelite import system
from caffelite.solvers.handlers import Handler, borrowed, in_main_thread
from caffelite.solvers.ranks import Ranks

_IMPATIENCE_SECONDS = 0.5  # Launchers such as `timeout` deliver one Ctrl-C twice, at once.


class Effect(enum.Flag):
    NONE = 0
    SNAPSHOT = enum.auto()
    STOP = enum.auto()


class Watcher:
    """Notes signals. A second Ctrl-C does not wait, in case the iteration never ends."""

    def __init__(self, effects: Mapping[int, Effect]) -> None:
        self._effects = effects
        self._pending: set[int] = set()
        self._first_interrupt: float | None = None
        self.received: set[int] = set()

    def note(self, number: int, frame: object) -> None:
        self._pending.add(number)
        self.received.add(number)
        if number == signal.SIGINT and Effect.STOP in self._effects[number]:
            self._first_interrupt = self._first_interrupt or time.monotonic()
            if time.monotonic() - self._first_interrupt > _IMPATIENCE_SECONDS:
                raise KeyboardInterrupt

    def wants_stop(self, ranks: Ranks | None = None) -> bool:
        """Whether this process has been asked to stop; with `ranks`, whether any of them has."""
        numbers = frozenset(self._pending)
        return Effect.STOP in self._effect_of(ranks.union(numbers) if ranks else numbers)

    def take(self, ranks: Ranks) -> Effect:
        """What any rank has been asked for since the last call."""
        numbers = ranks.union(frozenset(self._pending))
        self._pending -= numbers
        self.received |= numbers
        return self._effect_of(numbers)

    def _effect_of(self, numbers: frozenset[int]) -> Effect:
        effect = Effect.NONE
        for number in numbers:
            effect |= self._effects.get(number, Effect.NONE)
        return effect


_active: list[Watcher] = []
system.on_fork(after_in_child=_active.clear)


@contextmanager
def watching(effects: Mapping[int, Effect]) -> Iterator[Watcher]:
    """Give signals these effects on any solver that runs in the block, in the main thread."""
    watcher, depth = Watcher(effects), len(_active)
    if not in_main_thread():
        yield watcher
        return
    with borrowed(effects, watcher.note):
        try:
            _active.append(watcher)
            yield watcher
        finally:
            del _active[depth:]


@contextmanager
def deferred() -> Iterator[Watcher]:
    """The watcher of an enclosing `watching`; or else, as in a script, one that only delays.

    Ctrl-C and SIGTERM then do what they would have done, once the block ends, and SIGTERM gets a
    snapshot first. A signal for which the script has its own handler is left alone.
    """
    if _active and in_main_thread():
        yield _active[-1]
        return
    effects: dict[int, Effect] = {}
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        effects[signal.SIGINT] = Effect.STOP
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        effects[signal.SIGTERM] = Effect.SNAPSHOT | Effect.STOP
    with watching(effects) as watcher:
        yield watcher
    for number in sorted(watcher.received & effects.keys(), reverse=True):
        signal.raise_signal(number)


class Shield:
    """Keeps signal handlers, which may raise, out of `with` blocks that must not be cut short.

    Setting handlers is too slow for each iteration, so `installed` does it once for many blocks.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Handler] = {}
        self._held: list[int] | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        found = {number: signal.getsignal(number) for number in signal.valid_signals()}
        self._handlers = {number: each for number, each in found.items() if callable(each)}
        with borrowed(self._handlers, self._pass_on):
            yield

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        if self._held is None:
            self._handlers[number](number, frame)
        else:
            self._held.append(number)

    def __enter__(self) -> None:
        self._held = []

    def __exit__(self, *_: object) -> None:
        held, self._held = self._held, None
        for number in held or ():
            self._handlers[number](number, None)

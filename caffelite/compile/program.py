"""Program: a region's ops, bound in the arena, as one Step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from caffelite._kernels.layout import CopyBox
from caffelite._kernels.sequence import CallSequence
from caffelite.compile.arena import Lifetime
from caffelite.compile.nesting import Nesting
from caffelite.compile.ops import Op, PieceCopy
from caffelite.compile.value import Value
from caffelite.core.step import Call, Step, WhenChanged
from caffelite.core.storage import Copy, Form
from caffelite.errors import run_located

# For tests: fill each value with NaN after its last use, so that a later read cannot go unnoticed.
poison_dead_values = False


class Access(NamedTuple):
    """An op, with the forms of values that it reads and writes."""

    op: Op
    reads: list[tuple[Value, Copy]]
    writes: list[tuple[Value, Copy]]

    @classmethod
    def of(cls, op: Op, step: Step) -> Access:
        reads, writes = (
            [(storage, copy) for storage, copy in dict.fromkeys(used) if isinstance(storage, Value)]
            for used in (step.reads, step.writes)
        )
        return cls(op, reads, writes)


@dataclass
class Listing:
    """The ops in order. Those with indices in `loop` run once for each piece."""

    accesses: list[Access]
    loop: range
    pieces: int
    nesting: Nesting
    arena_bytes: int = 0
    places: dict[tuple[Value, Copy], tuple[int, Lifetime]] = field(default_factory=dict)


class Program:
    """Calling it runs the region. On a CPU that is one native call, unless an op needs Python."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        steps = [_bind_in_place(access) for access in listing.accesses]
        self.kernels = [step.kernel for step in steps]
        self._schedule = list(self._scheduled(steps))
        self._sequence = CallSequence([call for _, call in self._schedule])
        # No op writes a parameter, so all packed and folded weights can be checked at once.
        caches = [call for step in steps for call in step.calls if isinstance(call, WhenChanged)]
        sources = dict.fromkeys(blob for cache in caches for blob in cache.sources)
        self._refresh = WhenChanged(sources, partial(_call_all, caches))
        self._step = _outer_step(steps).add(self._refresh).add(self._sequence)

    def __call__(self) -> None:
        run_located(self._step, self._place_of_failure)

    def _place_of_failure(self) -> dict[str, str | None]:
        at = self._sequence.failed_at
        return {} if at is None else self.listing.accesses[self._schedule[at][0]].op.place()

    def timed(self, clock: Callable[[], float]) -> list[float]:
        """Run it, and return each op's seconds."""
        seconds = [0.0] * len(self.kernels)

        def run_and_time() -> None:
            for index, call in self._schedule:
                start = clock()
                call()
                seconds[index] += clock() - start

        step = Step("timed").extend(self._step)
        step.calls = [self._refresh, run_and_time]
        step()
        return seconds

    def _scheduled(self, steps: list[Step]) -> Iterator[tuple[int, Call]]:
        """Every call of a pass, with the index of its op."""
        listing, loop = self.listing, self.listing.loop
        poison = self._poison() if poison_dead_values else {}
        order = [
            *((index, 0) for index in range(loop.start)),
            *((index, piece) for piece in range(listing.pieces) for index in loop),
            *((index, listing.pieces - 1) for index in range(loop.stop, len(steps))),
        ]
        for index, piece in order:
            calls = [call for call in steps[index].calls if not isinstance(call, WhenChanged)]
            if isinstance(listing.accesses[index].op, PieceCopy):
                calls = [calls[piece]]
            calls = [call for call in calls if not (isinstance(call, CopyBox) and call.is_idle)]
            for lifetime, fill in poison.get(index, ()):
                if (
                    lifetime.first >= loop.start
                    or piece == listing.pieces - 1
                    or index < loop.start
                ):
                    calls.append(fill)
            yield from ((index, call) for call in calls)

    def _poison(self) -> dict[int, list[tuple[Lifetime, Call]]]:
        dying: dict[int, list[tuple[Lifetime, Call]]] = defaultdict(list)
        for (value, copy), (_, lifetime) in self.listing.places.items():
            if copy.form is not Form.DEVICE:
                bits = value.memory[copy].view(np.uint8)
                dying[lifetime.last].append((lifetime, partial(bits.fill, 0xFF)))
        return dying


def _bind_in_place(expected: Access) -> Step:
    step = expected.op.bound()
    if Access.of(expected.op, step) != expected:  # The arena's places would be wrong.
        raise RuntimeError(f"the {step.kernel} kernel was bound to other values the second time")
    return step


def _outer_step(steps: list[Step]) -> Step:
    """A step with no calls yet, that reads and writes what these do outside the arena."""
    whole = Step("program")
    reads = (read for step in steps for read in step.reads if not isinstance(read[0], Value))
    writes = []
    for storage, copy in (write for step in steps for write in step.writes):
        if not isinstance(storage, Value):
            writes.append((storage, copy))
        elif storage.home is not None and copy == storage.written:
            writes.append((storage.home, copy))
    whole.reads, whole.writes = list(dict.fromkeys(reads)), list(dict.fromkeys(writes))
    return whole


def _call_all(calls: list[WhenChanged]) -> None:
    for call in calls:
        call()

"""Spares copies of a dense block, by giving its source and its target the same memory.

So a Permute to channels-last costs nothing, nor does a Concat or a Slice of a single row.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from caffelite._kernels.layout import CopyBox
from caffelite.compile.value import Value
from caffelite.core.step import Step
from caffelite.core.storage import Copy, Form

Held = tuple[Value, Copy]  # One form of a value.


class Place(NamedTuple):
    """The elements of a form from `start` on."""

    held: Held
    start: int


class Nesting:
    """Which forms lie inside which. That is safe because nothing changes a value once written."""

    def __init__(self) -> None:
        self.places: dict[Held, Place] = {}

    def note(self, step: Step, reads: Sequence[Held], writes: Sequence[Held]) -> None:
        """For a step that is bound to the values' present memory."""
        copies = [call for call in step.calls if isinstance(call, CopyBox)]
        if not copies or len(copies) < len(step.calls):
            return
        sources, targets = _Addresses(reads), _Addresses(writes)
        for source, target, nbytes in filter(None, (call.block for call in copies)):
            first, second = sources.at(source), targets.at(target)
            if first and second and not self._nest(first.held, second, nbytes):
                self._nest(second.held, first, nbytes)

    def _nest(self, inner: Held, place: Place, nbytes: int) -> bool:
        value, copy = inner
        is_at_home = value.home is not None and copy == (value.written or copy)
        is_free = not is_at_home and inner not in self.places
        if fits := is_free and value.nbytes == nbytes and self.outermost(place.held).held != inner:
            self.places[inner] = place
        return fits

    def outermost(self, held: Held) -> Place:
        """The form whose memory this one uses: itself, unless it is nested or is a window."""
        start = 0
        while place := self.places.get(held) or _around_window(held[0]):
            held, start = place.held, start + place.start
        return Place(held, start)


def _around_window(value: Value) -> Place | None:
    if value.window_of is None:
        return None
    whole, channel = value.window_of
    return Place((whole, Copy.of(whole.shape, Form.CHANNELS_LAST)), channel)


class _Addresses:
    """Finds the form that an address is part of. A Concat may have thousands to look among."""

    def __init__(self, forms: Sequence[Held]) -> None:
        self._forms = {v.memory[copy].ctypes.data: (v, copy) for v, copy in forms if v.memory}
        self._starts = sorted(self._forms)

    def at(self, address: int) -> Place | None:
        if not (count := bisect.bisect(self._starts, address)):
            return None
        value, _ = held = self._forms[self._starts[count - 1]]
        offset = address - self._starts[count - 1]
        return Place(held, offset // value.dtype.itemsize) if offset < value.nbytes else None

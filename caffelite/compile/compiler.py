"""The stages of compiling, in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from caffelite.compile.arena import DEVICE_ALIGNMENT, HOST_ALIGNMENT, Arena, Lifetime, place
from caffelite.compile.element_types import fuse_in_precision
from caffelite.compile.graph import Graph
from caffelite.compile.lowering import Lowered, lower, needed_for
from caffelite.compile.nesting import Nesting
from caffelite.compile.ops import Conversion, CopyIn, CopyOut, LayerOp, Op
from caffelite.compile.pieces import find_pieces
from caffelite.compile.program import Access, Listing, Program
from caffelite.compile.value import Value, blob_of, give_value
from caffelite.compile.windows import make_windows
from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.storage import HOST, Copy, Form, Storage
from caffelite.narrow.precision import Precision


@dataclass(frozen=True)
class Ends:
    """Where a program meets lasting memory. Each Storage is keyed by the blob that owns it."""

    inputs: Mapping[str, Storage]
    keep: Mapping[str, Storage]  # These get their blobs' values. No other blob is written.
    saved: Mapping[str, Storage] = field(default_factory=dict)  # These get copies of the inputs.
    params: Mapping[Blob, Blob] = field(default_factory=dict)  # Stand-ins for parameters.


def compile_graph(
    graph: Graph,
    ends: Ends,
    arena: Arena,
    *,
    only_kept: bool = False,
    precision: Precision | None = None,
) -> Program:
    """With `only_kept`, layers that no kept blob depends on are left out."""
    lowered = lower(graph, ends.params)
    copies_out = _give_homes(lowered, ends)
    kept = {lowered.results[name] for name in ends.keep}
    if only_kept:
        lowered = lowered._replace(ops=needed_for(lowered.ops, kept))
    looped, pieces, once = _fuse_whole_or_in_pieces(lowered, kept, precision)
    listing = _bind_dry(lowered, ends, looped, pieces, [*once, *copies_out])
    _place(listing, arena)
    return Program(listing)


def _give_homes(lowered: Lowered, ends: Ends) -> list[Op]:
    """A kept value is written straight to its blob. If it has several, the others get copies."""
    copies: list[Op] = []
    for name, storage in ends.saved.items():
        if name in lowered.inputs:
            lowered.inputs[name].home = storage
    for name, storage in ends.keep.items():
        value = lowered.results[name]
        if value.home is not None or value in lowered.inputs.values():
            source, value = value, give_value(blob_of(value), name)
            copies.append(CopyOut(source, value))
        value.home = storage
    return copies


def _fuse_whole_or_in_pieces(
    lowered: Lowered, kept: set[Value], precision: Precision | None
) -> tuple[Sequence[Op], int, Sequence[Op]]:
    """The ops that run for each piece, the number of pieces, and the ops that run once."""
    on_cpu = context.mode.device is None

    def fuse(ops: Sequence[LayerOp], needed: set[Value]) -> list[LayerOp]:
        fused = fuse_in_precision(ops, needed, precision)
        if on_cpu:
            make_windows(fused, needed)
        return fused

    pieces = find_pieces(lowered.ops, lowered.inputs.values(), kept) if on_cpu else None
    if pieces is None:
        return [], 1, fuse(lowered.ops, kept)
    looped = fuse(pieces.ops, {paste.source for paste in pieces.pastes})
    return [*pieces.cuts, *looped, *pieces.pastes], pieces.count, fuse(pieces.rest, kept)


def _bind_dry(
    lowered: Lowered, ends: Ends, looped: Sequence[Op], pieces: int, once: Sequence[Op]
) -> Listing:
    """Learn which forms each op reads and writes, and convert where neighbours differ."""
    trial = _Trial({value: ends.inputs[name] for name, value in lowered.inputs.items()})
    in_loop = [access for op in looped for access in trial.accesses(op)]
    after = [access for op in once for access in trial.accesses(op)]
    before = trial.copies_in()
    loop = range(len(before), len(before) + len(in_loop))
    return Listing([*before, *in_loop, *after], loop, pieces, trial.nesting)


class _Trial:
    """Binds ops in turn to memory that is thrown away, and notes what forms each value has."""

    def __init__(self, inputs: Mapping[Value, Storage]) -> None:
        self._inputs, self._unread = inputs, set(inputs)
        self._known: set[tuple[Value, Copy]] = set()
        self.nesting = Nesting()
        for value, storage in inputs.items():
            value.written = Copy.of(value.shape, Blob.over(storage, value.shape).form)

    def accesses(self, op: Op) -> Iterator[Access]:
        """The conversions that the op needs, and then the op."""
        access = self._try(op)
        for value, copy in access.reads:
            if value in self._unread:  # It is copied in anyway, so it may as well change form.
                self._unread.remove(value)
                value.written = copy
                self._known.add((value, copy))
            yield from self._conversions(value, copy)
        for value, copy in access.writes:
            value.written = copy
            self._known.add((value, copy))
        yield access

    def copies_in(self) -> list[Access]:
        """An input that nothing reads is copied only if it is to be saved."""
        return [
            self._try(CopyIn(storage, value))
            for value, storage in self._inputs.items()
            if value.home is not None or value not in self._unread
        ]

    def _conversions(self, value: Value, copy: Copy) -> Iterator[Access]:
        if (value, copy) in self._known:
            return
        if value.written is None:
            raise RuntimeError(f'"{value.name}" is read, but no step says that it writes it')
        if copy is not HOST:
            yield from self._conversions(value, HOST)
        source = value.written if copy is HOST else HOST
        self._known.add((value, copy))
        yield Access(Conversion(value, source, copy), [(value, source)], [(value, copy)])

    def _try(self, op: Op) -> Access:
        access = Access.of(op, step := op.bound())
        if isinstance(op, LayerOp):
            self.nesting.note(step, access.reads, access.writes)
        for value, _ in (*access.reads, *access.writes):
            value.memory.clear()
        return access


def _place(listing: Listing, arena: Arena) -> None:
    """Give each form of each value its memory: its home, a place in the arena, or another's."""
    lifetimes = _lifetimes(listing)
    for value, copy in list(lifetimes):
        if value.home is not None and copy == value.written:
            value.memory[copy] = value.home.flat(value.capacity, copy.form)
            del lifetimes[value, copy]
    for on_device, alignment in ((False, HOST_ALIGNMENT), (True, DEVICE_ALIGNMENT)):
        held = [key for key in lifetimes if (key[1].form is Form.DEVICE) == on_device]
        offsets, nbytes = place([lifetimes[key] for key in held], alignment)
        if held:
            arena.reserve(nbytes, on_device)
        listing.arena_bytes += nbytes
        for (value, copy), offset in zip(held, offsets, strict=True):
            value.memory[copy] = arena.array(offset, value.capacity, value.dtype, on_device)
            listing.places[value, copy] = offset, lifetimes[value, copy]
    for value, copy in listing.nesting.places:
        (outer, form), start = listing.nesting.outermost((value, copy))
        value.memory[copy] = outer.memory[form][start : start + value.capacity]


def _lifetimes(listing: Listing) -> dict[tuple[Value, Copy], Lifetime]:
    uses: dict[tuple[Value, Copy], list[int]] = {}
    for index, access in enumerate(listing.accesses):
        for key in (*access.reads, *access.writes):
            uses.setdefault(listing.nesting.outermost(key).held, []).append(index)
    loop, lifetimes = listing.loop, {}
    for (value, copy), indices in uses.items():
        first, last = indices[0], indices[-1]
        # What crosses an end of the loop is in use for every piece.
        if first < loop.start <= last < loop.stop:
            last = loop.stop - 1
        if loop.start <= first < loop.stop <= last:
            first = loop.start
        lifetimes[value, copy] = Lifetime(value.nbytes, first, last)
    return lifetimes

"""A Program as text, for `caffelite summary --plan` and for tests of the compiler."""

from __future__ import annotations

from caffelite.compile.program import Access, Listing, Program
from caffelite.compile.value import Value
from caffelite.core.storage import Copy, Form

_FORMS = {Form.HOST: "", Form.CHANNELS_LAST: " channels-last", Form.DEVICE: " gpu"}


def describe_program(program: Program) -> list[str]:
    """One line for each op: its kernel and layers, what it reads, and what it writes where."""
    listing, lines = program.listing, []
    for index, (access, kernel) in enumerate(zip(listing.accesses, program.kernels, strict=True)):
        if listing.loop and index == listing.loop.start:
            lines.append(f"for each of {listing.pieces} pieces:")
        indent = "  " * (index in listing.loop)
        lines.append(f"{indent}{kernel}{_layers(access)}: {_flow(listing, access)}")
        if access.op.refusal:
            lines.append(f"{indent}  not fused: {access.op.refusal}")
    return lines


def _layers(access: Access) -> str:
    names = ", ".join(line.param.name for line in access.op.lines)
    return f" [{names}]" if names else ""


def _flow(listing: Listing, access: Access) -> str:
    reads = ", ".join(value.name for value, _ in access.reads)
    writes = ", ".join(_written(listing, value, copy) for value, copy in access.writes)
    return f"{reads} -> {writes}".strip()


def _written(listing: Listing, value: Value, copy: Copy) -> str:
    shape = "x".join(map(str, value.shape)) or "scalar"
    place = listing.places.get((value, copy))
    where = "kept" if place is None else f"at {place[0]:,}"
    outer, _ = listing.nesting.outermost((value, copy)).held
    where = where if outer is value else f"in {outer.name}"
    return f"{value.name} ({shape} {value.dtype}{_FORMS[copy.form]}, {where})"

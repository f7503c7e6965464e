"""A net's plan as text, for `caffelite summary --plan`."""

from __future__ import annotations

from collections.abc import Iterator

from caffelite.compile.text import describe_program
from caffelite.core import context
from caffelite.net.chain import Chain
from caffelite.net.engine import Engine
from caffelite.net.node import Node
from caffelite.net.region import Region, can_compile


def describe_plan(engine: Engine) -> Iterator[str]:
    """What a whole forward pass would do at the present sizes. Nothing is run."""
    for part in engine.plan.parts(range(len(engine.nodes))):
        if isinstance(part, Region):
            yield from _describe_region(part)
        elif not part.nodes[0].layer.is_input:
            yield _describe_chain(part)


def _describe_region(region: Region) -> Iterator[str]:
    program, _ = region.prepare()
    arena = program.listing.arena_bytes
    yield f"compiled, {len(region.nodes)} layers, with an arena of {arena:,} bytes:"
    yield from (f"  {line}" for line in describe_program(program))


def _describe_chain(chain: Chain) -> str:
    names = ", ".join(node.name for node in chain.nodes)
    return f"eager, since {_why_eager(chain.nodes[0])}: {chain.bound_kernel()} [{names}]"


def _why_eager(node: Node) -> str:
    layer = node.layer
    reasons = {
        "CAFFELITE_OPTIMIZE is 0": not context.mode.optimize,
        "it needs backward": node.needs_backward,
        "its shapes may depend on values": layer.shapes_depend_on_values,
        "it has a loss weight": any(node.loss_weights),
        "it is not known to be pure": not can_compile(node),
        "a script holds its weights": any(blob.data_storage.leased for blob in layer.blobs),
    }
    return next((reason for reason, holds in reasons.items() if holds), "there is no blob to hide")

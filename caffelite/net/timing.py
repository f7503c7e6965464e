"""Times a plan kernel by kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from caffelite.core.timer import finished_time
from caffelite.net.chain import Chain
from caffelite.net.node import Node
from caffelite.net.plan import Plan
from caffelite.net.region import Region


@dataclass
class LayerTime:
    """A layer that is fused into another takes no time; its kernel says which."""

    node: Node
    timed: Sequence[Node] = field(default_factory=list)  # The layers whose work its times cover.
    forward_ms: float = 0.0
    backward_ms: float = 0.0
    forward_kernel: str = "shared"  # A region has no op for a layer that only shares memory.
    backward_kernel: str = ""


def time_layers(
    plan: Plan, nodes: Sequence[Node], iterations: int, backward: bool
) -> list[LayerTime]:
    """Mean times over some passes of a plan that has run before."""
    times, to_mean_ms = {node: LayerTime(node) for node in nodes}, 1e3 / iterations
    for _ in range(iterations):
        chains = []
        for part in plan.parts(range(len(nodes))):
            if isinstance(part, Region):
                _time_region(part, times, to_mean_ms)
            else:
                times[part.nodes[0]].forward_ms += _seconds(part.forward) * to_mean_ms
                chains.append(part)
        for chain in reversed(chains):
            _finish_chain(chain, times, to_mean_ms, backward)
    return list(times.values())


def _finish_chain(
    chain: Chain, times: dict[Node, LayerTime], to_mean_ms: float, backward: bool
) -> None:
    if backward:
        times[chain.nodes[0]].backward_ms += _seconds(chain.backward) * to_mean_ms
    _name_kernels(times, chain.nodes, *chain.kernels)


def _time_region(region: Region, times: dict[Node, LayerTime], to_mean_ms: float) -> None:
    """Copies and conversions count towards the next layer, or at the end towards the last."""
    program, _ = region.prepare()
    nodes_by_line = dict(zip(region.lines, region.nodes, strict=True))
    ops, waiting, head = [access.op for access in program.listing.accesses], 0.0, region.nodes[0]
    for op, kernel, seconds in zip(ops, program.kernels, program.timed(finished_time), strict=True):
        waiting += seconds * to_mean_ms
        if nodes := [nodes_by_line[line] for line in op.lines]:
            head = nodes[0]
            _name_kernels(times, nodes, kernel, "")
            times[head].forward_ms, waiting = times[head].forward_ms + waiting, 0.0
    times[head].forward_ms += waiting


def _name_kernels(
    times: dict[Node, LayerTime], nodes: Sequence[Node], forward: str, backward: str
) -> None:
    head, fused = times[nodes[0]], f"in {nodes[0].name}"
    head.timed, head.forward_kernel, head.backward_kernel = nodes, forward, backward
    for node in nodes[1:]:
        times[node].forward_kernel = fused
        times[node].backward_kernel = fused if node.needs_backward else ""


def _seconds(action: Callable[[], None]) -> float:
    start = finished_time()
    action()
    return finished_time() - start

"""Times a plan group by group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from caffelite.core.timer import finished_time
from caffelite.net.groups import Group
from caffelite.net.node import Node
from caffelite.net.plan import Plan


@dataclass(frozen=True)
class LayerTime:
    """A layer that is fused into another takes no time; its kernel says which."""

    node: Node
    timed: list[Node]  # The layers whose work its times cover.
    forward_ms: float
    backward_ms: float
    forward_kernel: str
    backward_kernel: str


def time_layers(plan: Plan, iterations: int, backward: bool) -> list[LayerTime]:
    """Mean times over some passes of a plan that has run before."""
    forward_ms: dict[Node, float] = defaultdict(float)
    backward_ms: dict[Node, float] = defaultdict(float)
    for _ in range(iterations):
        plan.forget_deferred()
        for segment in plan.segments:
            segment.prepare()
            for group in segment.groups:
                forward_ms[group.head] += _time(group.head, group.forward) / iterations
        for group in reversed(_groups(plan)) if backward else ():
            backward_ms[group.head] += _time(group.head, group.backward) / iterations
    return [
        LayerTime(
            node,
            group.nodes if node is group.head else [],
            forward_ms[node],
            backward_ms[node],
            *_kernels(group, node),
        )
        for group in _groups(plan)
        for node in group.nodes
    ]


def _groups(plan: Plan) -> list[Group]:
    return [group for segment in plan.segments for group in segment.groups]


def _kernels(group: Group, node: Node) -> tuple[str, str]:
    fused = f"in {group.head.name}"
    return group.kernels if node is group.head else (fused, fused if node.needs_backward else "")


def _time(node: Node, action: Callable[[], None]) -> float:
    start = finished_time()
    node.run(action)
    return (finished_time() - start) * 1e3

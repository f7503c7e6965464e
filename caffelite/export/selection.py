"""Which part of a net is exported: its outputs, what they need, and where that begins."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from caffelite.core.blob import Blob
from caffelite.errors import DefinitionError, UsageError, suggestion
from caffelite.net.engine import Engine
from caffelite.net.node import Node


class Top(NamedTuple):
    """A value in the net. Unlike a blob, it stays what it is when a later layer runs in place."""

    node: Node
    position: int

    @property
    def name(self) -> str:
        return self.node.param.top[self.position]

    @property
    def blob(self) -> Blob:
        return self.node.top[self.position]


class Selection:
    """`nodes` compute `outputs` from `inputs`, in the net's order."""

    def __init__(self, engine: Engine, output_names: Iterable[str] | None) -> None:
        self.engine = engine
        self.sources: dict[Node, list[Top]] = {}  # Where each bottom comes from.
        latest: dict[str, Top] = {}
        for node in engine.nodes:
            self.sources[node] = [latest[name] for name in node.param.bottom]
            latest.update((name, Top(node, i)) for i, name in enumerate(node.param.top))

        self.outputs = self._default_outputs(latest) if output_names is None else {}
        for name in output_names or ():
            if name not in latest:
                raise UsageError(f'the net has no blob called "{name}".{suggestion(name, latest)}')
            self.outputs[name] = latest[name]
        if not self.outputs:
            raise DefinitionError("there is nothing to export; name the blobs to compute")

        needed = self._needed_for(self.outputs.values())
        starts = [top for node in engine.nodes if not node.bottom for top in _tops(node)]
        starts = [top for top in starts if top in needed]
        fed = [top for top in starts if not _is_constant(top)]
        # Older deploy nets have a DummyData layer for scripts to fill.
        self.inputs = fed or [top for top in starts if top.node.type == "DummyData"]
        producers = {top.node for top in needed.difference(self.inputs)}
        self.nodes = [node for node in engine.nodes if node in producers]

    def _default_outputs(self, latest: dict[str, Top]) -> dict[str, Top]:
        unread = [latest[name] for name in self.engine.output_names]
        origins = {top: self.through_splits(top).node for top in unread}
        tops = [top for top, node in origins.items() if node.bottom and not _scores(node)]
        needed = self._needed_for(tops)
        scored = [self.sources[node][0] for node in self.engine.nodes if _scores(node)]
        tops += [top for top in map(self.through_splits, scored) if top not in needed]
        if not tops:  # Some deploy nets end in a Silence layer.
            ends = [node for node in self.engine.nodes if not node.top]
            tops = [self.through_splits(top) for node in ends for top in self.sources[node]]
        return {top.name: top for top in tops}

    def through_splits(self, top: Top) -> Top:
        while top.node.type == "Split":
            top = self.sources[top.node][0]
        return top

    def _needed_for(self, tops: Iterable[Top]) -> set[Top]:
        needed = set(tops)
        for node in reversed(self.engine.nodes):
            if not needed.isdisjoint(_tops(node)):
                needed.update(self.sources[node])
        return needed


def _tops(node: Node) -> list[Top]:
    return [Top(node, position) for position in range(len(node.param.top))]


def _scores(node: Node) -> bool:
    return node.layer.is_loss or node.layer.is_metric


def _is_constant(top: Top) -> bool:
    if top.node.type == "DummyData":
        return all(f.type == "constant" for f in top.node.param.dummy_data_param.data_filler)
    return top.node.layer.is_pure and not top.node.layer.is_input

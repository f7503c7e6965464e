"""The rules by which layers join a group that runs as one kernel. No script may be able to tell."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from caffelite.core.blob import Blob
from caffelite.core.epilogue import NO_EPILOGUE, Epilogue, Window
from caffelite.core.storage import Storage
from caffelite.net.node import Node

_MAX_DEFERRED = 8  # Per chain. Each recipe calls the one before it.


@dataclass
class Chain:
    """Consecutive nodes, each feeding the next. The first does the work of all."""

    nodes: list[Node]
    epilogue: Epilogue = NO_EPILOGUE
    deferred: list[Blob] = field(default_factory=list)  # Tops that are never stored.
    written: frozenset[int] = frozenset()  # Bottoms that their producers write into the top.

    @property
    def top(self) -> Blob:
        return self.nodes[-1].top[0]

    def writers_of(self, blob: Blob) -> list[Node]:
        return [node for node in self.nodes if node.top[0] is blob]


def sources_of(writers: list[Node]) -> tuple[list[Storage], list[Storage]]:
    """The activations and the parameters that a blob is computed from."""
    top = writers[0].top[0]
    bottoms = [b.data_storage for node in writers for b in node.bottom if b is not top]
    return bottoms, [b.data_storage for node in writers for b in node.layer.blobs]


class ScriptInterest:
    """Remembers which Storages a plan asked about, so as to notice when an answer changes."""

    def __init__(self) -> None:
        self._activations: list[Storage] = []
        self._params: list[Storage] = []

    def touches(self, activations: list[Storage], params: list[Storage]) -> bool:
        self._activations += activations
        self._params += params
        return any(s.inspected or s.leased for s in activations) or any(s.leased for s in params)

    def answers(self) -> tuple[list[Storage], list[Storage]]:
        """The Storages that bar deferral for good, and those that do while a lease lives."""
        inspected = [s for s in self._activations if s.inspected]
        leased = [s for s in (*self._activations, *self._params) if s.leased]
        return inspected, leased


class Fuser:
    """Groups the nodes with indices in `span`, whose shapes are current.

    `inputs` holds the memory that scripts fill between passes; None forbids all deferral.
    """

    def __init__(self, nodes: list[Node], span: range, inputs: set[Storage] | None) -> None:
        self.interest = ScriptInterest()
        self._nodes, self._span, self._inputs = nodes, span, inputs
        self._written: dict[int, set[int]] = defaultdict(set)

    def chains(self) -> list[Chain]:
        chains: list[Chain] = []
        index = self._span.start
        while index in self._span:
            chain = Chain([self._nodes[index]], written=frozenset(self._written[index]))
            index += 1
            while self._absorb_reader(chain, index):
                index += 1
            chains.append(chain)
        return chains

    def _absorb_reader(self, chain: Chain, next_index: int) -> bool:
        """Give the chain its reader's work; return whether the chain has grown by that node."""
        last = chain.nodes[-1]
        if len(last.top) != 1 or 0 not in last.readers or not last.is_plain:
            return False
        index, position = last.readers[0]
        reader = self._nodes[index]
        if index not in self._span or len(reader.top) != 1 or not reader.is_plain:
            return False
        stage = reader.layer.as_stage(reader.bottom, reader.top, position)
        epilogue = stage and chain.epilogue.then(stage)
        if not epilogue:
            return False
        if isinstance(stage, Window):  # Its owner runs later, and copies only what is missing.
            if not reader.in_place and self._try(chain, reader, epilogue, chain.top):
                self._written[index].add(position)
            return False
        if index != next_index or not self._try(chain, reader, epilogue, reader.top[0]):
            return False
        chain.nodes.append(reader)
        return True

    def _try(self, chain: Chain, reader: Node, epilogue: Epilogue, top: Blob) -> bool:
        head = chain.nodes[0]
        if not head.layer.fuses(head.bottom, [top], epilogue):
            return False
        if reader.top[0] is not chain.top:  # In place hides nothing, and may always fuse.
            if not self._may_defer(chain, reader):
                return False
            chain.deferred.append(chain.top)
        chain.epilogue = epilogue
        return True

    def _may_defer(self, chain: Chain, reader: Node) -> bool:
        if self._inputs is None or any(n.needs_backward for n in (*chain.nodes, reader)):
            return False
        if len(chain.deferred) == _MAX_DEFERRED:
            return False
        if chain.nodes[0].in_place or reader.in_place:  # A source of the recipe would be lost.
            return False
        activations, params = sources_of(chain.writers_of(chain.top))
        if not self._inputs.isdisjoint(activations):
            return False
        return not self.interest.touches([chain.top.data_storage, *activations], params)
